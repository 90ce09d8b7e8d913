// The page of `mcp-loupe view`, in headless Chromium.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { after, before, test } from "node:test";

import { chromium } from "playwright-core";

import { binary, scratch } from "./support.mjs";

const ROWS = "#rows [role=row]";
let browser;

before(async () => {
  const paths = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = paths.find(existsSync);
  assert.ok(executablePath, "chromium is not on PATH");
  browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
});
after(() => browser?.close());

const entry = (from, message) =>
  `${JSON.stringify({ from, time: new Date(), message: { jsonrpc: "2.0", ...message } })}\n`;
const call = (id, name) => entry("client", { id, method: "tools/call", params: { name } });
const result = (id, text, isError = false) =>
  entry("server", { id, result: { content: [{ type: "text", text }], isError } });

function opening(name = "editor") {
  const terms = { protocolVersion: "2025-11-25", capabilities: { tools: {} } };
  const params = { ...terms, capabilities: {}, clientInfo: { name, version: "1" } };
  return (
    entry("client", { id: 0, method: "initialize", params }) +
    entry("server", {
      id: 0,
      result: { ...terms, serverInfo: { name: "library", version: "1" } },
    }) +
    entry("client", { method: "notifications/initialized" })
  );
}

/** Opens the page on a new folder. A script error or a breach of the policy fails the test. */
async function view(t, capture) {
  const { dir, env } = scratch(t);
  const file = join(env.MCP_LOUPE_LOG_DIR, "capture.jsonl");
  mkdirSync(env.MCP_LOUPE_LOG_DIR);
  if (capture) writeFileSync(file, capture);
  const viewer = spawn(binary, ["view", "--no-open"], { env, stdio: ["ignore", "pipe", 2] });
  const page = await browser.newPage();
  const faults = [];
  t.after(async () => {
    await page.close();
    viewer.kill();
    assert.deepEqual(faults, []);
  });
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (line) => /policy|trusted/i.test(line.text()) && faults.push(line.text()));
  const [url] = await once(createInterface(viewer.stdout), "line");
  await page.goto(url);
  const row = (hasText) => page.locator(ROWS, { hasText });
  return { page, url, row, file, dir, env };
}

/** Waits until the table has just the rows that start on these lines. */
const linesAre = (page, lines) =>
  page.waitForFunction(
    ([rows, expected]) =>
      `${[...document.querySelectorAll(rows)].map((row) => row.firstChild.textContent)}` ===
      expected,
    [ROWS, `${lines}`],
  );

test("an empty folder says how to record, then shows a conversation as it goes", async (t) => {
  const { page, row, file } = await view(t);
  await page.getByText("mcp-loupe tap --").waitFor();
  writeFileSync(file, opening() + call(1, "slow"));
  await page.getByRole("link", { name: /editor 1.*library 1/ }).waitFor();
  await row(/slow.*waiting/).click();
  appendFileSync(file, result(1, "at last"));
  await row(/slow.*ok.*at last/).waitFor();
  await page.locator("#parts").getByText('"at last"').waitFor();
});

test("filters, search and keys pick rows", async (t) => {
  const calls = call(1, "a") + result(1, "broke", true) + call(2, "b");
  const { page } = await view(t, opening() + calls + result(2, `${"hay ".repeat(200)}needle`));
  await page.getByLabel("Errors").check();
  await linesAre(page, [4]);
  await page.getByLabel("Errors").uncheck();
  await page.getByLabel("Method").selectOption("tools/call");
  await linesAre(page, [4, 6]);
  await page.getByRole("grid").press("/");
  await page.keyboard.type("NEEDLE");
  await linesAre(page, [6]);
  await page.keyboard.press("ArrowDown");
  await page.locator("#parts").getByText("needle").waitFor();
  await page.keyboard.press("Escape");
  await page.locator("#detail").waitFor({ state: "hidden" });
});

test("a finding marks its value, with the remedy beside it", async (t) => {
  const wrong = entry("server", { id: 1, result: { content: [{ type: "text", text: 42 }] } });
  const { page, row } = await view(t, opening() + call(1, "a") + wrong);
  await page.getByLabel("Findings").check();
  await linesAre(page, [4]);
  await row("tools/call").locator(".badge.error").click();
  assert.equal(await page.locator("mark").textContent(), "42");
  await page.locator(".marked + .finding .remedy").waitFor();
  await page.getByText("Exact bytes").click();
  await page.getByText('{"content":[{"type":"text","text":42}]}').waitFor();
});

test("the end of 200,000 frames is a key away, and few rows are drawn", async (t) => {
  const calls = Array.from({ length: 100_000 }, (_, n) => call(n + 1, `t${n}`) + result(n + 1, ""));
  const { page, row } = await view(t, opening() + calls.join(""));
  await row("editor").waitFor();
  await page.getByText("100,002 rows ·").waitFor({ timeout: 180_000 });
  await page.keyboard.press("End");
  await page.locator("#parts").getByText('"t99999"').waitFor();
  await row("t99999").click({ trial: true });
  assert.ok((await page.locator(ROWS).count()) < 200);
});

test("a saved fixture replays green", async (t) => {
  const { page, row, dir, env } = await view(t);
  const [initialize, , initialized] = opening().trim().split("\n").map(JSON.parse);
  const requests = ["tools/list", "prompts/list", "ping"].map((method, n) => ({
    message: { jsonrpc: "2.0", id: n + 1, method },
  }));
  const input = [initialize, initialized, ...requests].map((e) => `${JSON.stringify(e.message)}\n`);
  assert.equal(spawnSync(binary, ["serve"], { env, input: input.join("") }).status, 0);

  await row("prompts/list").click();
  await row("ping").click({ modifiers: ["Shift"] });
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("button", { name: "Save 2 rows as fixture" }).click(),
  ]);
  const fixture = join(dir, "fixture.jsonl");
  await download.saveAs(fixture);
  const saved = readFileSync(fixture, "utf8").trim().split("\n").map(JSON.parse);
  assert.deepEqual(
    saved.flatMap(({ message }) => message.method ?? []),
    ["initialize", "notifications/initialized", "prompts/list", "ping"],
  );
  const replay = spawnSync(binary, ["replay", fixture, "--", binary, "serve"], {
    env,
    encoding: "utf8",
  });
  assert.equal(replay.status, 0, replay.stdout + replay.stderr);
});

test("markup from the wire stays text", async (t) => {
  const markup = "<img src=x onerror=alert(1)><script>alert(2)</script>";
  const stray = entry("server", { method: markup, params: { [markup]: 1 } });
  const { page, row } = await view(
    t,
    opening(markup) + call(1, markup) + result(1, markup) + stray,
  );
  await row("tools/call").click();
  await page.locator("#parts").getByText(markup).nth(1).waitFor();
  for (const place of ["#captures", "#peers", "#methods", "#rows"]) {
    assert.ok((await page.locator(place).textContent()).includes(markup), place);
  }
  assert.equal(await page.locator("body script, img:not(h1 img)").count(), 0);
});

test("without the token there is no page", async (t) => {
  const { page, url } = await view(t, opening());
  for (const path of ["/", "/api/captures"]) {
    assert.equal((await page.goto(new URL(path, url).href)).status(), 403);
    assert.match(await page.textContent("body"), /token is missing/);
  }
});
