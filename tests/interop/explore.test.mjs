// `list`, `run` and `shell`: under the official conformance suite, and on real servers.

import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { binary, here, npmBin, python, run, scratch } from "./support.mjs";

const everything = ["--", npmBin("mcp-server-everything")];
const tickets = ["--", python, join(here, "tickets_server.py")];

/** The client scenarios that a revision requires. */
function required(revision) {
  const file = join(here, `node_modules/@modelcontextprotocol/conformance/requirements/${revision}.yaml`);
  const [, section] = readFileSync(file, "utf8").match(/^client:\n((?: .*\n)+)/m);
  return [...section.matchAll(/- (\S+)/g)].map(([, name]) => name);
}

for (const [revision, count] of Object.entries({ "2025-11-25": 18, "2026-07-28": 32 })) {
  test(`the ${count} client scenarios of ${revision} pass without a warning`, async (t) => {
    assert.equal(required(revision).length, count);
    for (const scenario of required(revision)) {
      await t.test(scenario, async (t) => {
        const { dir, env } = scratch(t);
        const command = `${process.execPath} ${join(here, "conformance-client.mjs")}`;
        const args = ["client", "--command", command, "--scenario", scenario, "--spec-version", revision];
        const options = { cwd: dir, env: { ...env, MCP_LOUPE_BIN: binary } };
        const suite = await run(npmBin("conformance"), [...args, "--output-dir", "results"], options);

        const results = readdirSync(join(dir, "results"), { recursive: true }).find((it) => it.endsWith("checks.json"));
        const checks = JSON.parse(readFileSync(join(dir, "results", results)));
        const having = (...statuses) => checks.filter(({ status }) => statuses.includes(status));
        t.diagnostic(`${having("SUCCESS").length} passed; skipped: ${having("SKIPPED").map(({ name }) => name)}`);
        assert.deepEqual(having("FAILURE", "WARNING"), [], suite.stderr);
        assert.notEqual(having("SUCCESS").length, 0);
        assert.equal(suite.status, 0, suite.stderr);
      });
    }
  });
}

/** Runs `shell` on a script. */
function shell(t, script, args) {
  const { dir, env } = scratch(t);
  const log = join(dir, "capture.jsonl");
  const pipeline = ["-c", 'printf "%s\\n" "$SCRIPT" | "$@"', "sh", binary, "shell", "--log", log, ...args];
  return run("sh", pipeline, { env: { ...env, SCRIPT: script.join("\n") } }).then((ran) => ({ ...ran, log, env }));
}

test("server-everything is listed as a capable host sees it", async (t) => {
  const { status, stdout, stderr } = await run(binary, ["list", ...everything], scratch(t));
  assert.equal(status, 0, stderr);
  assert.match(stdout, /^get-sum +a:number b:number +Returns the sum of two numbers +read-only$/m);
  assert.match(stdout, /^trigger-sampling-request /m);
  assert.doesNotMatch(stderr, /unanswered|outlive|"jsonrpc"/);
});

test("the questions and tasks of server-everything are seen through", async (t) => {
  const script = [
    "trigger-elicitation-request",
    "trigger-sampling-request prompt=Capital?",
    "simulate-research-query topic=python ambiguous=yes",
    "get-roots-list",
  ];
  const answers = ["--answer", "name=Ada", "--answer", "interpretation=snake", "--sample", "Paris", "--root", here];
  const { status, stdout, stderr } = await shell(t, script, [...answers, ...everything]);
  assert.equal(status, 0, stdout + stderr);
  for (const expected of [/Name: Ada/, /"text": "Paris"/, /Research Report: python \(snake\)/, /file:\S+interop/]) {
    assert.match(stdout, expected);
  }
});

for (const revision of ["2025-11-25", "2026-07-28"]) {
  test(`a Python server's ticket is made, read and closed in ${revision}, and that replays`, async (t) => {
    const script = ["create_ticket title=007", "get_ticket id=$.id", "close_ticket id=$.id"];
    const args = ["--revision", revision, "--answer", "confirm=y", ...tickets];
    const { status, stdout, stderr, log, env } = await shell(t, script, args);
    assert.equal(status, 0, stderr);
    assert.match(stdout, /\nClosed 007\.\n$/);

    for (const options of [["--learn"], []]) {
      const replayed = await run(binary, ["replay", ...options, log, ...tickets], { env });
      assert.equal(replayed.status, 0, replayed.stdout + replayed.stderr);
    }
  });
}
