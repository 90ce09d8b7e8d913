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
 * @property {?string} client
 * @property {string} name
 * @property {string} subject
 * @property {?string} outcome In words.
 * @property {boolean} failed
 * @property {?string} status
 * @property {string} answer
 * @property {?number} start
 * @property {?number} took
 * @property {number} size
 * @property {?string} injected
 * @property {Finding[]} findings
 *
 * @typedef {{ name: string, capabilities: string }} Peer
 * @typedef {{ revision: string, client: Peer, server: Peer }} Peers
 * @typedef {{ requests: number, failed: number, errors: number, warnings: number }} Counts
 * @typedef {Counts & { unknown: number, methods: string[], peers: Peers[] }} Summary
 *
 * @typedef {object} Page Some of the rows that pass a filter.
 * @property {number} edition Changes when the file is rewritten.
 * @property {boolean} loading
 * @property {number} progress From 0 to 1, while it is loading.
 * @property {number} all
 * @property {number} routine How many rows only say that a connection closed.
 * @property {number} total
 * @property {number} offset
 * @property {?number} since As it was asked for.
 * @property {Row[]} rows
 * @property {?Row} current The row that was asked about.
 * @property {?number} position Where that row stands, if it passes.
 * @property {?[number, number]} period
 * @property {Summary} summary
 *
 * @typedef {object} Line
 * @property {number} skipped How many lines before it are left out.
 * @property {number} depth
 * @property {string} text
 * @property {?string} decoded Its string, with the escapes undone.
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
 * @property {string[]} images
 * @property {?number} cut
 * @property {?{ text: string, size: number, omitted: number }} frame
 *
 * @typedef {Counts & { peers: Peers[] }} About
 * @typedef {{ name: string, modified?: ?string, about?: ?(About | { problem: string }) }} Capture
 * @typedef {object} CaptureList
 * @property {?string} folder
 * @property {Capture[]} captures
 * @property {string} [option] What a command needs in order to record there.
 * @property {string} [own] With a target: the name of its capture, once there is one.
 * @property {number} [unlisted]
 * @property {boolean} [loading]
 *
 * @typedef {{ number: number, label: string, done: ?number, total: ?number, message: ?string }} Call
 * @typedef {object} Status How the session with the target stands.
 * @property {string} target
 * @property {string} phase
 * @property {?string} problem
 * @property {number} edition Changes when the items do.
 * @property {Call[]} calls
 * @property {number[]} questions
 *
 * @typedef {object} Field
 * @property {string} name
 * @property {string} type
 * @property {boolean} required
 * @property {?string} description
 * @property {?string} default
 * @property {string[]} choices
 *
 * @typedef {{ skeleton: string, fields: Field[] }} Form
 * @typedef {{ id: string, kind: string, name: string, findings: number }} Item
 * @typedef {{ effect: string, cause: string, warning: boolean }} HostNote
 * @typedef {{ title: string, known: boolean, name: ?string, notes: HostNote[] }} HostReading
 * @typedef {{ description: ?string, findings: Finding[], hosts: HostReading[], form: Form }} Description
 * @typedef {{ title: string, text: string, url: ?string, form: ?Form, actions: string[] }} Question
 * @typedef {{ method: string, params: string, item?: ?string, arguments: string }} Draft
 *
 * @typedef {Record<string, string | number | null>} Query
 */

/** The server is there, and says why it cannot answer. */
export class Refusal extends Error {}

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
  if (!response.ok) throw new Refusal(await response.text());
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

/** @type {(query: Query) => Promise<Draft>} */
export const draft = async (query) => (await ask("draft", query)).json();

/** Reads from the session. @type {(route: string, query?: Query) => Promise<any>} */
export const session = async (route, query) => (await ask(`session/${route}`, query)).json();

/** Acts on the session. @type {(route: string, query?: Query, body?: string) => Promise<any>} */
export const tell = async (route, query, body) =>
  (await ask(`session/${route}`, query, { method: "POST", body })).json();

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
