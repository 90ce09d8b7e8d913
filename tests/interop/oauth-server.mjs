// A protected MCP server and its authorization server, in one process on loopback.

import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

export const RESOURCE = "/.well-known/oauth-protected-resource/mcp";
export const ISSUER = "/.well-known/oauth-authorization-server";

const json = (body, status = 200, headers = {}) => ({ status, body, headers });
const results = {
  initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo: { name: "s", version: "1" } },
  ping: {},
  "tools/list": { tools: [{ name: "write", description: "Writes.", inputSchema: { type: "object", properties: {} } }] },
  "tools/call": { content: [{ type: "text", text: "Written." }] },
};

function parse(body) {
  try {
    return JSON.parse(body);
  } catch {
    return {};
  }
}

/** Starts the server. A test may change any member of what this returns. */
export async function protectedServer(t) {
  const http = createServer(async (request, response) => {
    const [url, body] = [new URL(request.url, origin), await text(request)];
    server.requests.push({ path: url.pathname, headers: request.headers, body });
    const route = server.routes[url.pathname] ?? (() => json({}, 404));
    const answer = await route({ query: url.searchParams, body, request });
    const cors = url.pathname === "/mcp" ? {} : server.cors;
    response.writeHead(answer.status, { "content-type": "application/json", ...cors, ...answer.headers });
    response.end(typeof answer.body === "object" ? JSON.stringify(answer.body) : answer.body);
  });
  await once(http.listen(0, "127.0.0.1"), "listening");
  t.after(() => http.close().closeAllConnections());
  const origin = `http://127.0.0.1:${http.address().port}`;
  const grants = new Map();
  const secret = () => server.secrets[server.secrets.push(randomBytes(9).toString("base64")) - 1];
  const issue = (store, value, key = secret()) => (store.set(key, value), key);

  const server = {
    origin,
    url: `${origin}/mcp`,
    requests: [],
    secrets: [],
    /** The scope of each access token that is valid. */
    tokens: new Map(),
    life: 3600,
    cors: { "access-control-allow-origin": "*" },
    challenge: { "www-authenticate": `Bearer resource_metadata="${origin}${RESOURCE}", scope="read"` },
    resource: { resource: `${origin}/mcp`, authorization_servers: [origin] },
    issuer: {
      issuer: origin,
      authorization_endpoint: `${origin}/authorize`,
      token_endpoint: `${origin}/token`,
      registration_endpoint: `${origin}/register`,
      code_challenge_methods_supported: ["S256"],
    },
    count: (path) => server.requests.filter((request) => request.path === path).length,
    routes: {
      [RESOURCE]: () => json(server.resource),
      [ISSUER]: () => json(server.issuer),
      "/register": () => json({ client_id: "client", client_secret: secret() }, 201),
      "/authorize": ({ query }) => {
        const code = issue(grants, { scope: query.get("scope"), challenge: query.get("code_challenge") });
        const answer = new URLSearchParams({ code, state: query.get("state") });
        return json("", 302, { location: `${query.get("redirect_uri")}?${answer}` });
      },
      "/token": ({ body }) => {
        const form = new URLSearchParams(body);
        const [key, verifier] = [form.get("code") ?? form.get("refresh_token"), form.get("code_verifier")];
        const grant = grants.get(key);
        if (verifier) server.secrets.push(verifier);
        const proof = verifier ? createHash("sha256").update(verifier).digest("base64url") : undefined;
        // Codes and refresh tokens are good for one use.
        if (!grants.delete(key) || proof !== grant.challenge) return json({ error: "invalid_grant" }, 400);
        const [access_token, refresh_token] = [issue(server.tokens, grant.scope), issue(grants, { scope: grant.scope })];
        return json({ access_token, refresh_token, token_type: "Bearer", expires_in: server.life });
      },
      "/mcp": ({ body, request }) => {
        const scope = server.tokens.get(request.headers.authorization?.replace("Bearer ", ""));
        if (scope === undefined) return json({ error: "invalid_token" }, 401, server.challenge);
        if (request.method !== "POST") return json("", 405);
        const { id, method } = parse(body);
        if (method === "tools/call" && !scope.includes("write")) {
          return json({}, 403, { "www-authenticate": 'Bearer error="insufficient_scope", scope="write"' });
        }
        if (id === undefined) return json("", method ? 202 : 400);
        const outcome = results[method] ? { result: results[method] } : { error: { code: -32601, message: "No" } };
        return json({ jsonrpc: "2.0", id, ...outcome });
      },
    },
  };
  return server;
}
