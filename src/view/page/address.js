// The view that the URL holds, so that a reload, Back and Forward return to it.

/** @typedef {Record<string, string>} View */

/** Past this many characters, a selection is left out of the URL. */
const MAX_SELECTION = 4000;
const MAX_RUN = 1e6;

/** @type {() => View} */
export const read = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** @param {View} view */
export const href = (view) =>
  `#${new URLSearchParams(Object.entries(view).filter(([, value]) => value !== ""))}`;

/** Updates the URL in place. @param {View} view */
export function write(view) {
  if (href(view) !== (location.hash || "#")) history.replaceState(null, "", href(view));
}

/** Row numbers as runs, such as `3-9.12`. @param {Set<number>} numbers */
export function pack(numbers) {
  const sorted = [...numbers].sort((a, b) => a - b);
  const ends = sorted.filter((number) => !numbers.has(number + 1));
  const starts = sorted.filter((number) => !numbers.has(number - 1));
  const text = starts.map((start, n) => (start === ends[n] ? start : `${start}-${ends[n]}`));
  return text.join(".").length <= MAX_SELECTION ? text.join(".") : "";
}

/** @param {string} text */
export function unpack(text) {
  const runs = [...text.matchAll(/(\d+)(?:-(\d+))?/g)].map(([, start, end = start]) =>
    Array.from({ length: Math.min(+end - +start + 1, MAX_RUN) }, (_, n) => +start + n),
  );
  return new Set(runs.flat());
}
