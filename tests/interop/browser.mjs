// What the tests of `mcp-loupe view` share: headless Chromium, and entries to show in it.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { after, before } from "node:test";

import { chromium } from "playwright-core";

import { binary, scratch } from "./support.mjs";

export const ROWS = "#rows [role=row]";
let browser;

before(async () => {
  const paths = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = paths.find(existsSync);
  assert.ok(executablePath, "chromium is not on PATH");
  browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
});
after(() => browser?.close());

export const entry = (from, message) =>
  `${JSON.stringify({ from, time: new Date(), message: { jsonrpc: "2.0", ...message } })}\n`;
export const call = (id, name) => entry("client", { id, method: "tools/call", params: { name } });
export const result = (id, text, isError = false) =>
  entry("server", { id, result: { content: [{ type: "text", text }], isError } });

export function opening(name = "editor") {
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
export async function view(t, capture, { args = [], home = scratch(t) } = {}) {
  const { dir, env } = home;
  const file = join(env.MCP_LOUPE_LOG_DIR, "capture.jsonl");
  mkdirSync(env.MCP_LOUPE_LOG_DIR, { recursive: true });
  if (capture) writeFileSync(file, capture);
  const viewer = spawn(binary, ["view", "--no-open", ...args], { env, stdio: ["ignore", "pipe", 2] });
  const page = await browser.newPage();
  page.setDefaultTimeout(60_000);
  const [faults, exited] = [[], once(viewer, "exit")];
  t.after(async () => {
    await page.close();
    viewer.kill();
    await exited;
    assert.deepEqual(faults, []);
  });
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (line) => /policy|trusted/i.test(line.text()) && faults.push(line.text()));
  const [url] = await once(createInterface(viewer.stdout), "line");
  await page.goto(url);
  const row = (hasText) => page.locator(ROWS, { hasText });
  return { page, url, row, file, dir, env, viewer };
}

/** Waits until the table has just the rows that start on these lines. */
export const linesAre = (page, lines) =>
  page.waitForFunction(
    ([rows, expected]) =>
      `${[...document.querySelectorAll(rows)].map((row) => row.firstChild.textContent)}` ===
      expected,
    [ROWS, `${lines}`],
  );

/** Saves the selected rows with the button of this name, and gives the file. */
export async function save({ page, dir }, name) {
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("button", { name }).click(),
  ]);
  await download.saveAs(join(dir, "fixture.jsonl"));
  return join(dir, "fixture.jsonl");
}
