// `serve --oauth-issuer` with oidc-provider as the authorization server, and then with an issuer of
// the test's own, which makes the tokens and has the faults that a real one does not.

import assert from "node:assert/strict";
import { constants, createHmac, generateKeyPairSync, sign } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";

import { browse, serveOnLoopback, startProvider } from "./authorization-server.mjs";
import { binary, findings, here, listen, run, scratch } from "./support.mjs";

async function serve(t, issuer, ...args) {
  const { dir, env } = scratch(t);
  const capture = join(dir, "capture.jsonl");
  const server = await listen(t, ["serve", "--log", capture, "--oauth-issuer", issuer, ...args], env);
  return { ...server, capture, env };
}

/** What the TypeScript client keeps of a sign-in. */
function account() {
  const redirectUrl = "http://127.0.0.1/callback";
  const kept = {};
  return {
    kept,
    redirectUrl,
    clientMetadata: {
      redirect_uris: [redirectUrl],
      grant_types: ["authorization_code", "refresh_token"],
      token_endpoint_auth_method: "none",
    },
    clientInformation: () => kept.client,
    saveClientInformation: (client) => (kept.client = client),
    tokens: () => kept.tokens,
    saveTokens: (tokens) => (kept.tokens = tokens),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: (verifier) => (kept.verifier = verifier),
    discoveryState: () => kept.discovery,
    saveDiscoveryState: (discovery) => (kept.discovery = discovery),
    redirectToAuthorization: async (url) => (kept.answer = (await browse(url)).searchParams),
  };
}

for (const mode of ["legacy", "auto"]) {
  test(`the TypeScript client signs in, refreshes and asks for more scope, in mode ${mode}`, async (t) => {
    const provider = await startProvider(t);
    const { url, capture, stop } = await serve(t, provider.issuer, "--oauth-scope", "mcp:read-only");
    const authProvider = account();
    const newClient = () => new Client({ name: "interop", version: "1.0.0" }, { versionNegotiation: { mode } });
    const newTransport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });

    const refused = newTransport();
    await assert.rejects(newClient().connect(refused), UnauthorizedError);
    provider.issueExpiredOnce();
    await refused.finishAuth(authProvider.kept.answer);
    const [client, transport] = [newClient(), newTransport()];
    t.after(() => client.close());
    await client.connect(transport);
    assert.deepEqual(provider.grants, ["authorization_code", "refresh_token"]);

    const names = (await client.listTools()).tools.map(({ name }) => name);
    assert.ok(names.includes("list_notes") && !names.includes("add_note"));
    const addNote = () => client.callTool({ name: "add_note", arguments: { title: "Plan", body: "Ship it" } });
    // The client registered for the first scope alone, and oidc-provider holds it to that.
    delete authProvider.kept.client;
    await assert.rejects(addNote(), UnauthorizedError);
    await transport.finishAuth(authProvider.kept.answer);
    assert.equal((await addNote()).content[0].text, "Saved plan.");

    await client.close();
    await stop();
    assert.deepEqual((await findings(capture)).filter(({ severity }) => severity === "error"), []);
    assert.ok(!readFileSync(capture, "utf8").includes(authProvider.kept.tokens.access_token));
  });
}

test("login signs in, and later commands refresh and ask for more scope", async (t) => {
  const provider = await startProvider(t);
  const { url, env } = await serve(t, provider.issuer, "--oauth-scope", "mcp:read-only");
  const BROWSER = `"${process.execPath}" "${join(here, "signing-in-browser.mjs")}"`;
  async function expect(status, pattern, ...args) {
    const ran = await run(binary, args, { env: { ...env, BROWSER }, timeout: 60_000 });
    assert.equal(ran.status, status, ran.stdout + ran.stderr);
    assert.match(ran.stdout + ran.stderr, pattern);
  }

  provider.issueExpiredOnce();
  await expect(0, /Signed in/, "login", url);
  await expect(0, /list_notes/, "list", "tools", "--url", url);
  assert.deepEqual(provider.grants, ["authorization_code", "refresh_token"]);

  const params = JSON.stringify({ name: "add_note", arguments: { title: "Plan", body: "Ship it" } });
  await expect(2, /login .* --scope mcp:all/, "call", "tools/call", params, "--url", url);
  await expect(0, /Saved plan/, "call", "tools/call", params, "--url", url, "--login");
});

const rsa = generateKeyPairSync("rsa", { modulusLength: 2048 });
const curve = (namedCurve = "P-256") => generateKeyPairSync("ec", { namedCurve });
const encode = (json) => Buffer.from(JSON.stringify(json)).toString("base64url");
const publicKey = (kid, pair, more) => ({ ...pair.publicKey.export({ format: "jwk" }), kid, ...more });

