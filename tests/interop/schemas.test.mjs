// What the server sends in each revision, against that revision's official schema in
// MCP_LOUPE_SPEC_DIR. Members that the schema does not define count as faults too.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";

import Ajv from "ajv";
import Ajv2020 from "ajv/dist/2020.js";
import addFormats from "ajv-formats";

import { binary, scratch } from "./support.mjs";

const folder = process.env.MCP_LOUPE_SPEC_DIR;
const revisions = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"];
const capabilities = { elicitation: { form: {}, url: {} }, sampling: {}, roots: {} };
const clientInfo = { name: "schemas", version: "1" };
const answers = {
  "elicitation/create": { action: "decline" },
  "sampling/createMessage": { role: "assistant", content: { type: "text", text: "Hi" }, model: "m" },
  "roots/list": { roots: [] },
};

/** A function that checks a value against one of the revision's definitions. */
function validator(revision) {
  const text = readFileSync(join(folder, `${revision}.schema.json`), "utf8");
  const schema = JSON.parse(text);
  const where = schema.$defs ? "$defs" : "definitions";
  const definitions = schema[where];
  for (const [name, definition] of Object.entries(definitions)) {
    // These say `integer` where the normative schema.ts says `number`.
    if (/^(NumberSchema|JSONValue)$/.test(name)) {
      definitions[name] = JSON.parse(JSON.stringify(definition).replaceAll('"type":"integer"', '"type":"number"'));
    } else if (definition.properties && !/Schema$|Request$|Notification$|^JSONRPC/.test(name)) {
      definition.additionalProperties ??= false;
    }
  }
  const ajv = addFormats(new (schema.$defs ? Ajv2020 : Ajv)({ strict: false })).addSchema(schema, "mcp");
  return (name, value) => {
    const valid = ajv.validate(`mcp#/${where}/${name}`, value);
    assert.ok(valid, `not a ${name}: ${ajv.errorsText()} in ${JSON.stringify(value)}`);
  };
}

for (const revision of revisions) {
  test(`messages of ${revision} fit its schema`, { skip: !folder && "no MCP_LOUPE_SPEC_DIR" }, async (t) => {
    const validate = validator(revision);
    const stateless = revision === "2026-07-28";
    const server = spawn(binary, ["serve", "--testkit", "--quiet"], { env: scratch(t).env });
    t.after(() => server.kill());
    const lines = createInterface({ input: server.stdout })[Symbol.asyncIterator]();
    const send = (message) => server.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
    let id = 0;

    async function request(method, params, definition) {
      const _meta = { progressToken: ++id };
      if (stateless) {
        const declared = { protocolVersion: revision, clientCapabilities: capabilities, clientInfo, logLevel: "debug" };
        Object.entries(declared).forEach(([key, value]) => (_meta[`io.modelcontextprotocol/${key}`] = value));
      }
      send({ id, method, params: { ...params, _meta } });
      for (;;) {
        const message = JSON.parse((await lines.next()).value);
        validate("JSONRPCMessage", message);
        if (message.method) {
          validate("id" in message ? "ServerRequest" : "ServerNotification", message);
          if ("id" in message) send({ id: message.id, result: answers[message.method] });
          continue;
        }
        const paused = message.result?.resultType === "input_required";
        if (message.result) validate(paused ? "InputRequiredResult" : definition, message.result);
        return message.result;
      }
    }

    if (stateless) {
      await request("server/discover", {}, "DiscoverResult");
    } else {
      await request("initialize", { protocolVersion: revision, capabilities, clientInfo }, "InitializeResult");
      send({ method: "notifications/initialized" });
      await request("ping", {}, "EmptyResult");
      await request("logging/setLevel", { level: "debug" }, "EmptyResult");
      await request("resources/subscribe", { uri: "test://watched-resource" }, "EmptyResult");
    }
    const fill = (names = []) => Object.fromEntries(names.map((name) => [name, name === "date" ? "today" : "test://x"]));
    const { tools } = await request("tools/list", {}, "ListToolsResult");
    for (const { name, inputSchema } of tools.filter(({ name }) => name !== "test_cancellation")) {
      await request("tools/call", { name, arguments: fill(inputSchema.required) }, "CallToolResult");
    }
    for (const { uri } of (await request("resources/list", {}, "ListResourcesResult")).resources) {
      assert.ok(await request("resources/read", { uri }, "ReadResourceResult"), uri);
    }
    for (const { name, arguments: declared } of (await request("prompts/list", {}, "ListPromptsResult")).prompts) {
      await request("prompts/get", { name, arguments: fill(declared.map(({ name }) => name)) }, "GetPromptResult");
    }
    await request("resources/templates/list", {}, "ListResourceTemplatesResult");
    const completion = { ref: { type: "ref/resource", uri: "notes:///{name}" }, argument: { name: "name", value: "" } };
    assert.ok(await request("completion/complete", completion, "CompleteResult"));
    server.stdin.end();
    await once(server, "exit");
  });
}
