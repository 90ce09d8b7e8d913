// Reading captures in the page of `mcp-loupe view`.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { appendFileSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

import { ROWS, call, entry, linesAre, opening, result, save, view } from "./browser.mjs";
import { binary, here, listen, python, run, scratch } from "./support.mjs";

test("an empty folder says how to record, then shows a conversation as it goes", async (t) => {
  const { page, row, file, env } = await view(t);
  await page.getByText(`mcp-loupe tap --log-dir ${env.MCP_LOUPE_LOG_DIR} -- node`).waitFor();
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
  await page.getByLabel("Method", { exact: true }).selectOption("tools/call");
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

test("End follows 200,000 frames as they load, and few rows are drawn", async (t) => {
  const calls = Array.from({ length: 100_000 }, (_, n) => call(n + 1, `t${n}`) + result(n + 1, ""));
  const { page, row, file } = await view(t);
  // The file is read only as the page asks, so holding its requests keeps it loading.
  const { promise: pressed, resolve: release } = Promise.withResolvers();
  let asked = 0;
  await page.route(/api\/rows/, async (route) => {
    if (asked++ > 0) await pressed;
    await route.continue();
  });
  writeFileSync(`${file}.new`, opening() + calls.join(""));
  renameSync(`${file}.new`, file);
  await page.getByRole("progressbar").waitFor();
  await page.keyboard.press("End");
  release();
  await page.locator("#parts").getByText('"t99999"').waitFor({ timeout: 300_000 });
  await page.getByRole("progressbar").waitFor({ state: "hidden" });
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
  const fixture = await save({ page, dir }, "Save 2 rows as fixture");
  const saved = readFileSync(fixture, "utf8").trim().split("\n").map(JSON.parse);
  assert.deepEqual(
    saved.flatMap(({ message }) => message?.method ?? []),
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

const refusal = (exchange, id, extra = {}) =>
  [
    { from: "client", http: { exchange, method: "POST", path: "/mcp" }, message: { jsonrpc: "2.0", id, method: "ping", ...extra } },
    { from: "server", http: { exchange, status: 401, headers: { "x-gateway": "edge-7" } } },
  ].map((line) => `${JSON.stringify(line)}\n`).join("");

test("a search finds whatever the page shows", async (t) => {
  const sum = entry("client", { id: 1, method: "tools/call", params: { name: "sum", arguments: { b: "three" } } });
  const { page } = await view(t, opening() + sum + result(1, "") + call(2, "ls") + result(2, `${"x ".repeat(300)}C:\\Users`) + refusal(1, 3));
  for (const [text, line] of [['"b": "three"', 4], ["C:\\Users", 6], ["401", 8], ['"b":"three"', 4], ["edge-7", 8]]) {
    await page.getByLabel("Search").fill(text);
    await linesAre(page, [line]);
  }
});

test("a mistake that is made twice is marked twice, and counted once", async (t) => {
  const wrong = (id) => call(id, `tool${id}`) + result(id, 42);
  const { page, row } = await view(t, opening() + wrong(1) + wrong(2));
  await row("tool2").locator(".badge.error").click();
  await page.locator(".marked + .finding .remedy").waitFor();
  assert.match(await page.locator("#totals").textContent(), /1 error$/);
});

test("rows that were selected under several searches are all saved", async (t) => {
  const calls = ["ant", "bee", "cow", "cowbird"].map((name, n) => call(n + 1, name) + result(n + 1, ""));
  const viewed = await view(t, opening() + calls.join(""));
  const { page, row } = viewed;
  for (const [search, lines, names] of [["ant", [4], ["ant"]], ["cow", [8, 10], [/cow(?!bird)/, "cowbird"]]]) {
    await page.getByLabel("Search").fill(search);
    await linesAre(page, lines);
    for (const name of names) {
      await row(name).click();
      await row(name).and(page.locator("[aria-selected=true]")).waitFor();
    }
  }
  const saved = readFileSync(await save(viewed, "Save 2 rows as fixture"), "utf8");
  assert.deepEqual(saved.match(/ant|bee|cow\w*/g), ["ant", "cowbird"]);
});

test("text reads as text, images are seen, and a value at fault is never cut off", async (t) => {
  const traceback = `Traceback:\n${'  File "app.py", line 1\n'.repeat(300)}KeyError: 'user'`;
  const data = readFileSync(join(here, "../../src/extensions/testkit/pixel.png"), "base64");
  const image = entry("server", { id: 2, result: { content: [{ type: "image", mimeType: "image/png", data }] } });
  const properties = Object.fromEntries(Array.from({ length: 20 }, (_, n) => [`p${n}`, { type: "string" }]));
  const tool = (n) => ({ name: `t${n}`, description: n < 150 ? "Fine." : 404, inputSchema: { type: "object", properties } });
  const list = entry("server", { id: 3, result: { tools: Array.from({ length: 151 }, (_, n) => tool(n)) } });
  const { page, row } = await view(
    t,
    opening() + call(1, "crash") + result(1, traceback, true) + call(2, "draw") + image + entry("client", { id: 3, method: "tools/list" }) + list,
  );
  await row("crash").click();
  assert.equal(await page.locator("#parts .text").innerText(), traceback);
  await row("draw").click();
  await page.waitForFunction(() => document.querySelector("#parts img")?.naturalWidth === 1);
  await row("tools/list").click();
  await page.locator("mark", { hasText: /^404$/ }).waitFor();
});

test("the outcome and the status are never what gets cut", async (t) => {
  const { page, row } = await view(t, opening() + refusal(1, 1, { params: 7 }));
  await page.setViewportSize({ width: 1024, height: 600 });
  await row("401").click();
  await page.locator("#parts .finding").first().waitFor();
  const [status, cell] = await Promise.all([".status", ".reply"].map((part) => row("401").locator(part).boundingBox()));
  assert.ok(status.width > 40 && status.x + status.width <= cell.x + cell.width);
});

test("two real clients of one server are told apart, and closed connections are folded", async (t) => {
  const home = scratch(t);
  const { url, stop } = await listen(t, ["serve", "--testkit"], home.env);
  const client = new Client({ name: "editor", version: "7" });
  await client.connect(new StreamableHTTPClientTransport(new URL(url)));
  const ran = await run(python, [join(here, "python_client.py"), "auto", url], { env: home.env });
  assert.equal(ran.status, 0, ran.stderr);
  await client.callTool({ name: "echo", arguments: { message: "hello" } });
  await client.close();
  await stop();

  const { page, row } = await view(t, null, { home });
  await row(/editor 7.*echo/).waitFor();
  await row(/mcp \d.*add_note/).waitFor();
  assert.match(await page.locator("#peers").textContent(), /^editor 7, mcp \d[^,]* → mcp-loupe/);
  assert.equal(await page.locator("#clients option").count(), 3);
  assert.equal(await row("the connection closed").count(), 0);
  await page.getByLabel(/Show \d+ closed connection/).check();
  await row("the connection closed").first().waitFor();
  await page.getByLabel("Client").selectOption("editor 7");
  await row("add_note").waitFor({ state: "detached" });
  assert.match(await page.locator("#peers").textContent(), /^editor 7 → /);
});
