// What `check` says of a server that asks for a token, and signing in to one.

import assert from "node:assert/strict";
import { readFileSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { ISSUER, RESOURCE, protectedServer } from "./oauth-server.mjs";
import { binary, findings, here, listen, run, scratch } from "./support.mjs";

async function setUp(t) {
  const [server, { dir, env }] = [await protectedServer(t), scratch(t)];
  env.BROWSER = `'${process.execPath}' '${join(here, "oauth-browser.mjs")}'`;
  const loupe = (...args) => run(binary, args, { env });
  const expect = async (status, ...args) => {
    const ran = await loupe(...args);
    assert.equal(ran.status, status, ran.stdout + ran.stderr);
    return ran.stdout + ran.stderr;
  };
  const check = async (...args) => JSON.parse((await loupe("check", "--format", "json", "--url", server.url, ...args)).stdout);
  const file = () => join(dir, readdirSync(dir, { recursive: true }).find((it) => /sign-ins.*\.json$/.test(it)));
  return { server, dir, env, expect, check, file };
}

const page = () => ({ status: 200, body: "<!doctype html>" });
const faults = {
  "a sound chain": [() => {}],
  "a renamed challenge": [
    (it) => (it.challenge = { "x-amzn-remapped-www-authenticate": "Bearer" }),
    "error missing-challenge",
  ],
  "no challenge": [(it) => (it.challenge = {}), "warning missing-challenge"],
  "a challenge that leads nowhere": [
    (it) => (it.challenge = { "www-authenticate": `Bearer resource_metadata="${it.origin}/gone"` }),
    "error missing-metadata",
  ],
  "another resource": [(it) => (it.resource.resource = `${it.origin}/mc`), "error resource-mismatch"],
  "a parent as the resource": [(it) => (it.resource.resource = it.origin), "warning resource-mismatch"],
  "no authorization server": [(it) => (it.resource.authorization_servers = []), "error invalid-metadata"],
  "only the metadata of 2025-03-26": [(it) => delete it.routes[RESOURCE], "warning missing-metadata"],
  "no metadata of the issuer": [(it) => delete it.routes[ISSUER], "error missing-metadata"],
  "a page before the document": [
    (it) => Object.assign(it.routes, { "/.well-known/openid-configuration": it.routes[ISSUER], [ISSUER]: page }),
    "error missing-metadata",
  ],
  "a page after the document": [(it) => (it.routes["/.well-known/openid-configuration"] = page)],
  "an endpoint that is no web address": [
    (it) => (it.issuer.authorization_endpoint = "file:///nothing"),
    "error unsafe-address",
  ],
  "no CORS": [(it) => (it.cors = {}), "warning sign-in-cors", "warning sign-in-cors"],
  "three faults at once": [
    (it) => Object.assign(it.issuer, { issuer: `${it.origin}/`, code_challenge_methods_supported: ["plain"], registration_endpoint: null }),
    "error issuer-mismatch",
    "error no-pkce",
    "warning no-registration",
  ],
};

for (const [name, [spoil, ...expected]] of Object.entries(faults)) {
  test(`check names ${name}, and registers nothing`, async (t) => {
    const { server, check } = await setUp(t);
    spoil(server);
    const report = await check();
    const found = report.findings.map(({ severity, rule }) => `${severity} ${rule}`);
    assert.deepEqual(found.sort(), [...expected, "warning sign-in-needed"].sort());
    assert.equal(report.server.sign_in[0].link, "challenge");
    assert.equal(server.count("/register") + server.count("/authorize"), 0);
  });
}

test("check says what a refused token shows, and sends it to the endpoint alone", async (t) => {
  const { server, check } = await setUp(t);
  const claims = Buffer.from(JSON.stringify({ exp: 1, aud: "https://other.example" })).toString("base64url");
  const report = await check("-H", `Authorization: Bearer e30.${claims}.c2ln`);
  assert.match(report.findings[0].message, /expired.*another audience.*other\.example/);
  assert.ok(server.count(RESOURCE));
  assert.ok(server.requests.every(({ path, headers }) => path === "/mcp" || !headers.authorization));
});

test("a sign-in is used, widened and forgotten", async (t) => {
  const { server, expect, check, file } = await setUp(t);
  const url = ["--url", server.url];
  assert.ok((await expect(2, "list", ...url)).includes(`mcp-loupe login ${server.url}`));
  assert.ok((await expect(0, "login", server.url)).includes(`${server.origin}/authorize?`));
  assert.equal(statSync(file()).mode & 0o777, 0o600);
  assert.match(await expect(0, "list", ...url), /Writes/);
  assert.equal((await check()).server.name, "s 1");
  assert.match(await expect(2, "run", "write", ...url), /login \S+ --scope write/);
  assert.match(await expect(0, "run", "write", "--login", ...url), /Written/);
  assert.equal([...server.tokens.values()].at(-1), "read write");

  await expect(2, "list", "--url", `${server.origin}/other`);
  assert.ok(server.requests.every(({ path, headers }) => /^\/mcp\/?$/.test(path) || !headers.authorization));
  await expect(0, "login", "--forget", server.url);
  await expect(2, "list", ...url);
});

test("processes that refresh at once keep the sign-in", async (t) => {
  const { server, expect } = await setUp(t);
  await expect(0, "login", server.url);
  server.tokens.clear();
  // The refresh waits until every process has been refused.
  const [{ "/mcp": mcp, "/token": token }, allRefused] = [server.routes, Promise.withResolvers()];
  const before = server.count("/mcp");
  server.routes["/mcp"] = (it) => (server.count("/mcp") - before === 3 && allRefused.resolve(), mcp(it));
  server.routes["/token"] = (it) => allRefused.promise.then(() => token(it));
  await Promise.all([1, 2, 3].map(() => expect(0, "list", "--url", server.url)));
  assert.equal(server.count("/token"), 2);
});

test("a capture has every exchange and no secret, and replay and mock pass over them", async (t) => {
  const { server, dir, expect } = await setUp(t);
  const log = join(dir, "capture.jsonl");
  server.life = 0;
  const output = await expect(0, "run", "write", "-v", "--login", "--log", log, "--url", server.url);
  const shown = await expect(0, "show", log);
  for (const path of [RESOURCE, ISSUER, "/register", "/authorize", "/token"]) assert.ok(shown.includes(path), shown);
  const written = output + readFileSync(log, "utf8");
  assert.match(written, /grant_type=refresh_token/);
  assert.doesNotMatch(written, /masked:(resource|redirect_uri)/);
  const forms = server.secrets.flatMap((secret) => [secret, encodeURIComponent(secret)]);
  assert.deepEqual(forms.filter((secret) => written.includes(secret)), []);
  assert.deepEqual(await findings(log), []);
  await expect(0, "replay", log, "--url", server.url);
  assert.match(await expect(0, "run", "write", "--", binary, "mock", log), /Written/);
});

test("both kinds of tap use and refresh the sign-in", async (t) => {
  const { server, env, expect } = await setUp(t);
  await expect(0, "login", server.url);
  server.tokens.clear();
  assert.match(await expect(0, "list", "--", binary, "tap", "--url", server.url), /Writes/);
  server.tokens.clear();
  const tap = await listen(t, ["tap", "--url", server.url], env);
  assert.match(await expect(0, "list", "--url", tap.url), /Writes/);
});

test("an answer with another state is turned away, and a refusal is shown", async (t) => {
  const { server, expect } = await setUp(t);
  server.routes["/authorize"] = async ({ query }) => {
    const back = query.get("redirect_uri");
    await fetch(`${back}?code=stray&state=other`);
    return { status: 302, headers: { location: `${back}?error=access_denied&state=${query.get("state")}` } };
  };
  assert.match(await expect(2, "login", server.url), /access_denied/);
  assert.equal(server.count("/token"), 0);
});

test("a server that accepts no token gets one sign-in for a request", async (t) => {
  const { server, expect } = await setUp(t);
  server.tokens.get = () => undefined;
  await expect(2, "list", "--login", "--url", server.url);
  assert.equal(server.count("/authorize"), 1);
});

test("a file of a newer release is left alone", async (t) => {
  const { server, expect, file } = await setUp(t);
  await expect(0, "login", server.url);
  writeFileSync(file(), '{"version":2}');
  assert.match(await expect(2, "login", server.url), /upgrade/);
  assert.equal(readFileSync(file(), "utf8"), '{"version":2}');
});
