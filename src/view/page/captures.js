// The list of a folder's captures.

import { changed, count, find, make, tally } from "./dom.js";

/** @import { Capture, Shelf } from "./api.js" */

/** @type {(shelf: Shelf, shown: string) => void} */
export function drawCaptures({ folder, captures, unlisted = 0 }, shown) {
  find("captures").hidden = folder === null || captures.length === 0;
  find("empty").hidden = captures.length > 0;
  find("capture").hidden = captures.length === 0;
  find("folder").textContent = folder;
  if (!changed("captures", [captures, unlisted, shown])) return;
  const links = captures.map((capture) => link(capture, capture.name === shown));
  find("captures").replaceChildren(...links);
  if (unlisted > 0) find("captures").append(make("p", "", `and ${count(unlisted, "older one")}`));
}

/** @type {(capture: Capture, isShown: boolean) => HTMLElement} */
function link({ name, modified, about }, isShown) {
  const element = make(
    "a",
    "",
    make("b", "", about.client || name),
    make("span", "", about.problem ?? (about.server ? `→ ${about.server}` : "no server named")),
    make(
      "small",
      "",
      [modified && when(new Date(modified)), count(about.requests, "request")].join(" · "),
    ),
    make("span", "", ...tally(about)),
  );
  const href = `#${new URLSearchParams({ capture: name })}`;
  return Object.assign(element, { href, title: name, ariaCurrent: `${isShown}` });
}

/** @param {Date} date */
function when(date) {
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { timeStyle: "short", dateStyle: isToday ? undefined : "short" });
}
