// The whole loop, on servers that others wrote: record a real client through `tap`, replay, catch
// a change, update, and serve the recording to real clients of both eras.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

import { binary, findings, here, listen, npmBin, python, run, scratch } from "./support.mjs";

const subjects = [
  {
    name: "server-everything",
    command: [process.execPath, npmBin("mcp-server-everything"), "stdio"],
    mode: "legacy",
    revision: "2025-11-25",
    rounds: 20,
    slow: { name: "trigger-long-running-operation", arguments: { duration: 0.15, steps: 3 } },
    asking: { name: "trigger-elicitation-request", arguments: {} },
  },
  {
    name: "a Python server",
    command: [python, join(here, "loop_server.py")],
    mode: "auto",
    revision: "2026-07-28",
    rounds: 3,
    slow: { name: "bake", arguments: {} },
    asking: { name: "order", arguments: {} },
  },
];

/** Uses a server as a host would, and gives what it saw. */
async function use(subject, mode, transport) {
  const options = { capabilities: { elicitation: {} }, versionNegotiation: { mode } };
  const client = new Client({ name: "interop", version: "1.0.0" }, options);
  const questions = [];
  client.setRequestHandler("elicitation/create", ({ params }) => {
    questions.push(params.message);
    return { action: "accept", content: { name: "Ada" } };
  });
  await client.connect(transport);
  const content = async (call, options) => (await client.callTool(call, options)).content;
  const seen = {
    name: client.getServerVersion().name,
    instructions: client.getInstructions(),
    tools: (await client.listTools()).tools.map(({ name }) => name),
    concurrent: await Promise.all([
      content(subject.slow, { onprogress: () => {} }),
      content({ name: "echo", arguments: { message: "one" } }),
      content({ name: "echo", arguments: { message: "two" } }),
    ]),
    answered: await content(subject.asking),
    questions,
  };
  await client.close();
  return seen;
}

for (const subject of subjects) {
  test(`${subject.name} is recorded, replayed, updated and mocked`, async (t) => {
    const { dir, env } = scratch(t);
    const capture = join(dir, "capture.jsonl");
    const through = (args) => new StdioClientTransport({ command: binary, args, env, stderr: "ignore" });
    const replay = (...flags) => run(binary, ["replay", capture, ...flags, "--", ...subject.command], { env });

    const real = await use(subject, subject.mode, through(["tap", "--log", capture, "--", ...subject.command]));
    const recorded = readFileSync(capture, "utf8");
    assert.match(JSON.stringify(real.answered), /Ada/);
    assert.equal(real.questions.length, 1);
    assert.ok(recorded.includes(`rotocolVersion":"${subject.revision}"`));

    await t.test(`it replays ${subject.rounds} times`, async () => {
      for (let round = 0; round < subject.rounds; round++) {
        const { status, stdout, stderr } = await replay();
        assert.equal(status, 0, stdout + stderr);
      }
    });

    await t.test("a changed reply is caught, and updated", async () => {
      writeFileSync(capture, recorded.replace("Echo: one", "Echo: uno"));
      const { status, stdout } = await replay();
      assert.equal(status, 1);
      assert.match(stdout, /at \/result\/content\/0\/text\s+expected: "Echo: uno"\s+actual: "Echo: one"/);
      assert.equal((await replay("--update")).status, 0);
      assert.equal(readFileSync(capture, "utf8"), recorded);
    });

    for (const mode of ["legacy", "auto"]) {
      for (const transport of ["stdio", "http"]) {
        await t.test(`its mock serves a client in ${mode} mode over ${transport}`, async (t) => {
          const log = join(dir, `${mode}-${transport}.jsonl`);
          const args = ["mock", capture, "--log", log];
          const server = transport === "http" && (await listen(t, args, env));
          const link = server ? new StreamableHTTPClientTransport(new URL(server.url)) : through(args);
          assert.deepEqual(await use(subject, mode, link), real);
          if (server) await server.stop();

          assert.equal(readFileSync(log, "utf8").match(/"notifications\/progress"/g).length, 3);
          const faults = (await findings(log)).filter(({ severity }) => severity === "error");
          assert.deepEqual(faults, []);
        });
      }
    }
  });
}
