// The list of a folder's captures. It is one stop for Tab; the arrow keys move within it.

import { href } from "./address.js";
import { changed, count, find, make, tally } from "./dom.js";

/** @import { Capture, CaptureList } from "./api.js" */

const nav = find("captures");
const links = () => [...nav.querySelectorAll("a")];

/** @type {(list: CaptureList, shown: string, theme: string) => void} */
export function drawCaptures({ folder, option = "", captures, unlisted = 0 }, shown, theme) {
  nav.hidden = folder === null || captures.length === 0;
  if (changed("folder", [folder, option])) {
    find("folder").textContent = folder;
    for (const place of document.querySelectorAll(".log-dir")) place.textContent = option;
  }
  if (!changed("captures", [captures, unlisted, shown, theme])) return;
  // A link stays the same element, so that it keeps the focus and takes a click while it changes.
  const old = new Map(links().map((link) => [link.title, link]));
  const focused = links().find((link) => link === document.activeElement);
  const drawn = captures.map((capture) => {
    const link = old.get(capture.name) ?? make("a", "");
    if (changed(`capture ${capture.name}`, capture) || !link.title) fill(link, capture);
    const ariaCurrent = `${capture.name === shown}`;
    const address = href({ capture: capture.name, theme });
    return Object.assign(link, { href: address, title: capture.name, ariaCurrent, tabIndex: -1 });
  });
  const more = make("p", "", unlisted > 0 && `and ${count(unlisted, "older one")}`);
  if (drawn.length !== old.size || links().some((link, place) => link !== drawn[place])) {
    nav.replaceChildren(...drawn, more);
    focused?.focus({ preventScroll: true });
  } else nav.lastChild?.replaceWith(more);
  const stop = drawn.find((link) => link.title === shown) ?? drawn[0];
  if (stop) stop.tabIndex = 0;
}

/** @type {(link: HTMLElement, capture: Capture) => void} */
function fill(link, { name, modified, about }) {
  const read = about && "requests" in about ? about : null;
  const problem = about && "problem" in about ? about.problem : null;
  const clients = new Set(read?.peers.map(({ client }) => client.name).filter(Boolean));
  const server = read?.peers.find(({ server }) => server.name)?.server.name;
  const facts = [
    modified && when(new Date(modified)),
    read && count(read.requests, "request"),
    read?.failed && `${read.failed} failed`,
  ];
  link.replaceChildren(
    make("b", "", [...clients].join(", ") || name),
    make("span", "", problem ?? (server ? `→ ${server}` : "no server named")),
    make("small", "", facts.filter(Boolean).join(" · ")),
    make("span", "", ...(read ? tally(read) : [])),
  );
}

/** @param {Date} date */
function when(date) {
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { timeStyle: "short", dateStyle: isToday ? undefined : "short" });
}

nav.addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
  if (!step || event.altKey) return;
  links()[links().findIndex((link) => link === event.target) + step]?.focus();
  event.preventDefault();
  event.stopPropagation();
});
