// An editor of JSON, with a description of each field and a verdict as one types.

import * as api from "./api.js";
import { prose } from "./detail.js";
import { make } from "./dom.js";

/** @import { Field, Form, Query } from "./api.js" */

export class Editor {
  #text = Object.assign(make("textarea", ""), { spellcheck: false, ariaLabel: "JSON" });
  #verdict = Object.assign(make("p", "verdict"), { role: "status" });
  #subject;
  element = make("div", "editor", this.#text, this.#verdict);
  fields;

  /**
   * @param {Form} form
   * @param {Query} subject Says whose schema the text is for.
   */
  constructor({ skeleton, fields }, subject) {
    this.#subject = subject;
    this.fields = make("dl", "fields", ...fields.flatMap(describe));
    this.#text.addEventListener("input", () => this.#validate());
    this.#text.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) this.#text.form?.requestSubmit();
    });
    this.text = skeleton;
  }

  get text() {
    return this.#text.value;
  }

  set text(text) {
    this.#text.value = text;
    this.#validate();
  }

  focus() {
    this.#text.focus();
  }

  async #validate() {
    const { text } = this;
    this.#text.rows = Math.min(Math.max(text.split("\n").length, 3), 16);
    const problem = await api.tell("validate", this.#subject, text).catch((error) => error.message);
    if (text !== this.text) return;
    this.#verdict.replaceChildren(...prose(problem ?? "Valid."));
    this.#verdict.classList.toggle("warning", problem !== null);
  }
}

/** @param {Field} field */
function describe({ name, type, required, description, default: usual, choices }) {
  const facts = [type, required && "required", usual !== null && `default ${usual}`];
  const words = [description, type === "enum" && `One of: ${choices.join(", ")}`];
  return [
    make("dt", "", make("code", "", name), " ", facts.filter(Boolean).join(" · ")),
    make("dd", "", words.filter(Boolean).join("\n")),
  ];
}
