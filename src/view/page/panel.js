// The panel from which requests are sent to the target: its items, and an editor for each.

import * as api from "./api.js";
import { card, prose } from "./detail.js";
import { attempt, changed, count, fields, find, forget, make } from "./dom.js";
import { Editor } from "./editor.js";
import { drawCalls, drawQuestions } from "./questions.js";

/** @import { Description, Draft, HostReading, Item, Status } from "./api.js" */

/** @type {Description} */
const RAW = {
  description: "The params of any method. With no method, the text is sent as one frame.",
  findings: [],
  hosts: [],
  form: { skeleton: "{}", fields: [] },
};

const menu = /** @type {HTMLSelectElement} */ (find("items"));
const method = /** @type {HTMLInputElement} */ (find("method"));

export class Panel {
  /** The id of the item in the editor, which is empty for a raw request. @type {?string} */
  #chosen = sessionStorage.getItem("item");
  /** @type {Item[]} */
  #items = [];
  /** @type {?Editor} */
  #editor = null;
  #wantsFocus = false;
  #refresh = api.poll(300, () => attempt("session", () => this.#load()));

  /** @param {() => Promise<void>} showReply Has the table select the next request. */
  constructor(showReply) {
    find("panel").hidden = find("again").hidden = false;
    method.value = sessionStorage.getItem("method") ?? "ping";
    menu.addEventListener("input", () => this.#choose(menu.value));
    find("item-filter").addEventListener("input", () => this.#drawItems());
    find("request").addEventListener("input", () => this.#keepDraft());
    find("request").addEventListener("submit", () => this.#act(() => this.#send(showReply)));
    find("restart").addEventListener("click", () => this.#act(() => api.tell("restart")));
    find("reset").addEventListener("click", () => {
      sessionStorage.removeItem(`draft ${this.#chosen}`);
      this.#choose(this.#chosen ?? "");
    });
  }

  /** Puts a recorded message into the editor. @param {Draft} draft */
  edit(draft) {
    const item = this.#items.find(({ id }) => id === draft.item)?.id ?? "";
    sessionStorage.setItem(`draft ${item}`, item ? draft.arguments : draft.params);
    if (!item) sessionStorage.setItem("method", (method.value = draft.method));
    this.#wantsFocus = true;
    this.#choose(item);
  }

  /** @param {() => Promise<unknown>} action */
  async #act(action) {
    await attempt("send", action);
    this.#refresh();
  }

  /** @param {() => Promise<void>} showReply */
  async #send(showReply) {
    const [item, text] = [this.#chosen, this.#editor?.text];
    await showReply();
    await api.tell("send", { item, method: item ? null : method.value }, text);
  }

  /** @param {string} item */
  #choose(item) {
    sessionStorage.setItem("item", (this.#chosen = menu.value = item));
    this.#editor = null;
    find("request").inert = true;
    forget("item");
    this.#refresh();
  }

  /** Drafts may hold secrets, so they are kept for this tab alone and not in the URL. */
  #keepDraft() {
    sessionStorage.setItem(`draft ${this.#chosen}`, this.#editor?.text ?? "");
    sessionStorage.setItem("method", method.value);
  }

  async #load() {
    /** @type {Status} */
    const { target, phase, problem, edition, calls, questions } = await api.session("status");
    if (changed("status", [target, phase, problem])) {
      find("target").replaceChildren(make("b", "", target), " ", make("span", phase, phase));
      find("failure").replaceChildren(...prose(problem ?? ""));
    }
    if (changed("items", edition)) {
      this.#items = await api.session("items");
      this.#chosen ??= this.#items[0]?.id ?? null;
      this.#drawItems();
    }
    const item = this.#chosen ?? "";
    const isListed = this.#items.some(({ id }) => id === item);
    if (changed("item", [item, edition])) {
      const unlisted = { ...RAW, description: "The server does not list this now." };
      const description = isListed ? await api.session("item", { item }) : item ? unlisted : RAW;
      if (item === (this.#chosen ?? "")) this.#drawItem(item, description);
    }
    await drawCalls(calls, this.#refresh);
    await drawQuestions(questions, this.#refresh);
  }

  #drawItems() {
    const wanted = fields("finder").name.toLowerCase();
    const passing = this.#items.filter(({ name }) => name.toLowerCase().includes(wanted));
    const groups = [...new Set(passing.map(({ kind }) => kind))].map((kind) => {
      const options = passing
        .filter((item) => item.kind === kind)
        .map(({ id, name, findings }) => new Option(findings ? `${name} ⚠` : name, id));
      return Object.assign(make("optgroup", "", ...options), { label: count(options.length, kind) });
    });
    menu.replaceChildren(new Option("Raw request", ""), ...groups);
    menu.value = this.#chosen ?? "";
  }

  /** @type {(item: string, description: Description) => void} */
  #drawItem(item, { description, findings, hosts, form }) {
    find("description").textContent = description;
    find("item-findings").replaceChildren(...findings.map(card));
    find("readings").replaceChildren(...hosts.flatMap(reading));
    find("hosts").hidden = hosts.length === 0;
    method.hidden = item !== "";
    find("request").inert = false;
    // A list that changes while someone types must not take the editor away.
    if (!changed("form", [item, form]) && this.#editor) return;
    this.#editor = new Editor(form, { item });
    this.#editor.text = sessionStorage.getItem(`draft ${item}`) ?? form.skeleton;
    find("editor").replaceChildren(this.#editor.element);
    find("fields").replaceChildren(this.#editor.fields);
    if (this.#wantsFocus) this.#editor.focus();
    this.#wantsFocus = false;
  }
}

/** @param {HostReading} host */
function reading({ title, known, name, notes }) {
  const lines = notes.map(({ effect, cause, warning }) =>
    make("dd", warning ? "warning" : "", ...prose(`${effect}: ${cause}`)),
  );
  const nothing = make("dd", "", known ? "no other change is known" : "unknown");
  return [
    make("dt", "", make("b", "", title), " ", name !== null && make("code", "", name)),
    ...(lines.length > 0 ? lines : [nothing]),
  ];
}
