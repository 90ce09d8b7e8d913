// The selected row's messages: as JSON with their findings, as exact bytes, or their headers.

import { url } from "./api.js";
import { count, duration, fields, find, make, size } from "./dom.js";

/** @import { Finding, Line, Part, Query, Row } from "./api.js" */

/** A line of JSON: its key, its value, and any comma. */
const MEMBER = /^("(?:[^"\\]|\\.)*": )?(.*?)(,?)$/s;

/** @type {(row: Row, parts: Part[], query: Query) => void} */
export function drawDetail(row, parts, query) {
  const hasHeaders = parts.some(({ head }) => head.length > 0);
  find("headers-tab").hidden = !hasHeaders;
  if (!hasHeaders && fields("tabs").tab === "headers") {
    /** @type {HTMLFormElement} */ (find("tabs")).reset();
  }
  const { tab } = fields("tabs");
  const beside = parts.flatMap(({ lines }) => lines.flatMap(({ findings }) => findings));
  const placed = new Set(tab === "json" ? beside.map((finding) => JSON.stringify(finding)) : []);
  const sections = parts.map((part, place) => {
    const download = url("frame", { ...query, part: place });
    const body = tab === "json" ? json(part) : tab === "bytes" ? bytes(part) : headers(part);
    return body && make("section", part.from, heading(part, download), body);
  });
  const elsewhere = row.findings.filter((finding) => !placed.has(JSON.stringify(finding)));
  find("parts").replaceChildren(make("div", "", facts(row), ...elsewhere.map(card), ...sections));
}

/** @param {string} reason */
export function drawFailure(reason) {
  find("parts").replaceChildren(make("p", "facts", `This row cannot be read: ${reason}`));
}

/** Scrolls to the first finding, or else to the reply or the top. @param {boolean} wantsReply */
export function reveal(wantsReply) {
  const pane = find("parts");
  pane.scrollTop = 0;
  if (wantsReply) [...pane.querySelectorAll("section")].at(-1)?.scrollIntoView();
  pane.querySelector(".finding")?.scrollIntoView({ block: "center" });
}

/** @param {Row} row */
function facts({ name, subject, kind, start, took, client, conn, injected }) {
  const known = [
    kind === "note" && subject,
    start !== null && new Date(start).toLocaleString(),
    took !== null && duration(took),
    client,
    conn,
    injected && `injected by ${injected}`,
  ];
  return make("p", "facts", make("b", "", name), " ", known.filter(Boolean).join(" · "));
}

/** @type {(part: Part, download: string) => HTMLElement} */
function heading({ from, line, frame, cut }, download) {
  const link =
    frame &&
    Object.assign(make("a", "", `${size(frame.size)} ↓`), {
      href: download,
      download: `line-${line}.txt`,
      title: "Download the exact bytes",
    });
  const note = `line ${line}${cut === null ? "" : `, cut from ${size(cut)}`}`;
  return make("h3", "", `From the ${from}`, make("span", "", note), link);
}

/** @param {Part} part */
function json({ lines, json: isJson, more, images }) {
  const drawn = lines.flatMap((line) => [
    line.skipped > 0 && make("div", "", omission(count(line.skipped, "more line"))),
    drawLine(line, isJson),
    ...line.findings.map(card),
  ]);
  const pictures = images.map((src) => Object.assign(make("img", ""), { src, alt: "An image" }));
  const above = images.length > 0 && make("div", "images", ...pictures);
  return lines.length > 0 && make("div", "code", above, ...drawn, more && omission("more lines"));
}

/** @type {(line: Line, isJson: boolean) => HTMLElement} */
function drawLine({ text, depth, decoded, marked }, isJson) {
  const [, key = "", value = text, comma = ""] = (isJson && MEMBER.exec(text)) || [];
  const type = !isJson || /^[[\]{}]/.test(value) ? "" : value[0] === '"' ? "string" : "literal";
  const element = make(
    "div",
    marked ? "marked" : "",
    make("span", "key", key),
    make(marked ? "mark" : "span", decoded === null ? type : "text", decoded ?? value),
    decoded === null && comma,
  );
  element.style.setProperty("--depth", `${depth}`);
  return element;
}

/** @param {Part} part */
function bytes({ frame }) {
  const rest = frame && frame.omitted > 0 && omission(count(frame.omitted, "more byte"));
  return frame && make("div", "code", make("div", "", frame.text, rest));
}

/** @param {Part} part */
function headers({ head }) {
  const lines = head.map((line) => {
    const name = /^\S+: /.exec(line)?.[0] ?? "";
    return make("div", "", make("span", "key", name), line.slice(name.length));
  });
  return head.length > 0 && make("div", "code", ...lines);
}

/** @param {string} what */
const omission = (what) => make("em", "", ` … ${what} in the download`);

/** @param {Finding} finding */
export function card({ rule, severity, from, message, remedy, spec }) {
  const link = { href: spec, target: "_blank", rel: "noreferrer" };
  return make(
    "div",
    `finding ${severity}`,
    make("p", "", make("b", "", `${severity}: ${rule}`), ` by the ${from}`),
    make("p", "", ...prose(message)),
    make("p", "remedy", make("b", "", "Remedy: "), ...prose(remedy)),
    Object.assign(make("a", "", "Specification"), link),
  );
}

/** Sets what stands between backticks as code. @param {string} text */
export const prose = (text) =>
  text.split(/`([^`]+)`/).map((piece, place) => (place % 2 ? make("code", "", piece) : piece));
