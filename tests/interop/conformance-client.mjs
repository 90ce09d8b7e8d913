// The client that `conformance client` starts. It only picks what to type into `mcp-loupe shell`.

import { spawnSync } from "node:child_process";
import { join } from "node:path";

import { binary, here } from "./support.mjs";

const { MCP_CONFORMANCE_SCENARIO: scenario, MCP_CONFORMANCE_CONTEXT: context = "{}" } = process.env;
const url = process.argv.at(-1);
const isAuth = scenario.startsWith("auth/");
const target = ["--url", url, ...(isAuth ? ["--login"] : [])];
const quoted = (text) => `'${text.replaceAll("'", `'\\''`)}'`;

process.env.BROWSER = [process.execPath, join(here, "oauth-browser.mjs")].map(quoted).join(" ");

function loupe(args, input = "") {
  const stdio = ["pipe", "pipe", "inherit"];
  return spawnSync(binary, [...args, ...target], { input, stdio, encoding: "utf8" });
}

/** A line for everything that `list` shows. */
function everything() {
  const { tools, prompts, resources } = JSON.parse(loupe(["list", "--json"]).stdout);
  return [
    ...tools.map(({ name }) => `tool ${name}`),
    ...prompts.map(({ name }) => `prompt ${name}`),
    ...resources.map(({ uri }) => `resource ${quoted(uri)}`),
  ];
}

const scripts = {
  tools_call: () => ["add_numbers a=5 b=3"],
  "request-metadata": () => ["call tools/list"],
  "json-schema-ref-no-deref": () => ["list", "help lookup_user"],
  "http-custom-headers": () =>
    JSON.parse(context).toolCalls.map((call) => `${call.name} ${quoted(JSON.stringify(call.arguments))}`),
};

const { client_id: id, client_secret: secret } = JSON.parse(context);
const client = {
  "auth/basic-cimd": ["--client-id", "https://conformance-test.local/client-metadata.json"],
  "auth/pre-registration": ["--client-id", id, "--client-secret", secret],
}[scenario];
if (client) spawnSync(binary, ["login", ...client, url], { stdio: "inherit" });

const script = isAuth ? ["list", "test-tool"] : (scripts[scenario] ?? everything)();
const { status, stdout } = loupe(["shell", "--answer", "accept"], script.join("\n"));
console.log(stdout);
// Status 1 may be for a finding: the suite's servers are not all meant to be right.
process.exitCode = status === 0 || status === 1 ? 0 : 1;
