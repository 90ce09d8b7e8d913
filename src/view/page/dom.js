// Elements, forms, errors and numbers. Text is only ever added as text, never as markup.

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

/** Fills in a form. A field without a value is cleared.
 * @type {(id: string, values: Record<string, string>) => void} */
export function setFields(id, values) {
  for (const field of /** @type {HTMLFormElement} */ (find(id)).elements) {
    if (!(field instanceof HTMLInputElement || field instanceof HTMLSelectElement)) continue;
    const value = values[field.name] ?? "";
    if (field instanceof HTMLSelectElement) {
      if (![...field.options].some((it) => it.value === value)) field.add(new Option(value));
      field.value = value;
    } else if (["checkbox", "radio"].includes(field.type)) field.checked = field.value === value;
    else field.value = value;
  }
}

/** What is wrong, by the job that ran into it. @type {Map<string, string>} */
const problems = new Map();

/** Takes these jobs' errors away at the next poll. @param {string[]} jobs */
export const dismiss = (...jobs) => jobs.forEach((job) => problems.delete(job));

/** Runs a job, and shows its error until it next succeeds. Tells whether it has more to do.
 * @type {(job: string, run: () => Promise<unknown>) => Promise<boolean>} */
export async function attempt(job, run) {
  try {
    const more = await run();
    problems.delete(job);
    return more === true;
  } catch (error) {
    problems.set(job, error instanceof Error ? error.message : `${error}`);
    return false;
  } finally {
    const text = [...new Set(problems.values())].join(" · ");
    if (changed("problem", text)) Object.assign(find("problem"), { textContent: text, hidden: !text });
  }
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

/** Makes the next value under `key` count as changed. @param {string} key */
export const forget = (key) => drawn.delete(key);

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
