// Making elements and wording numbers. Text is only ever added as text, never as markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string | null | false)} children
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.filter((child) => child !== null && child !== false));
  return element;
}

/** @param {string} id */
export const find = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {(id: string) => Record<string, string>} */
export function fields(id) {
  const data = new FormData(/** @type {HTMLFormElement} */ (find(id)));
  return Object.fromEntries([...data].map(([name, value]) => [name, `${value}`]));
}

/** @type {Map<string, string>} */
const drawn = new Map();

/**
 * Whether `value` differs from the last one under `key`. Drawing only then keeps the reader's
 * focus, scroll and text selection.
 *
 * @type {(key: string, value: unknown) => boolean}
 */
export function changed(key, value) {
  const [before, now] = [drawn.get(key), JSON.stringify(value)];
  drawn.set(key, now);
  return before !== now;
}

/** @type {(number: number, noun: string) => string} */
export const count = (number, noun) =>
  `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} millis */
export function duration(millis) {
  if (millis < 1) return `${Math.round(millis * 1000)} µs`;
  if (millis < 1000) return `${millis.toFixed(millis < 100 ? 1 : 0)} ms`;
  if (millis < 100_000) return `${(millis / 1000).toFixed(1)} s`;
  return `${Math.round(millis / 60_000)} min`;
}

/** @param {number} bytes */
export function size(bytes) {
  if (bytes < 1e3) return `${bytes} B`;
  return bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

/** @param {import("./api.js").Counts} counts */
export const tally = ({ errors, warnings }) => [
  errors > 0 && make("span", "badge error", count(errors, "error")),
  warnings > 0 && make("span", "badge warning", count(warnings, "warning")),
];
