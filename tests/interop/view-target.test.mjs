// Sending from the page of `mcp-loupe view TARGET`, to servers on the official SDKs.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";

import { save, view } from "./browser.mjs";
import { binary, here, listen, npmBin, python, run, scratch } from "./support.mjs";

const EVERYTHING = ["--", npmBin("mcp-server-everything"), "stdio"];
const BAKERY = ["--", python, join(here, "loop_server.py")];

async function connect(t, args, home) {
  const viewed = await view(t, null, { args, home });
  const { page } = viewed;
  await page.locator("#target .connected").waitFor();
  const request = page.locator("#request");
  const editor = request.getByLabel("JSON");
  const choose = async (id) => {
    await page.getByRole("listbox").selectOption(id);
    await page.locator("#request:not([inert])").waitFor();
  };
  const send = async (text) => {
    if (text !== undefined) await editor.fill(text);
    await request.getByRole("button", { name: "Send" }).click();
  };
  const shows = (text) => page.locator("#parts").getByText(text).first().waitFor();
  const answer = async (title, action, text) => {
    const question = page.locator(".question", { hasText: title });
    if (text !== undefined) await question.getByLabel("JSON").fill(text);
    await question.getByRole("button", { name: action }).click();
  };
  return { ...viewed, request, editor, choose, send, shows, answer };
}

test("a tool is tried, changed and tried again, and that is a test", async (t) => {
  const viewed = await connect(t, EVERYTHING);
  const { page, row, request, editor, choose, send, shows, answer, env } = viewed;
  await answer("roots", "accept");
  await choose("tool:get-sum");
  assert.deepEqual(JSON.parse(await editor.inputValue()), { a: 0, b: 0 });
  await page.locator("#fields").getByText("First number").waitFor();
  await page.getByText("What hosts make of it").click();
  await page.locator("#readings").getByText(/mcp__.*__get_sum/).waitFor();

  await editor.fill('{"a": 1.50, "b": "three"}');
  await request.getByText(/Against the schema.*b.*number/).waitFor();
  await send();
  await row(/get-sum.*"a":1\.50,"b":"three".*error/).waitFor();
  await page.locator("#parts .finding").getByText("invalid-arguments").waitFor();

  await choose("tool:echo");
  await page.getByRole("button", { name: "Edit" }).click();
  await page.waitForFunction(() => document.activeElement.value?.includes('"a": 1.50'));
  await editor.fill('{"a": 1, "b": 2}');
  await editor.press("Control+Enter");
  await shows("The sum of 1 and 2 is 3.");
  const replay = await run(binary, ["replay", await save(viewed, "Save as fixture"), ...EVERYTHING], { env });
  assert.equal(replay.status, 0, replay.stdout + replay.stderr);

  await page.reload();
  await shows("The sum of 1 and 2 is 3.");
  assert.equal(await editor.inputValue(), '{"a": 1, "b": 2}');
});

test("a running call shows progress and is cancelled, and a model's part is played", async (t) => {
  const { page, row, choose, send, shows, answer } = await connect(t, EVERYTHING);
  await answer("roots", "decline");
  await choose("tool:trigger-long-running-operation");
  await send('{"duration": 600, "steps": 3000}');
  await page.locator(".call progress[value]").waitFor();
  await page.getByRole("button", { name: "Cancel" }).click();
  await row(/trigger-long.*cancelled/).waitFor();

  await choose("tool:trigger-sampling-request");
  await send('{"prompt": "Capital of France?"}');
  const reply = { role: "assistant", model: "me", content: { type: "text", text: "Paris" } };
  await answer("Capital of France?", "accept", JSON.stringify(reply));
  await shows(/LLM sampling result[^]*Paris/);
});

test("a form is answered in either era, and the server is restarted", async (t) => {
  for (const revision of ["2026-07-28", "2025-11-25"]) {
    const { page, row, choose, send, shows, answer } = await connect(t, ["--revision", revision, ...BAKERY]);
    await choose("tool:order");
    await send();
    await answer("Who is it for?", "accept", '{"name": "Ada"}');
    await shows("One loaf for Ada.");
    await page.getByRole("button", { name: "Restart" }).click();
    await row("tools/list").nth(1).waitFor();
    await choose("tool:bake");
    await send();
    await shows("Baked.");
  }
});

test("any request, and any frame, is sent as it was typed", async (t) => {
  const home = scratch(t);
  const { url } = await listen(t, ["serve", "--testkit"], { ...home.env, MCP_LOUPE_LOG_DIR: join(home.dir, "served") });
  const { page, row, choose, send, shows } = await connect(t, ["--url", url], home);
  await choose("tool:json_schema_2020_12_tool");
  await page.locator("#item-findings .finding").first().waitFor();
  await choose("template:test://template/{id}/data");
  await send('{"id": "7"}');
  await shows("Data for ID: 7");
  await choose("");
  await page.getByLabel("Raw method").fill("no/such");
  await send('{"n": 12345678901234567890123}');
  await shows("12345678901234567890123");
  await send("{oops");
  await page.getByRole("alert").getByText("This is not JSON").waitFor();
  await page.getByLabel("Raw method").fill("");
  await send();
  await row(/malformed.*\{oops/).waitFor();
});

test("a server that does not start is explained in the page", async (t) => {
  const { page } = await view(t, null, { args: ["--", "sh", "-c", "echo no database >&2; exit 3"] });
  await page.locator("#failure").getByText("no database").waitFor();
  await page.locator("#target .disconnected").waitFor();
});