function signature(alg, pair, text) {
  if (alg === "none") return Buffer.of();
  if (alg === "HS256") {
    return createHmac("sha256", pair.publicKey.export({ type: "spki", format: "pem" })).update(text).digest();
  }
  const pss = { padding: constants.RSA_PKCS1_PSS_PADDING, saltLength: constants.RSA_PSS_SALTLEN_DIGEST };
  const key = { key: pair.privateKey, dsaEncoding: "ieee-p1363", ...(alg.startsWith("PS") && pss) };
  return sign(alg === "EdDSA" ? null : `sha${alg.slice(2)}`, Buffer.from(text), key);
}

/** A server, and its issuer, which has a path and publishes at the last of the well-known places. */
async function withOwnIssuer(t, changes = {}, ...args) {
  const { server, origin } = await serveOnLoopback(t);
  const iss = `${origin}/tenant`;
  const issuer = { keys: [publicKey("one", rsa)], name: iss, isDown: false, fetches: 0, ...changes };
  server.on("request", (request, response) => {
    if (issuer.isDown) return request.socket.destroy();
    if (request.url === "/keys") issuer.fetches++;
    const document = {
      "/tenant/.well-known/openid-configuration": { issuer: issuer.name, jwks_uri: `${origin}/keys` },
      "/keys": { keys: issuer.keys },
    }[request.url];
    response.writeHead(document ? 200 : 404).end(JSON.stringify(document));
  });
  const { url } = await serve(t, iss, ...args);
  const token = (claims = {}, { alg = "RS256", pair = rsa, ...header } = {}) => {
    const usual = { iss, aud: url, sub: "ann", exp: now() + 3600, scope: "mcp:all" };
    const text = `${encode({ alg, kid: "one", ...header })}.${encode({ ...usual, ...claims })}`;
    return `${text}.${signature(alg, pair, text).toString("base64url")}`;
  };
  return { issuer, url, token, call: (bearer, tool) => callTool(url, bearer, tool) };
}

const now = () => Math.floor(Date.now() / 1000);

async function callTool(url, token, name = "list_notes") {
  const version = "2026-07-28";
  const _meta = { "io.modelcontextprotocol/protocolVersion": version, "io.modelcontextprotocol/clientCapabilities": {} };
  const response = await fetch(url, {
    method: "POST",
    headers: {
      authorization: `Bearer ${token}`,
      accept: "application/json, text/event-stream",
      "content-type": "application/json",
      "mcp-protocol-version": version,
      "mcp-method": "tools/call",
      "mcp-name": name,
    },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name, arguments: {}, _meta } }),
  });
  return { status: response.status, challenge: response.headers.get("www-authenticate"), body: await response.text() };
}

