// Draws one row of the table.

import { duration, make, size } from "./dom.js";

/** @import { Row } from "./api.js" */

/** @type {(row: Row, period: ?[number, number]) => HTMLElement} */
export function drawRow(row, period) {
  const isMessage = !["stderr", "closed", "note"].includes(row.kind);
  const arrow = make("span", "arrow", isMessage ? (row.from === "client" ? "→" : "←") : "·");
  arrow.title = `From the ${row.from}`;
  const cells = [
    make("span", "line", `${row.line}`),
    make("span", "who", snippet(row.client ?? "")),
    make("span", "message", arrow, make("b", "", row.name), snippet(row.subject)),
    make(
      "span",
      "reply",
      row.outcome && make("span", "outcome", row.outcome),
      row.status && make("span", "status", row.status),
      ...badges(row),
      snippet(row.answer),
    ),
    make("span", "size", row.size > 0 && size(row.size)),
    make("span", "took", row.took !== null && duration(row.took)),
    make("span", "axis", period && bar(row, period)),
  ];
  for (const cell of cells) cell.role = "gridcell";
  const element = make("div", `row ${row.kind} ${row.from}`, ...cells);
  element.role = "row";
  element.id = `row-${row.number}`;
  element.classList.toggle("failed", row.failed);
  element.dataset.outcome = row.outcome ?? "";
  return element;
}

/** @param {string} text */
function snippet(text) {
  return text !== "" && Object.assign(make("span", "snippet", text), { title: text });
}

/** The worst finding by name, and how many more there are. @param {Row} row */
function badges({ findings, injected }) {
  const worst = findings.find(({ severity }) => severity === "error") ?? findings[0];
  const more = findings.length > 1 ? ` +${findings.length - 1}` : "";
  return [
    injected !== null && make("span", "badge", "injected"),
    worst !== undefined &&
      Object.assign(make("span", `badge ${worst.severity}`, worst.rule + more), {
        title: findings.map(({ message }) => message).join("\n"),
      }),
  ];
}

/** @type {(row: Row, period: [number, number]) => ?HTMLElement} */
function bar({ start, took, outcome }, [first, last]) {
  if (start === null) return null;
  const neverEnded = outcome === "waiting" || outcome === "no reply";
  const share = (/** @type {number} */ millis) => `${(100 * millis) / (last - first || 1)}%`;
  const element = make("i", "bar");
  element.style.left = share(start - first);
  element.style.width = share(neverEnded ? last - start : (took ?? 0));
  return element;
}
