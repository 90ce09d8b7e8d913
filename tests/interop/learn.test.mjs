// A recording of a real client becomes a test with no edit by hand: it is learned, passes each time,
// fails when the server changes, catches each mutation, and still serves as a mock.

import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

import { binary, findings, here, npmBin, python, run, scratch } from "./support.mjs";

const ROUNDS = 20;

async function useTickets(call) {
  const { id } = JSON.parse(await call("create", { title: "Leaking tap" }));
  await call("create", { title: "Loose tile" });
  await call("get", { ticket: id });
  await call("read", { path: (await call("export")).split(" ").at(-1) });
}

/** Starts an npm server after a line of shell, which gives it data of its own. */
const onFreshData = (script, name) => ["sh", "-c", script, process.execPath, npmBin(name)];

const subjects = [
  {
    name: "a Python server",
    command: [python, join(here, "ticket_server.py")],
    use: useTickets,
    planted: { FIRST_STATUS: "new" },
  },
  {
    name: "a TypeScript server",
    command: [process.execPath, join(here, "ticket-server.mjs")],
    use: useTickets,
    planted: { FIRST_STATUS: "new" },
  },
  {
    name: "server-memory",
    command: onFreshData(
      'export MEMORY_FILE_PATH=$(mktemp); printf %s "$SEED" > $MEMORY_FILE_PATH; exec "$0" "$1"',
      "mcp-server-memory",
    ),
    async use(call) {
      await call("create_entities", { entities: [{ name: "Ada", entityType: "person", observations: ["counts"] }] });
      await call("add_observations", { observations: [{ entityName: "Ada", contents: ["born 1815-12-10"] }] });
      await call("search_nodes", { query: "born" });
      await call("read_graph");
    },
    planted: { SEED: JSON.stringify({ type: "entity", name: "Bob", entityType: "person", observations: [] }) },
  },
  {
    name: "server-filesystem",
    command: onFreshData('d=$(mktemp -d); echo "old$SEED" > $d/old.txt; exec "$0" "$1" $d', "mcp-server-filesystem"),
    async use(call) {
      const folder = (await call("list_allowed_directories")).split("\n").at(-1);
      await call("write_file", { path: `${folder}/new.txt`, content: "new" });
      await call("get_file_info", { path: `${folder}/old.txt` });
      await call("read_text_file", { path: `${folder}/new.txt` });
      await call("list_directory", { path: folder });
    },
    planted: { SEED: "er" },
  },
];

/** Uses a server as a host would, and gives what it saw. */
async function use(subject, args, env) {
  const client = new Client({ name: "interop", version: "1.0.0" });
  await client.connect(new StdioClientTransport({ command: binary, args, env, stderr: "ignore" }));
  const seen = [(await client.listTools()).tools];
  await subject.use(async (name, args = {}) => {
    const result = await client.callTool({ name, arguments: args });
    assert.ok(!result.isError, JSON.stringify(result));
    seen.push(result);
    return result.content[0].text;
  });
  await client.close();
  return seen;
}

const WILDCARD = /\[match:\w+:?=([^\]]*)\]/;

