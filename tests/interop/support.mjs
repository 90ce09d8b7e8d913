// What the interop tests share.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

export const here = import.meta.dirname;
export const binary = process.env.MCP_LOUPE_BIN ?? join(here, "../../target/debug/mcp-loupe");
export const python = process.env.PYTHON ?? join(here, ".venv/bin/python");

/** A program that an npm package installed. */
export const npmBin = (name) => join(here, "node_modules/.bin", name);

/** A scratch home for test `t`, and an environment that keeps all of the product's data in it. */
export function scratch(t) {
  const dir = mkdtempSync(join(tmpdir(), "mcp-loupe-"));
  t.after(() => rmSync(dir, { recursive: true, force: true, maxRetries: 5 }));
  const env = {
    PATH: process.env.PATH,
    HOME: dir,
    NOTES_DIR: join(dir, "notes"),
    MCP_LOUPE_LOG_DIR: join(dir, "captures"),
  };
  return { dir, env };
}

/** Runs a program to its end, whatever its status. */
export function run(program, args, options = {}) {
  return new Promise((resolve) => {
    const limits = { timeout: 300_000, maxBuffer: 1 << 28 };
    const child = execFile(program, args, { ...limits, ...options }, (error, stdout, stderr) =>
      resolve({ status: error ? (error.code ?? error.signal) : 0, stdout, stderr }),
    );
    child.stdin.end();
  });
}

/** Starts the binary on a free loopback port. It is stopped with the test, or by `stop`. */
export async function listen(t, args, env) {
  const stdio = ["ignore", "ignore", "pipe"];
  const child = spawn(binary, [...args, "--http", "127.0.0.1:0"], { env, stdio });
  const exited = once(child, "exit");
  const stop = () => (child.kill(), exited);
  t.after(stop);
  const url = await new Promise((resolve, reject) => {
    createInterface({ input: child.stderr }).on("line", (line) => {
      const found = line.match(/https?:\/\/127\.0\.0\.1:\d+\/mcp/);
      if (found) resolve(found[0]);
    });
    exited.then(() => reject(new Error(`${args[0]} exited before it listened`)));
  });
  return { url, stop };
}

/** What the linter finds in a capture. */
export async function findings(capture) {
  const { stdout } = await run(binary, ["check", "--format", "json", capture]);
  return JSON.parse(stdout).findings;
}
