// The table of rows: it draws only those near the viewport, and keeps the selection.

import { pack, unpack } from "./address.js";
import { attempt, changed, duration, find, make } from "./dom.js";
import { drawRow } from "./row.js";

/** @import { Page } from "./api.js" */

/** In pixels, as in the style sheet. */
const ROW_HEIGHT = 26;
/** Rows drawn beyond each edge of the viewport. */
const MARGIN = 60;
/** Browsers cap an element's height, so past this a pixel of scrolling moves further. */
const MAX_HEIGHT = 15e6;

const [table, rows] = [find("table"), find("rows")];

export class Table {
  /** The numbers of the selected rows. @type {Set<number>} */
  selected = new Set();
  /** The number of the row whose messages are shown. @type {?number} */
  current = null;
  /** Whether that row was chosen here, and does not come from the URL. */
  hasMoved = false;
  /** That row's position, and where a range starts. @type {?number} */
  #position = null;
  #anchor = 0;
  /** Counts moves, so that a slow one does not undo a later one. */
  #moves = 0;
  /** The selected rows that the filter hides, once they are known. @type {?number[]} */
  #hidden = [];
  /** Where to scroll to, once enough is loaded. @type {?number} */
  #wantedTop = null;
  /** How many rows there were when a request was sent. Its row is selected as it comes. */
  since = /** @type {?number} */ (null);
  /** End was pressed before the end was loaded. */
  #seeksEnd = false;
  /** @type {?Page} */
  #page = null;
  #source;