test("each algorithm is accepted, in a set that has keys of other kinds too", async (t) => {
  const pairs = { ES256: curve(), ES384: curve("P-384"), EdDSA: generateKeyPairSync("ed25519") };
  for (const alg of ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"]) pairs[alg] = rsa;
  const keys = Object.entries(pairs).map(([alg, pair]) => publicKey(alg, pair, { alg }));
  const n = Buffer.concat([Buffer.of(0), Buffer.from(publicKey("", rsa).n, "base64url")]).toString("base64url");
  keys.unshift(7, { kty: "new" }, publicKey("long", curve("P-521")), publicKey("signed", rsa, { n }));
  const { token, call } = await withOwnIssuer(t, { keys });
  for (const [alg, pair] of Object.entries(pairs)) {
    for (const kid of [alg, undefined]) assert.equal((await call(token({}, { alg, pair, kid }))).status, 200, alg);
  }
  assert.equal((await call(token({}, { kid: "signed" }))).status, 200);
  assert.equal((await call(token({}, { kid: "PS256" }))).status, 401);
});

test("a token that is not valid gets a 401 that says why", async (t) => {
  const keys = [publicKey("one", rsa), publicKey("secrecy", rsa, { use: "enc" })];
  const { url, token, call } = await withOwnIssuer(t, { keys });
  const [header, , signed] = token().split(".");
  const stranger = curve();
  for (const [cause, refused] of [
    ["expired", token({ exp: now() - 2 })],
    ["not valid yet", token({ nbf: now() + 3000 })],
    ["another audience", token({ aud: "http://127.0.0.1:1/mcp" })],
    ["another audience", token({ aud: [`${url}/more`, new URL(url).origin] })],
    ["another issuer", token({ iss: "http://127.0.0.1:1" })],
    ["not a JWT", token({}, { alg: "none" })],
    ["not a JWT", token({}, { alg: "HS256" })],
    ["not a JWT", "5d1f0c7be2a94f63"],
    ["not signed", token().replace(/[^.]+$/, "")],
    ["not signed", [header, token({ sub: "bo" }).split(".")[1], signed].join(".")],
    ["not signed", token({}, { alg: "ES256", pair: stranger, jwk: publicKey("one", stranger) })],
    ["not signed", token({}, { kid: "secrecy" })],
    ["bound to a key", token({ cnf: { jkt: "a" } })],
    ["malformed", token({ exp: "never" })],
    ...["iss", "sub", "aud", "exp"].map((claim) => ["lacks", token({ [claim]: undefined })]),
  ]) {
    const { status, challenge } = await call(refused);
    assert.equal(status, 401, cause);
    assert.match(challenge, new RegExp(`^Bearer error="invalid_token", .*${cause}.*resource_metadata="http`));
  }
  for (const claims of [{ aud: ["other", url] }, { aud: `${url}/` }, { nbf: now() + 20 }]) {
    assert.equal((await call(token(claims))).status, 200);
  }
});

test("behind a proxy, the public URL is the only audience", async (t) => {
  const aud = "https://mcp.example/team/mcp";
  const { token, call } = await withOwnIssuer(t, {}, "--oauth-resource", aud);
  assert.deepEqual([(await call(token({ aud }))).status, (await call(token())).status], [200, 401]);
});

test("scopes are the grant, and a missing one gets a 403 that names it", async (t) => {
  const { token, call } = await withOwnIssuer(t);
  for (const [claims, reading, writing] of [
    [{ scope: undefined }, 403, 403],
    [{ scope: "openid all mcp:allow" }, 403, 403],
    [{ scope: "openid mcp:read-only" }, 200, 403],
    [{ scope: "mcp:tool:add_note" }, 403, 200],
    [{ scope: "mcp:read-only mcp:tool:add_note" }, 200, 200],
    [{ scope: undefined, scp: ["mcp:read-only", "mcp:all"] }, 200, 200],
  ]) {
    for (const [tool, expected] of [["list_notes", reading], ["add_note", writing]]) {
      const { status, challenge } = await call(token(claims), tool);
      assert.equal(status, expected, `${JSON.stringify(claims)} ${tool}`);
      if (status === 403) assert.match(challenge, /error="insufficient_scope", resource_metadata=.*scope=".*mcp:all"/);
    }
  }
});

test("a new key is fetched at once, and the one that it replaces is dropped", async (t) => {
  const { issuer, token, call } = await withOwnIssuer(t);
  for (let count = 0; count < 3; count++) assert.equal((await call(token())).status, 200);
  assert.equal(issuer.fetches, 1);
  // The second time, the new key has the id of the old one.
  for (const pair of [curve(), curve()]) {
    issuer.keys = [publicKey("two", pair)];
    const calls = Array.from({ length: 20 }, () => call(token({}, { alg: "ES256", kid: "two", pair })));
    assert.ok((await Promise.all(calls)).every(({ status }) => status === 200));
  }
  assert.equal(issuer.fetches, 3);
  assert.equal((await call(token())).status, 401);
});

test("many unknown key ids cause few fetches", async (t) => {
  const { issuer, token, call } = await withOwnIssuer(t);
  const [start, pair] = [now(), curve()];
  for (let round = 0; round < 30; round++) {
    const calls = Array.from({ length: 10 }, (_, n) => call(token({}, { alg: "ES256", kid: `${round}.${n}`, pair })));
    assert.ok((await Promise.all(calls)).every(({ status }) => status === 401));
  }
  assert.ok(issuer.fetches <= 5 + (now() - start) / 10, `${issuer.fetches} fetches`);
  assert.equal((await call(token())).status, 200);
});

test("while the issuer is down, known keys work and others get a 503", async (t) => {
  const { issuer, token, call } = await withOwnIssuer(t, { isDown: true });
  assert.equal((await call(token())).status, 503);
  issuer.isDown = false;
  assert.equal((await call(token())).status, 200);
  issuer.isDown = true;
  assert.equal((await call(token({}, { kid: "two" }))).status, 503);
  assert.equal((await call(token())).status, 200);
});

test("metadata that names another issuer gives no keys", async (t) => {
  const { issuer, token, call } = await withOwnIssuer(t, { name: "http://127.0.0.1:1" });
  assert.deepEqual([(await call(token())).status, issuer.fetches], [503, 0]);
});
