// Through `tap`, the official clients get what they would have had without it.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { constants, createBrotliCompress, createGzip } from "node:zlib";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { ToolListChangedNotificationSchema } from "@modelcontextprotocol/sdk/types.js";

import { binary, findings, here, listen, python, run, scratch } from "./support.mjs";

const info = { name: "interop", version: "1.0.0" };
const echo = { name: "echo", arguments: { message: "hi" } };

async function connect(t, transport) {
  const client = new Client(info);
  t.after(() => client.close());
  await client.connect(transport);
  return client;
}

const bridged = (t, url, env) =>
  connect(t, new StdioClientTransport({ command: binary, args: ["tap", "--url", url], env, stderr: "ignore" }));

/** Serves `handle` on a free loopback port, and gives the URL. */
async function serve(t, handle) {
  const server = createServer(handle).listen(0, "127.0.0.1");
  t.after(() => server.close().closeAllConnections());
  await once(server, "listening");
  return `http://127.0.0.1:${server.address().port}/mcp`;
}

/** A proxy to the URL that `target` gives for each request. `relay` passes on the response. */
function proxy(t, target, relay = (from, to) => from.pipe(to.writeHead(from.statusCode, from.headers))) {
  return serve(t, (asked, response) => {
    const passed = request(target(), { method: asked.method, headers: asked.headers }, (from) => relay(from, response));
    asked.pipe(passed.on("error", () => response.destroy()));
  });
}

test("the TypeScript client reports no error after it cancels a call", async (t) => {
  const { url } = await listen(t, ["serve", "--testkit"], scratch(t).env);
  const resumed = Promise.withResolvers();
  const watch = async (address, options) => {
    const response = await fetch(address, options);
    if (new Headers(options.headers).has("last-event-id")) setImmediate(resumed.resolve);
    return response;
  };
  const client = await connect(t, new StreamableHTTPClientTransport(new URL(url), { fetch: watch }));
  const [errors, abort] = [[], new AbortController()];
  client.onerror = (error) => errors.push(error);
  const options = { signal: abort.signal, onprogress: () => abort.abort() };
  await assert.rejects(client.callTool({ name: "test_cancellation", arguments: {} }, undefined, options));
  await resumed.promise;
  await client.ping();
  assert.deepEqual(errors, []);
});

for (const [coding, compress] of [
  ["gzip", () => createGzip({ flush: constants.Z_SYNC_FLUSH })],
  ["br", () => createBrotliCompress({ flush: constants.BROTLI_OPERATION_FLUSH })],
]) {
  test(`streams that a proxy compresses with ${coding} reach the client so, and are linted`, async (t) => {
    const { dir, env } = scratch(t);
    const server = await listen(t, ["serve", "--testkit"], env);
    const compressing = await proxy(t, () => server.url, (from, to) => {
      delete from.headers["content-length"];
      assert.equal(from.req.getHeader("accept-encoding"), coding);
      from.pipe(compress()).pipe(to.writeHead(from.statusCode, { ...from.headers, "content-encoding": coding }));
    });
    const capture = join(dir, "capture.jsonl");
    const tap = await listen(t, ["tap", "--log", capture, "--url", compressing], env);
    const requestInit = { headers: { "accept-encoding": coding } };
    const client = await connect(t, new StreamableHTTPClientTransport(new URL(tap.url), { requestInit }));
    // This call sends progress and then waits, so the event must pass before the body ends.
    const progressed = Promise.withResolvers();
    const waiting = client.callTool({ name: "test_cancellation" }, undefined, { onprogress: progressed.resolve });
    waiting.catch(() => {});
    await progressed.promise;
    assert.equal((await client.callTool(echo)).content[0].text, "hi");
    await client.close();
    await tap.stop();
    assert.match(readFileSync(capture, "utf8"), /"message":\{"jsonrpc":"2.0","method":"notifications\/progress"/);
    assert.deepEqual((await findings(capture)).filter(({ severity }) => severity === "error"), []);
  });
}

test("the bridge shakes hands again once the server has lost its session", async (t) => {
  const { env } = scratch(t);
  const servers = [await listen(t, ["serve"], env), await listen(t, ["serve"], env)];
  const client = await bridged(t, await proxy(t, () => servers[0].url), env);
  await client.callTool(echo);
  await servers.shift().stop();
  const results = await Promise.all([1, 2, 3].map(() => client.callTool(echo)));
  assert.deepEqual(results.map(({ content }) => content[0].text), ["hi", "hi", "hi"]);
});

test("so it does for the Python client", async (t) => {
  const { env } = scratch(t);
  const servers = [await listen(t, ["serve"], env), await listen(t, ["serve"], env)];
  // The handshake and the session's stream go to the first server, and all else to the second.
  let requests = 0;
  const url = await proxy(t, () => servers[++requests <= 3 ? 0 : 1].url);
  const ran = await run(python, [join(here, "python_echo.py"), binary, "tap", "--url", url], { env });
  assert.equal(ran.stdout, "hi\nhi\n", ran.stderr);
});

test("a dropped connection fails its own request alone", async (t) => {
  const { env } = scratch(t);
  const { url } = await listen(t, ["serve", "--fault", "tools/call,nth=1:disconnect"], env);
  const client = await bridged(t, url, env);
  await assert.rejects(client.callTool(echo), /connection/);
  assert.equal((await client.callTool(echo)).content[0].text, "hi");
});

test("parallel calls and the stream of a server without sessions pass the bridge", async (t) => {
  const [allArrived, listening] = [Promise.withResolvers(), Promise.withResolvers()];
  let arrived = 0;
  const url = await serve(t, async (asked, response) => {
    const server = new McpServer(info);
    server.registerTool("meet", {}, async () => {
      if (++arrived === 40) allArrived.resolve();
      await allArrived.promise;
      return { content: [] };
    });
    const transport = new StreamableHTTPServerTransport({ enableJsonResponse: true });
    await server.connect(transport);
    if (asked.method === "GET") listening.resolve(server);
    await transport.handleRequest(asked, response);
  });
  const client = await bridged(t, url, scratch(t).env);
  const changed = new Promise((resolve) => client.setNotificationHandler(ToolListChangedNotificationSchema, resolve));
  const start = performance.now();
  await Promise.all(Array.from({ length: 40 }, () => client.callTool({ name: "meet" })));
  t.diagnostic(`forty calls met after ${Math.round(performance.now() - start)} ms`);
  (await listening.promise).sendToolListChanged();
  await changed;
});
