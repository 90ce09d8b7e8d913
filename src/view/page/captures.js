// The list of a folder's captures.

import { changed, count, find, make, tally } from "./dom.js";

/** @import { Capture, CaptureList } from "./api.js" */

/** @type {(list: CaptureList, shown: string) => void} */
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
  const read = about && "requests" in about ? about : null;
  const problem = about && "problem" in about ? about.problem : null;
  const facts = [
    modified && when(new Date(modified)),
    read && count(read.requests, "request"),
    read?.failed && `${read.failed} failed`,
  ];
  const element = make(
    "a",
    "",
    make("b", "", read?.client ?? name),
    make("span", "", problem ?? (read?.server ? `→ ${read.server}` : "no server named")),
    make("small", "", facts.filter(Boolean).join(" · ")),
    make("span", "", ...(read ? tally(read) : [])),
  );
  const href = `#${new URLSearchParams({ capture: name })}`;
  return Object.assign(element, { href, title: name, ariaCurrent: `${isShown}` });
}

/** @param {Date} date */
function when(date) {
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { timeStyle: "short", dateStyle: isToday ? undefined : "short" });
}
