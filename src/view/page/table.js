// The table of rows: it draws only those near the viewport, and keeps the selection.

import { changed, duration, find, make } from "./dom.js";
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
  /** That row's position, and where a range starts. @type {?number} */
  #position = null;
  #anchor = 0;
  /** Counts moves, so that a slow one does not undo a later one. */
  #moves = 0;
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
    return { offset, limit: this.#fitting + 2 * MARGIN, row: this.current };
  }

  /** Starts again from the top, for another filter or capture. */
  rewind() {
    this.#page = null;
    this.#anchor = table.scrollTop = 0;
    this.selected = new Set(this.current === null ? [] : [this.current]);
  }

  deselect() {
    this.selected.clear();
    this.current = this.#position = null;
    this.#source.refresh();
  }

  /** @param {Page} page */
  show(page) {
    const before = this.#page;
    const atEnd = table.scrollTop + table.clientHeight >= table.scrollHeight - ROW_HEIGHT;
    const tails = before && !before.loading && page.total > before.total && atEnd;
    this.#page = page;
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
    if (tails && this.current === null) table.scrollTop = table.scrollHeight;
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

  /** @type {(position: number, how: "one" | "range" | "toggle") => Promise<void>} */
  async #move(position, how) {
    const move = ++this.#moves;
    if (how !== "range") this.#anchor = position;
    this.#position = position;
    this.#reveal(position);
    const start = Math.min(position, this.#anchor);
    const drawn = how !== "range" && this.#page?.rows[position - this.#page.offset];
    const numbers = drawn
      ? [drawn.number]
      : await this.#source.numbers(start, Math.abs(position - this.#anchor) + 1);
    const number = numbers[position - start];
    if (move !== this.#moves || number === undefined) return;
    if (how !== "toggle") this.selected = new Set(numbers);
    else if (!this.selected.delete(number)) this.selected.add(number);
    [this.current, this.#position] = [number, position];
    this.#mark();
    this.#source.refresh();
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
