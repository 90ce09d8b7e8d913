// What the server is waiting for: the calls that run, and its questions.

import * as api from "./api.js";
import { attempt, changed, find, make } from "./dom.js";
import { Editor } from "./editor.js";

/** @import { Call, Question } from "./api.js" */

/** Makes a place hold one element for each number. Those that stay keep their focus and text.
 * @type {(id: string, numbers: number[], create: (number: number) => Promise<Element> | Element) => Promise<void>} */
async function keep(id, numbers, create) {
  const ids = numbers.map((number) => `${id}-${number}`);
  for (const child of [...find(id).children]) {
    if (ids.includes(child.id)) continue;
    if (child.contains(document.activeElement)) find("send").focus();
    child.remove();
  }
  for (const number of numbers.filter((number) => !find(`${id}-${number}`))) {
    find(id).append(Object.assign(await create(number), { id: `${id}-${number}` }));
  }
}

/** @type {(calls: Call[], refresh: () => void) => Promise<void>} */
export async function drawCalls(calls, refresh) {
  await keep("calls", calls.map(({ number }) => number), (number) => {
    const cancel = make("button", "", "Cancel");
    cancel.onclick = () => attempt("send", () => api.tell("cancel", { number })).then(refresh);
    return make("div", "call", make("span", "snippet"), make("progress", ""), cancel);
  });
  for (const { number, label, done, total, message } of calls) {
    const [words, bar] = find(`calls-${number}`).children;
    words.textContent = [label, message ?? (total ? null : done)].filter(Boolean).join(": ");
    if (total && done !== null) bar.setAttribute("value", `${done / total}`);
  }
}

/** @type {(numbers: number[], refresh: () => void) => Promise<void>} */
export async function drawQuestions(numbers, refresh) {
  await keep("questions", numbers, async (number) =>
    ask(number, await api.session("question", { number }), refresh),
  );
  if (changed("question", numbers.at(-1))) find("questions").lastElementChild?.scrollIntoView({ block: "nearest" });
}

/** @type {(number: number, question: Question, refresh: () => void) => Element} */
function ask(number, { title, text, url, form, actions }, refresh) {
  const editor = form && new Editor(form, { number });
  const link = { href: url, target: "_blank", rel: "noreferrer" };
  const page = url !== null && (/^https?:/i.test(url) ? Object.assign(make("a", "", url), link) : url);
  const buttons = actions.map((value) => Object.assign(make("button", "", value), { value }));
  const element = make(
    "form",
    "question",
    make("h2", "", title),
    make("p", "", text),
    page,
    editor?.element ?? null,
    make("div", "actions", ...buttons),
    editor?.fields ?? null,
  );
  element.addEventListener("submit", ({ submitter }) => {
    const action = submitter?.getAttribute("value") ?? actions[0];
    attempt("send", () => api.tell("answer", { number, action }, editor?.text)).then(refresh);
  });
  return element;
}
