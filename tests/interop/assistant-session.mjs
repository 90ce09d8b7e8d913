// A server on scratch data, for the tests of the assistant's tools.

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

import { binary } from "./support.mjs";

const _meta = {
  "io.modelcontextprotocol/protocolVersion": "2026-07-28",
  "io.modelcontextprotocol/clientCapabilities": {},
};

/** Starts `serve`, and returns a function that calls one of its tools. */
export function serve(t, env, args) {
  const options = { env, stdio: ["pipe", "pipe", "ignore"] };
  const server = spawn(binary, ["serve", ...args], options);
  t.after(() => server.kill());
  const replies = createInterface({ input: server.stdout })[Symbol.asyncIterator]();
  let id = 0;
  return async (name, args = {}) => {
    const params = { name, arguments: args, _meta };
    server.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id: ++id, method: "tools/call", params })}\n`);
    return JSON.parse((await replies.next()).value).result;
  };
}
