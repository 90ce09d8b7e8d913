// What stands around the table: the peers, the filters' choices, the totals and the progress.

import { changed, count, fields, find, make, tally } from "./dom.js";

/** @import { Page, Peer } from "./api.js" */

/** @param {Page} page */
export function drawSummary({ summary, total, all, routine, loading, progress }) {
  const { peers, methods, requests, failed, unknown } = summary;
  const clients = distinct(peers.map(({ client }) => client));
  offer("methods", methods);
  offer("clients", clients.map(({ name }) => name));
  find("clients").hidden = clients.length < 2 && !fields("filters").client;
  find("table").classList.toggle("one-client", clients.length < 2);

  const { client = "" } = fields("filters");
  const shown = peers.filter((it) => !client || it.client.name === client);
  if (changed("peers", shown)) {
    const sides = [shown.map((it) => it.client), shown.map((it) => it.server)].map(names);
    const revisions = [...new Set(shown.map((it) => it.revision))].join(" ");
    find("peers").replaceChildren(
      ...(shown.length > 0 ? [...sides[0], " → ", ...sides[1], `  ${revisions}`] : []),
    );
  }

  const rows = total === all ? count(all, "row") : `${total} of ${count(all, "row")}`;
  const outcomes = `${failed} failed${unknown > 0 ? `, ${unknown} unknown` : ""}`;
  const totals = `${rows}${loading ? "…" : ""} · ${count(requests, "request")}, ${outcomes}`;
  find("totals").replaceChildren(make("span", "", totals, ...tally(summary)));
  Object.assign(find("loading"), { hidden: !loading, value: progress });
  find("routine").hidden = routine === 0;
  find("routine-count").textContent = count(routine, "closed connection");
  find("nothing").hidden = total > 0 || loading;
  find("nothing").textContent = all > 0 ? "No row passes the filters." : "No message yet.";
}

/** Those that gave a name, each once. @param {Peer[]} peers */
const distinct = (peers) => [
  ...new Map(peers.filter(({ name }) => name).map((peer) => [peer.name, peer])).values(),
];

/** @param {Peer[]} peers */
function names(peers) {
  const named = distinct(peers).flatMap(({ name, capabilities }) => [
    ", ",
    Object.assign(make("b", "", name), { title: capabilities }),
  ]);
  return named.length > 0 ? named.slice(1) : ["unnamed"];
}

/** Sets a menu's choices. The chosen one stays. @type {(id: string, choices: string[]) => void} */
function offer(id, choices) {
  const menu = /** @type {HTMLSelectElement} */ (find(id));
  const { value } = menu;
  const all = [...new Set([...choices, value])].filter(Boolean);
  if (!changed(id, all)) return;
  menu.length = 1;
  menu.append(...all.map((choice) => new Option(choice)));
  menu.value = value;
}