  /**
   * @param {object} source
   * @param {() => void} source.refresh Asks for {@link wanted} and shows the answer.
   * @param {(offset: number, limit: number) => Promise<number[]>} source.numbers
   */
  constructor(source) {
    this.#source = source;
    table.addEventListener("scroll", () => this.#scrolled());
    new ResizeObserver(() => this.#scrolled()).observe(table);
    // A live table may be redrawn between the press and the release of a click.
    rows.addEventListener("mousedown", (event) => {
      const place = [...rows.children].findIndex((row) => event.composedPath().includes(row));
      if (place < 0 || !this.#page) return;
      const toggle = event.ctrlKey || event.metaKey;
      this.#move(this.#page.offset + place, event.shiftKey ? "range" : toggle ? "toggle" : "one");
    });
  }

  /** The rows to ask the server for. */
  get wanted() {
    const offset = Math.max(0, Math.floor(this.#top / ROW_HEIGHT) - MARGIN);
    return { offset, limit: this.#fitting + 2 * MARGIN, row: this.current, since: this.since };
  }

  /** What the URL holds of the table. */
  get view() {
    const top = Math.round(this.#wantedTop ?? this.#top);
    const selected = this.selected.size > 1 ? pack(this.selected) : "";
    return { row: `${this.current ?? ""}`, selected, top: top > 0 ? `${top}` : "" };
  }

  /** @param {Record<string, string>} view */
  restore({ row = "", selected = row, top = "0" }) {
    this.current = [...unpack(row)][0] ?? null;
    this.selected = unpack(selected);
    this.rewind();
    this.hasMoved = false;
    this.since = null;
    this.#wantedTop = Math.max(0, Number(top) || 0);
    this.#source.refresh();
  }

  get isBeingRead() {
    return this.current !== null || (table.scrollTop > 0 && !this.#isAtEnd);
  }

  /** Starts again from the top, for another filter or capture. The selection stays. */
  rewind() {
    this.#page = this.#hidden = this.#wantedTop = this.#position = null;
    this.#anchor = table.scrollTop = 0;
    this.#seeksEnd = false;
  }

  deselect() {
    this.selected.clear();
    this.#hidden = [];
    this.#seeksEnd = false;
    this.current = this.#position = this.since = null;
    this.#source.refresh();
  }

  /** @param {Page} page */
  show(page) {
    const before = this.#page;
    const tails = before && !before.loading && page.total > before.total && this.#isAtEnd;
    if (before && before.edition !== page.edition) this.deselect();
    this.#page = page;
    if (this.since !== null && page.since === this.since && page.current) {
      this.current = page.current.number;
      [this.selected, this.#hidden, this.hasMoved] = [new Set([this.current]), [], true];
    }
    if (page.current?.number === this.current) this.#position = page.position;
    find("extent").style.height = `${Math.min(page.total * ROW_HEIGHT, MAX_HEIGHT)}px`;
    table.ariaRowCount = `${page.total}`;
    table.classList.toggle("untimed", !page.period);
    if (changed("rows", [page.rows, page.period])) {
      rows.replaceChildren(...page.rows.map((row) => drawRow(row, page.period)));
      const [first, last] = page.period ?? [0, 0];
      find("axis").replaceChildren(make("span", "", "0"), make("span", "", duration(last - first)));
    }
    this.#mark();
    if (this.#wantedTop !== null) {
      table.scrollTop = this.#wantedTop / this.#scale;
      if (!page.loading || this.#top >= this.#wantedTop - 1) this.#wantedTop = null;
    } else if (this.#seeksEnd) this.#toEnd();
    else if (tails && this.current === null) table.scrollTop = table.scrollHeight;
    else if (!before) this.revealCurrent();
    this.#scrolled();
  }

  /** Acts on a key, and tells whether it was one of the table's. @param {KeyboardEvent} event */
  press({ key, shiftKey, ctrlKey, metaKey }) {
    const last = (this.#page?.total ?? 0) - 1;
    if (ctrlKey || metaKey) {
      if (key !== "a") return false;
      this.#anchor = last;
      this.#move(0, "range");
      return true;
    }
    if (key === "End" && !shiftKey) return (this.#toEnd(), true);
    const step = (/** @type {number} */ by) =>
      this.#position === null ? Math.ceil(this.#top / ROW_HEIGHT) : this.#position + by;
    /** @type {Record<string, number | undefined>} */
    const targets = {
      ArrowDown: step(1),
      ArrowUp: step(-1),
      j: step(1),
      k: step(-1),
      PageDown: step(this.#fitting),
      PageUp: step(-this.#fitting),
      Home: 0,
      End: last,
    };
    const target = targets[key];
    if (target === undefined || last < 0) return false;
    this.#move(Math.max(0, Math.min(target, last)), shiftKey ? "range" : "one");
    return true;
  }

  /** Goes to the last row, and to each later one for as long as the capture is loading. */
  #toEnd() {
    const { total = 0, loading = true } = this.#page ?? {};
    if (total > 0) this.#move(total - 1, "one");
    this.#seeksEnd = loading;
  }

  /** @type {(position: number, how: "one" | "range" | "toggle") => void} */
  #move(position, how) {
    if (how !== "range") this.#anchor = position;
    [this.#position, this.#wantedTop, this.#seeksEnd] = [position, null, false];
    [this.hasMoved, this.since] = [true, null];
    this.#reveal(position);
    attempt("select", () => this.#select(position, how));
  }

  /** @type {(position: number, how: string) => Promise<void>} */
  async #select(position, how) {
    const [move, start] = [++this.#moves, Math.min(position, this.#anchor)];
    const drawn = how !== "range" && this.#page?.rows[position - this.#page.offset];
    const numbers = drawn
      ? [drawn.number]
      : await this.#source.numbers(start, Math.abs(position - this.#anchor) + 1);
    if (this.selected.size === 0) this.#hidden = [];
    const hidden = this.#hidden ?? (await this.#findHidden());
    const number = numbers[position - start];
    if (move !== this.#moves || number === undefined) return;
    if (how !== "toggle") this.selected = new Set([...hidden, ...numbers]);
    else if (!this.selected.delete(number)) this.selected.add(number);
    [this.current, this.#position] = [number, position];
    this.#mark();
    this.#source.refresh();
  }

  /** A click replaces only the selection that can be seen, so that several searches add up. */
  async #findHidden() {
    const passing = new Set(await this.#source.numbers(0, this.#page?.total ?? 0));
    return (this.#hidden = [...this.selected].filter((number) => !passing.has(number)));
  }

  #mark() {
    this.#page?.rows.forEach(({ number }, place) => {
      rows.children[place]?.setAttribute("aria-selected", `${this.selected.has(number)}`);
    });
    table.setAttribute("aria-activedescendant", this.current === null ? "" : `row-${this.current}`);
  }

  /** Scrolls no further than it takes to show the current row. */
  revealCurrent() {
    if (this.#position !== null) this.#reveal(this.#position);
  }

  /** @param {number} position */
  #reveal(position) {
    const top = position * ROW_HEIGHT;
    const lowest = top + 2 * ROW_HEIGHT - table.clientHeight;
    table.scrollTop = Math.min(top, Math.max(this.#top, lowest)) / this.#scale;
  }

  #scrolled() {
    if (!this.#page) return;
    const { offset, rows: drawn, total } = this.#page;
    rows.style.top = `${offset * ROW_HEIGHT - this.#top + table.scrollTop}px`;
    const wanted = this.wanted;
    const end = Math.min(total, wanted.offset + wanted.limit);
    if (offset - wanted.offset > MARGIN / 2 || end - offset - drawn.length > MARGIN / 2) {
      this.#source.refresh();
    }
  }

  get #isAtEnd() {
    return table.scrollTop + table.clientHeight >= table.scrollHeight - ROW_HEIGHT;
  }

  get #fitting() {
    return Math.floor(table.clientHeight / ROW_HEIGHT);
  }

  get #scale() {
    const viewport = table.clientHeight - ROW_HEIGHT;
    const height = (this.#page?.total ?? 0) * ROW_HEIGHT;
    return Math.max(1, (height - viewport) / (MAX_HEIGHT - viewport));
  }

  /** How far down all the rows the viewport starts, in pixels. */
  get #top() {
    return table.scrollTop * this.#scale;
  }
}