/** Each way to change one value, or one word of a string, that no wildcard of `learned` stands for. */
function* mutations(value, learned) {
  if (typeof value === "string" && /^[[{]/.test(value) && !/^\[[A-Za-z]/.test(value)) {
    for (const inner of mutations(JSON.parse(value), JSON.parse(learned))) yield JSON.stringify(inner);
  } else if (typeof value === "string" && WILDCARD.test(learned)) {
    // The odd parts are the recorded values. A wildcard does not stand for nothing either.
    const parts = learned.split(WILDCARD);
    for (const [at, part] of parts.entries()) {
      const changed = at % 2 ? [""] : [...part.matchAll(/\w+|\W/g)].map((it) => part.slice(0, it.index) + "~" + part.slice(it.index + 1));
      for (const text of changed) yield parts.with(at, text).join("");
    }
  } else if (value !== null && typeof value === "object") {
    const [ours, theirs] = [Object.entries(value), Object.values(learned)];
    const rebuilt = (entries) => (Array.isArray(value) ? entries.map(([, item]) => item) : Object.fromEntries(entries));
    yield rebuilt([...ours, ["extra", 1]]);
    for (const [at, [key, item]] of ours.entries()) {
      yield rebuilt(ours.toSpliced(at, 1));
      for (const changed of mutations(item, theirs[at])) yield rebuilt(ours.with(at, [key, changed]));
    }
  } else {
    yield WILDCARD.test(learned) ? String(value) : ({ string: `${value}x`, number: value + 1 }[typeof value] ?? !value);
  }
}

const serverMessages = (text) =>
  text.trim().split("\n").map((line) => JSON.parse(line)).filter((it) => it.from === "server" && it.message).map((it) => it.message);

for (const subject of subjects) {
  test(`${subject.name} is recorded and learned`, async (t) => {
    const { dir, env: home } = scratch(t);
    const env = { ...home, TMPDIR: dir };
    const capture = join(dir, "capture.jsonl");
    const replay = (flags = [], more = {}) =>
      run(binary, ["replay", capture, ...flags, "--", ...subject.command], { env: { ...env, ...more } });

    const real = await use(subject, ["tap", "--log", capture, "--", ...subject.command], env);
    const [recorded, faults] = [readFileSync(capture, "utf8"), await findings(capture)];
    const learning = await replay(["--learn"]);
    assert.equal(learning.status, 0, learning.stdout + learning.stderr);
    const learned = readFileSync(capture, "utf8");
    assert.deepEqual(await findings(capture), faults);

    await t.test(`it passes ${ROUNDS} times`, async () => {
      for (let round = 0; round < ROUNDS; round++) {
        const { status, stdout, stderr } = await replay();
        assert.equal(status, 0, stdout + stderr);
      }
    });

    await t.test("a planted change fails, and is not learned", async () => {
      for (const flags of [[], ["--learn"], ["--allow-compatible"]]) {
        assert.equal((await replay(flags, subject.planted)).status, 1, flags.join());
      }
      assert.equal(readFileSync(capture, "utf8"), learned);
    });

    await t.test("its mock serves a client the recorded values", async () => {
      assert.deepEqual(await use(subject, ["mock", capture], env), real);
      const { status, stdout } = await run(binary, ["check", "--", binary, "mock", capture], { env });
      assert.equal(status, 0, stdout);
    });

    await t.test("each mutation outside a wildcard is caught", async (t) => {
      const [messages, patterns] = [recorded, learned].map(serverMessages);
      const mutated = messages.flatMap((message, at) => {
        const key = message.result ? "result" : "params";
        return [...mutations(message[key], patterns[at][key])].map((it) => messages.with(at, { ...message, [key]: it }));
      });
      // The stand-in says what the next of these files holds. The first is as it was recorded.
      mkdirSync(join(dir, "said"));
      for (const [number, said] of [messages, ...mutated].entries()) {
        writeFileSync(join(dir, "said", `${number}`), said.map((it) => `${JSON.stringify(it)}\n`).join(""));
      }
      writeFileSync(join(dir, "next"), "0");
      const standIn = ["sh", "-c", "read n < next; echo $((n + 1)) > next; cat said/$n; cat > /dev/null"];
      const copies = Array(mutated.length + 1).fill("capture.jsonl");
      const options = { env, cwd: dir, timeout: 1_800_000 };
      const { stdout } = await run(binary, ["replay", ...copies, "--", ...standIn], options);
      const verdicts = stdout.match(/^(ok|FAILED|ERROR)(?= +capture)/gm);
      const missed = verdicts.flatMap((verdict, number) => (verdict === "FAILED" ? [] : [number]));
      t.diagnostic(`${mutated.length} mutations`);
      assert.deepEqual([verdicts.length, verdicts[0], missed], [copies.length, "ok", [0]]);
    });
  });
}

test("a capture of `check` is a contract for its server", async (t) => {
  const { dir, env } = scratch(t);
  const [contract, { command }] = [join(dir, "contract.jsonl"), subjects[0]];
  await run(binary, ["check", "--log", contract, "--", ...command], { env });
  const [recorded, flags] = [readFileSync(contract, "utf8"), ["--allow-compatible", "--", ...command]];
  for (const [old, now, status, words] of [
    ["", "", 0, /1 passed/],
    ["Makes a ticket.", "Opens a ticket.", 0, /compatible: tool "create": description was reworded/],
    ['"required":[]', '"required":["ticket"]', 1, /breaking: tool "get": input: "ticket" is newly required/],
  ]) {
    writeFileSync(contract, recorded.replaceAll(now, old));
    const ran = await run(binary, ["replay", contract, ...flags], { env });
    assert.equal(ran.status, status, ran.stdout + ran.stderr);
    assert.match(ran.stdout, words);
  }
});
