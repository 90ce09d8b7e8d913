// "Save as fixture" on recordings of real clients and servers: each row, saved alone, must replay.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

import { binary, here, listen, npmBin, python, run, scratch } from "./support.mjs";

const EVERYTHING = ["--", process.execPath, npmBin("mcp-server-everything"), "stdio"];
const TICKETS = ["--", process.execPath, join(here, "ticket-server.mjs")];
const echo = (message) => ({ name: "echo", arguments: { message } });

/** Connects a TypeScript client that has roots, runs `use`, and leaves. */
const typescript = (use, url) => async (args, env) => {
  const capabilities = { roots: { listChanged: true }, elicitation: {} };
  const client = new Client({ name: "interop", version: "1.0.0" }, { capabilities });
  client.setRequestHandler("roots/list", () => ({ roots: [{ uri: "file:///project" }] }));
  client.setRequestHandler("elicitation/create", () => ({ action: "decline" }));
  const logged = () =>
    new Promise((resolve) => client.setNotificationHandler("notifications/message", resolve));
  const stdio = { command: binary, args, env, stderr: "ignore" };
  await client.connect(url ? new StreamableHTTPClientTransport(url) : new StdioClientTransport(stdio));
  await use(client, logged);
  await client.close();
};

async function useAssistant(client) {
  await client.listTools();
  await client.listPrompts();
  await client.callTool({ name: "add_note", arguments: { title: "Plan", body: "Ship it" } });
  await client.ping();
}

const recordings = {
  "server-everything and the Python client": {
    target: EVERYTHING,
    async record(args, env) {
      const client = await run(python, [join(here, "python_lister.py"), binary, ...args], { env });
      assert.equal(client.status, 0, client.stderr);
    },
  },
  "server-everything, which asks for roots between calls": {
    target: EVERYTHING,
    record: typescript(async (client, logged) => {
      const hasRoots = logged();
      await client.listTools();
      await client.callTool(echo("before"));
      await hasRoots;
      await client.callTool({ name: "get-roots-list", arguments: {} });
      await client.callTool({ name: "trigger-elicitation-request", arguments: {} });
      await Promise.all([logged(), client.sendRootsListChanged()]);
      await client.listPrompts();
    }),
  },
  "server-everything, which asks for roots during a call": {
    target: EVERYTHING,
    record: typescript(async (client, logged) => {
      const hasRoots = logged();
      await client.callTool(echo("at once"));
      const slow = { name: "trigger-long-running-operation", arguments: { duration: 0.6, steps: 2 } };
      await Promise.all([hasRoots, client.callTool(slow, { onprogress: () => {} })]);
      await client.callTool(echo("after"));
    }),
  },
  "a server with ids, after --learn": {
    target: TICKETS,
    async record(args, env) {
      await typescript(async (client) => {
        const { content } = await client.callTool({ name: "create", arguments: { title: "Tap" } });
        await client.callTool({ name: "get", arguments: { ticket: JSON.parse(content[0].text).id } });
      })(args, env);
      const capture = args[args.indexOf("--log") + 1];
      assert.equal((await run(binary, ["replay", capture, "--learn", ...TICKETS], { env })).status, 0);
    },
  },
  "plain serve": { target: [], record: typescript(useAssistant) },
  "plain serve over HTTP": {
    target: [],
    async record(args, env, t) {
      const { url, stop } = await listen(t, args, env);
      await typescript(useAssistant, new URL(url))(args, env);
      await stop();
    },
  },
};

/** The fixture of each row that has one, without repeats. */
async function excerpts(t, capture, env) {
  const viewer = spawn(binary, ["view", capture, "--no-open"], { env, stdio: ["ignore", "pipe", 2] });
  t.after(() => viewer.kill());
  const [url] = await once(createInterface(viewer.stdout), "line");
  let page;
  do page = await (await fetch(`${url}api/rows?capture=capture.jsonl&limit=1000`)).json();
  while (page.loading);
  const fixtures = new Set();
  for (const { number, kind } of page.rows) {
    const options = { method: "POST", body: `[${number}]` };
    const response = await fetch(`${url}api/fixture?capture=capture.jsonl`, options);
    assert.equal(response.ok, ["request", "notification", "reply", "malformed"].includes(kind), `row ${number}`);
    if (response.ok) fixtures.add(await response.text());
  }
  return fixtures;
}

for (const [name, { target, record }] of Object.entries(recordings)) {
  test(`every row of ${name} replays alone`, async (t) => {
    const { dir, env } = scratch(t);
    const [capture, fixture] = [join(dir, "capture.jsonl"), join(dir, "fixture.jsonl")];
    await record([target.length > 0 ? "tap" : "serve", "--log", capture, ...target], env, t);
    const fixtures = await excerpts(t, capture, env);
    assert.ok(fixtures.size >= 3, "the excerpts hardly differ");
    for (const text of [readFileSync(capture, "utf8"), ...fixtures]) {
      writeFileSync(fixture, text);
      const { status, stdout, stderr } = await run(binary, ["replay", fixture, ...target], { env });
      assert.equal(status, 0, stdout + stderr + text.replace(/(?<=^.{200}).*/gm, ""));
    }
  });
}
