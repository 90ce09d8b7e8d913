// Ties the page together: which capture is shown, the filters, the keys and the polling.

import * as address from "./address.js";
import * as api from "./api.js";
import { drawCaptures } from "./captures.js";
import { drawDetail, drawFailure, reveal } from "./detail.js";
import { attempt, changed, count, dismiss, fields, find, forget, make, setFields } from "./dom.js";
import { Panel } from "./panel.js";
import { drawSummary } from "./summary.js";
import { Table } from "./table.js";

const saveButton = /** @type {HTMLButtonElement} */ (find("save"));
const { dataset: root } = document.documentElement;

/** The name of the capture that is shown. */
let capture = "";
/** Whether a new capture takes its place. It does not once one has been picked. */
let follows = true;
/** The captures that have been listed. @type {?Set<string>} */
let known = null;
/** With a target: the panel, and the name of the capture that it records. @type {?Panel} */
let panel = null;
let own = "";

const refreshCaptures = api.poll(1000, () => attempt("captures", loadCaptures));
const refresh = api.poll(300, () => attempt("rows", loadRows));
const table = new Table({
  refresh,
  numbers: (offset, limit) => api.numbers({ ...query(), offset, limit }),
});

function query() {
  const { closes, ...filters } = fields("filters");
  return { capture, ...filters, folds: closes || filters.search ? null : "true" };
}

/** Shows the view that the URL holds. */
function restore() {
  const view = address.read();
  capture = view.capture ?? "";
  follows = !view.capture || "follows" in view;
  root.theme = view.theme ?? "";
  document.title = capture ? `${capture} · mcp-loupe` : "mcp-loupe";
  setFields("filters", view);
  setFields("tabs", { tab: "json", ...view });
  changed("query", query());
  forget("detail");
  table.restore(view);
  refreshCaptures();
}

/** Puts the view into the URL, unless that has been changed and is yet to be restored. */
function remember() {
  if ((address.read().capture ?? "") !== capture) return;
  const { tab } = fields("tabs");
  const rest = { tab: tab === "json" ? "" : tab, theme: root.theme ?? "" };
  const first = { capture, follows: follows && capture ? "true" : "" };
  address.write({ ...first, ...fields("filters"), ...table.view, ...rest });
}

/** Whether the reader is in the middle of something, and would lose it with the capture. */
const isBusy = () =>
  table.isBeingRead ||
  Object.values(fields("filters")).some(Boolean) ||
  document.activeElement?.closest("#filters");

/** @param {string} name */
function open(name) {
  const next = address.href({ capture: name, follows: "true", theme: root.theme ?? "" });
  history[capture ? "pushState" : "replaceState"](null, "", next);
  restore();
}

async function loadCaptures() {
  const list = await api.captures();
  if (list.own !== undefined) [panel, own] = [panel ?? new Panel(showReply), list.own];
  const names = panel ? [own].filter(Boolean) : list.captures.map(({ name }) => name);
  const fresh = capture ? names.find((name) => known && !known.has(name)) : names[0];
  known = new Set([...(known ?? []), ...names]);
  if (fresh && follows && !(capture && isBusy())) open(fresh);
  find("empty").hidden = capture !== "" || panel !== null;
  find("others").hidden = panel === null || list.folder === null;
  drawCaptures(list, capture, root.theme ?? "");
  return list.loading;
}

async function showReply() {
  if (!own) return;
  if (capture !== own) open(own);
  table.since = (await api.rows({ capture, limit: 0 })).all;
  // The capture is written a moment after the request.
  setTimeout(refresh, 50);
}

async function editAgain() {
  panel?.edit(await api.draft({ capture, row: table.current }));
}

async function loadRows() {
  const asked = query();
  if (changed("query", asked)) table.rewind();
  const page = capture ? await api.rows({ ...asked, ...table.wanted }).catch(failed) : null;
  if (JSON.stringify(asked) !== JSON.stringify(query())) return true;
  find("capture").hidden = page === null;
  if (page === null) return false;
  table.show(page);
  drawSummary(page);
  const { size } = table.selected;
  saveButton.disabled = size === 0;
  saveButton.textContent = size > 1 ? `Save ${count(size, "row")} as fixture` : "Save as fixture";
  remember();
  if ((page.current?.number ?? null) === table.current) await loadDetail(page.current);
  return page.loading;
}

/** Takes away what would pass for the capture or the row that was asked for. @param {Error} error */
function failed(error) {
  if (error instanceof api.Refusal) find("capture").hidden = true;
  else if (changed("detail's row", { capture, row: table.current })) {
    forget("detail");
    drawFailure(error.message);
    find("detail").hidden = table.current === null;
  }
  return Promise.reject(error);
}

/** @param {?import("./api.js").Row} row */
async function loadDetail(row) {
  if (!changed("detail", [capture, row, fields("tabs")])) return;
  const asked = { capture, row: table.current };
  if (row) drawDetail(row, await api.parts(asked).catch(failed), asked);
  find("detail").hidden = !row;
  find("again").toggleAttribute("disabled", row?.from !== "client" || row.size === 0);
  if (!changed("detail's row", asked) && table.since === null) return;
  reveal(table.since !== null);
  // The pane may have taken the row's place. A view that was restored stays as it was left.
  if (table.hasMoved) table.revealCurrent();
}

async function save() {
  const fixture = await api.fixture({ capture }, [...table.selected]);
  const href = URL.createObjectURL(fixture);
  Object.assign(make("a", ""), { href, download: "fixture.jsonl" }).click();
  URL.revokeObjectURL(href);
}

function closeDetail() {
  if (document.activeElement?.closest("#detail")) find("table").focus();
  table.deselect();
}

function switchTheme() {
  const isDark = getComputedStyle(document.documentElement).colorScheme === "dark";
  root.theme = isDark ? "light" : "dark";
  remember();
  refreshCaptures();
}

/** Acts on a key, and tells whether it meant anything. @param {KeyboardEvent} event */
function press(event) {
  const { key, target } = event;
  const within = (/** @type {string} */ selector) =>
    target instanceof Element && target.closest(selector) !== null;
  if (within("#panel")) return false;
  if (within("[type=search]")) {
    if (key !== "Enter" && key !== "ArrowDown") return false;
    find("table").focus();
    return key === "Enter" || table.press(event);
  }
  const isPlain = !(event.ctrlKey || event.metaKey || event.altKey);
  if (key === "Escape") closeDetail();
  else if (within("select")) return false;
  else if (isPlain && key === "/") find("filters").querySelector("input")?.select();
  else if (isPlain && key === "s") saveButton.click();
  else if (isPlain && key === "e" && table.current !== null) find("again").click();
  else return !within("#detail") && !event.altKey && table.press(event);
  return true;
}

addEventListener("keydown", (event) => press(event) && event.preventDefault());
addEventListener("popstate", restore);
addEventListener("submit", (event) => event.preventDefault());
addEventListener("mousedown", () => dismiss("save", "send", "select"));
for (const event of ["click", "beforeunload"]) addEventListener(event, remember, true);
for (const form of ["filters", "routine", "tabs"]) find(form).addEventListener("input", refresh);
find("close").addEventListener("click", closeDetail);
saveButton.addEventListener("click", () => attempt("save", save));
find("again").addEventListener("click", () => attempt("send", editAgain));
find("others").addEventListener("click", ({ target }) => {
  const button = /** @type {HTMLElement} */ (target);
  button.ariaPressed = `${button.ariaPressed !== "true"}`;
});
find("theme").addEventListener("click", switchTheme);
restore();
