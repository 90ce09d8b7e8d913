// `check` on servers that others wrote: it finds no fault of theirs, and its log is a contract.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";

import { binary, here, npmBin, python, run, scratch } from "./support.mjs";

const node = (name, ...args) => [process.execPath, npmBin(name), ...args];
const servers = {
  "server-everything": () => node("mcp-server-everything", "stdio"),
  "server-filesystem": (dir) => node("mcp-server-filesystem", dir),
  "server-memory": () => node("mcp-server-memory"),
  "a Python server": () => [python, join(here, "loop_server.py")],
};
// On a busy machine these are true of any server.
const timing = "slow-start,outlives-input";

for (const [name, command] of Object.entries(servers)) {
  test(`check finds no error in ${name}, and its log replays`, async (t) => {
    const { dir, env } = scratch(t);
    const [log, target] = [join(dir, "contract.jsonl"), ["--", ...command(dir)]];
    const options = ["--format", "json", "--allow", timing, "--log", log];
    const checked = await run(binary, ["check", ...options, ...target], { env });
    assert.equal(checked.status, 0, checked.stdout + checked.stderr);

    const { server, findings } = JSON.parse(checked.stdout);
    assert.deepEqual(findings.filter(({ message }) => message.includes("on purpose")), []);
    assert.ok(["2024-11-05", "2025-11-25"].every((it) => server.revisions.includes(it)));
    // Only server-everything has tools that need a client's capabilities.
    const hasMore = server.answers["tools/list"].includes("without capabilities");
    assert.equal(hasMore, name === "server-everything");

    const replayed = await run(binary, ["replay", log, ...target], { env });
    assert.equal(replayed.status, 0, replayed.stdout + replayed.stderr);
  });
}
