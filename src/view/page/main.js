// Ties the page together: which capture is shown, the filters, the keys and the polling.

import * as api from "./api.js";
import { drawCaptures } from "./captures.js";
import { drawDetail, revealFinding } from "./detail.js";
import { changed, count, fields, find, make, tally } from "./dom.js";
import { Table } from "./table.js";

const filters = /** @type {HTMLFormElement} */ (find("filters"));
const saveButton = /** @type {HTMLButtonElement} */ (find("save"));

/** The name of the capture that is shown. */
let capture = "";
/** The captures that have been listed. @type {Set<string>} */
const known = new Set();
/** What is wrong, by the job that ran into it. @type {Map<string, string>} */
const problems = new Map();

const query = () => ({ capture, ...fields("filters") });
const refreshCaptures = api.poll(1000, () => attempt("captures", loadCaptures));
const refresh = api.poll(300, () => attempt("rows", loadRows));
const table = new Table({
  refresh,
  numbers: (offset, limit) => api.numbers({ ...query(), offset, limit }).catch(() => []),
});

/** @type {(job: string, run: () => Promise<boolean | void>) => Promise<boolean>} */
async function attempt(job, run) {
  try {
    const more = await run();
    problems.delete(job);
    return more === true;
  } catch (error) {
    problems.set(job, error instanceof Error ? error.message : `${error}`);
    return false;
  } finally {
    find("problem").textContent = [...new Set(problems.values())].join(" · ");
    find("problem").hidden = problems.size === 0;
  }
}

/** Shows the capture that the URL names, or else each new one, unless a row is being read. */
async function loadCaptures() {
  const list = await api.captures();
  const names = list.captures.map(({ name }) => name);
  const named = new URLSearchParams(location.hash.slice(1)).get("capture");
  const fresh = table.current === null ? names.find((name) => !known.has(name)) : null;
  const next = [named, fresh, capture, names[0]].find((name) => name && names.includes(name));
  for (const name of names) known.add(name);
  if ((next ?? "") !== capture) {
    capture = next ?? "";
    document.title = capture ? `${capture} · mcp-loupe` : "mcp-loupe";
    filters.reset();
    table.deselect();
  }
  drawCaptures(list, capture);
  return list.loading;
}

async function loadRows() {
  if (!capture) return false;
  const asked = query();
  if (changed("query", asked)) table.rewind();
  const page = await api.rows({ ...asked, ...table.wanted });
  if (JSON.stringify(asked) !== JSON.stringify(query())) return true;
  if (changed("edition", page.edition)) table.deselect();
  table.show(page);
  drawSummary(page);
  if ((page.current?.number ?? null) === table.current) await loadDetail(page.current);
  return page.loading;
}

/** @param {?import("./api.js").Row} row */
async function loadDetail(row) {
  if (!changed("detail", [capture, row, fields("tabs")])) return;
  const asked = { capture, row: table.current };
  if (row) drawDetail(row, await api.parts(asked), asked);
  find("detail").hidden = !row;
  if (changed("detail's row", asked)) {
    revealFinding();
    table.revealCurrent();
  }
}

/** @param {import("./api.js").Page} page */
function drawSummary({ summary, total, all, loading }) {
  const { listed, methods, requests, failed, unknown } = summary;
  const conns = listed.flatMap(([conn, { client }]) => (conn ? [[conn, client.name]] : []));
  offer(
    "methods",
    methods.map((method) => [method]),
  );
  offer("conns", conns);
  find("conns").hidden = conns.length < 2;

  const peers = (listed.find(([conn]) => conn === fields("filters").conn) ?? listed[0])?.[1];
  if (changed("peers", [peers])) {
    const name = (/** @type {import("./api.js").Peer} */ { name, capabilities }) =>
      Object.assign(make("b", "", name || "unnamed"), { title: capabilities });
    find("peers").replaceChildren(
      ...(peers ? [name(peers.client), " → ", name(peers.server), `  ${peers.revision}`] : []),
    );
  }

  const rows = total === all ? count(all, "row") : `${total} of ${count(all, "row")}`;
  const outcomes = `${failed} failed${unknown > 0 ? `, ${unknown} unknown` : ""}`;
  const totals = `${rows}${loading ? "…" : ""} · ${count(requests, "request")}, ${outcomes}`;
  find("totals").replaceChildren(make("span", "", totals, ...tally(summary)));
  find("nothing").hidden = total > 0 || loading;
  find("nothing").textContent = all > 0 ? "No row passes the filters." : "No message yet.";
  const { size } = table.selected;
  saveButton.disabled = size === 0;
  saveButton.textContent = size > 1 ? `Save ${count(size, "row")} as fixture` : "Save as fixture";
}

/** Sets a menu's choices: each is a value, and any words to go with it.
 * @type {(id: string, choices: string[][]) => void} */
function offer(id, choices) {
  if (!changed(id, choices)) return;
  const menu = /** @type {HTMLSelectElement} */ (find(id));
  const { value } = menu;
  menu.length = 1;
  menu.append(...choices.map((words) => new Option(words.join(" "), words[0])));
  menu.value = value;
}

async function save() {
  const fixture = await api.fixture({ capture }, [...table.selected]);
  const href = URL.createObjectURL(fixture);
  Object.assign(make("a", ""), { href, download: "fixture.jsonl" }).click();
  URL.revokeObjectURL(href);
}

/** Acts on a key, and tells whether it meant anything. @param {KeyboardEvent} event */
function press(event) {
  const { key, target } = event;
  const within = (/** @type {string} */ selector) =>
    target instanceof Element && target.closest(selector) !== null;
  if (within("[type=search]")) {
    if (key !== "Enter" && key !== "ArrowDown") return false;
    find("table").focus();
    return key === "Enter" || table.press(event);
  }
  const isPlain = !(event.ctrlKey || event.metaKey || event.altKey);
  if (key === "Escape") table.deselect();
  else if (within("select")) return false;
  else if (isPlain && key === "/") filters.querySelector("input")?.select();
  else if (isPlain && key === "s") saveButton.click();
  else return !within("#parts") && !event.altKey && table.press(event);
  return true;
}

addEventListener("keydown", (event) => press(event) && event.preventDefault());
addEventListener("hashchange", refreshCaptures);
addEventListener("mousedown", () => problems.delete("save"));
filters.addEventListener("input", refresh);
filters.addEventListener("submit", (event) => event.preventDefault());
find("tabs").addEventListener("input", refresh);
find("close").addEventListener("click", () => table.deselect());
saveButton.addEventListener("click", () => attempt("save", save));
find("theme").addEventListener("click", () => document.documentElement.classList.toggle("inverse"));
