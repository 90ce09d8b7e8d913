// The official clients use the server over each transport, in each era that they speak. Each
// conversation is then linted: neither side may draw an error.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";

import * as v2 from "@modelcontextprotocol/client";
import { StdioClientTransport as StdioV2 } from "@modelcontextprotocol/client/stdio";
import { Client as ClientV1 } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StdioClientTransport as StdioV1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

import { binary, findings, here, listen, npmBin, python, run, scratch } from "./support.mjs";

/** Gives `use` a server to reach as `{ url }` or to start as `{ command, args, env }`. */
function withServer(name, transport, use) {
  test(`${name} over ${transport}`, async (t) => {
    const { dir, env } = scratch(t);
    const capture = join(dir, "capture.jsonl");
    Object.assign(env, { MCP_LOUPE_LOG: capture, MCP_LOUPE_TESTKIT: "1" });
    if (transport === "stdio") {
      await use({ command: binary, args: ["serve"], env, stderr: "ignore" });
    } else {
      const { url, stop } = await listen(t, ["serve"], env);
      await use({ url: transport === "sse" ? url.replace(/mcp$/, "sse") : url, env });
      await stop();
    }
    const errors = (await findings(capture)).filter(({ severity }) => severity === "error");
    assert.deepEqual(errors, []);
  });
}

const info = { name: "interop", version: "1.0.0" };
const capabilities = { elicitation: {} };
const fillIn = () => ({ action: "accept", content: { score: 0.25 } });

async function exercise(client, revision) {
  const text = async (name, args = {}) => (await client.callTool({ name, arguments: args })).content[0].text;
  assert.ok((await client.listTools()).tools.some(({ name }) => name === "add_note"));
  assert.equal(JSON.parse(await text("inspect_request")).revision, revision);
  assert.equal(await text("add_note", { title: "Plan", body: "Ship it" }), "Saved plan.");
  assert.equal((await client.readResource({ uri: "notes:///plan" })).contents[0].text, "Ship it");
  assert.equal((await client.getPrompt({ name: "test_simple_prompt" })).messages.length, 1);
  assert.match(await text("test_elicitation_sep1034_defaults"), /"score":0\.25/);
  await client.close();
}

for (const transport of ["stdio", "http", "sse"]) {
  withServer("TypeScript 1.x", transport, async (server) => {
    const client = new ClientV1(info, { capabilities });
    client.setRequestHandler(ElicitRequestSchema, fillIn);
    const Remote = transport === "sse" ? SSEClientTransport : StreamableHTTPClientTransport;
    await client.connect(server.url ? new Remote(new URL(server.url)) : new StdioV1(server));
    await exercise(client, "2025-11-25");
  });
}

const eras = [
  { revision: "2025-11-25", mode: "legacy", inspector: "legacy" },
  { revision: "2026-07-28", mode: "auto", inspector: "modern" },
];

for (const transport of ["stdio", "http"]) {
  for (const { revision, mode, inspector } of eras) {
    withServer(`TypeScript 2.x on ${revision}`, transport, async (server) => {
      const client = new v2.Client(info, { capabilities, versionNegotiation: { mode } });
      client.setRequestHandler("elicitation/create", fillIn);
      await client.connect(server.url ? new v2.StreamableHTTPClientTransport(new URL(server.url)) : new StdioV2(server));
      await exercise(client, revision);
    });

    withServer(`Python on ${revision}`, transport, async ({ url, command, env }) => {
      const client = await run(python, [join(here, "python_client.py"), mode, url ?? command], { env });
      assert.equal(client.status, 0, client.stderr);
      assert.equal(client.stdout.trim(), revision);
    });

    withServer(`the Inspector on ${revision}`, transport, async ({ url, command, args, env }) => {
      const variables = Object.entries(env).flatMap(([name, value]) => ["-e", `${name}=${value}`]);
      const target = url ? [url] : [command, ...args, ...variables];
      const call = ["--protocol-era", inspector, "--method", "tools/call", "--tool-name", "inspect_request"];
      const client = await run(npmBin("mcp-inspector"), ["--cli", ...target, ...call], { env });
      assert.equal(client.status, 0, client.stderr);
      assert.equal(JSON.parse(client.stdout).structuredContent.revision, revision);
    });
  }
}
