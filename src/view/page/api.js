// What the server tells the page. All pairing, filtering and linting happens there.

/**
 * @typedef {"client" | "server"} Side
 *
 * @typedef {object} Finding
 * @property {string} rule
 * @property {"error" | "warning"} severity
 * @property {Side} from
 * @property {number} line
 * @property {string} pointer
 * @property {string} message
 * @property {string} remedy
 * @property {string} spec
 *
 * @typedef {object} Row
 * @property {number} number Stays the same whatever the filter, unlike a position.
 * @property {number} line
 * @property {string} kind
 * @property {Side} from
 * @property {?string} conn
 * @property {string} name
 * @property {string} subject
 * @property {?string} outcome In words.
 * @property {boolean} failed
 * @property {string} answer
 * @property {?number} start
 * @property {?number} took
 * @property {number} size
 * @property {?string} injected
 * @property {Finding[]} findings
 *
 * @typedef {{ name: string, capabilities: string }} Peer
 * @typedef {[?string, { revision: string, client: Peer, server: Peer }]} Conversation
 * @typedef {{ requests: number, failed: number, errors: number, warnings: number }} Counts
 * @typedef {Counts & { unknown: number, methods: string[], listed: Conversation[] }} Summary
 *
 * @typedef {object} Page Some of the rows that pass a filter.
 * @property {number} edition Changes when the file is rewritten.
 * @property {boolean} loading
 * @property {number} all
 * @property {number} total
 * @property {number} offset
 * @property {Row[]} rows
 * @property {?Row} current The row that was asked about.
 * @property {?number} position Where that row stands, if it passes.
 * @property {?[number, number]} period
 * @property {Summary} summary
 *
 * @typedef {object} Line
 * @property {number} depth
 * @property {string} text
 * @property {number} omitted
 * @property {boolean} marked
 * @property {Finding[]} findings
 *
 * @typedef {object} Part One entry of a row.
 * @property {Side} from
 * @property {number} line
 * @property {string[]} head
 * @property {boolean} json
 * @property {Line[]} lines
 * @property {boolean} more
 * @property {?number} cut
 * @property {?{ text: string, size: number, omitted: number }} frame
 *
 * @typedef {Counts & { client: ?string, server: ?string }} About
 * @typedef {{ name: string, modified?: ?string, about?: ?(About | { problem: string }) }} Capture
 * @typedef {{ folder: ?string, captures: Capture[], unlisted?: number, loading?: boolean }} CaptureList
 *
 * @typedef {Record<string, string | number | null>} Query
 */

/** @type {(route: string, query?: Query) => string} */
export function url(route, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== "");
  return `api/${route}?${new URLSearchParams(given.map(([key, value]) => [key, `${value}`]))}`;
}

/** @type {(route: string, query?: Query, options?: RequestInit) => Promise<Response>} */
async function ask(route, query, options) {
  const response = await fetch(url(route, query), options).catch(() => {
    throw new Error("mcp-loupe view has stopped; run it again and open the URL that it prints");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** @type {() => Promise<CaptureList>} */
export const captures = async () => (await ask("captures")).json();

/** @type {(query: Query) => Promise<Page>} */
export const rows = async (query) => (await ask("rows", query)).json();

/** @type {(query: Query) => Promise<number[]>} */
export const numbers = async (query) => (await ask("numbers", query)).json();

/** @type {(query: Query) => Promise<Part[]>} */
export const parts = async (query) => (await ask("parts", query)).json();

/** @type {(query: Query, chosen: number[]) => Promise<Blob>} */
export async function fixture(query, chosen) {
  const headers = { "content-type": "application/json" };
  const options = { method: "POST", headers, body: JSON.stringify(chosen) };
  return (await ask("fixture", query, options)).blob();
}

/**
 * Runs `step` for ever, one at a time: at once if it says that there is more, else after `pause`
 * milliseconds. Gives a function that brings the next run forward.
 *
 * @type {(pause: number, step: () => Promise<boolean>) => () => void}
 */
export function poll(pause, step) {
  let due = false;
  let wake = () => {};
  setTimeout(async () => {
    for (;;) {
      due = false;
      if ((await step()) || due) continue;
      await new Promise((resolve) => setTimeout((wake = () => resolve(null)), pause));
    }
  });
  return () => {
    due = true;
    wake();
  };
}
