// oidc-provider on loopback, and a browser whose user signs in and agrees to everything.

import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";

import Provider from "oidc-provider";

const scopes = ["mcp:read-only", "mcp:all"];

/** An HTTP server with no handler yet, which ends with test `t`. */
export async function serveOnLoopback(t) {
  const server = createServer().listen(0, "127.0.0.1");
  t.after(() => server.close().closeAllConnections());
  await once(server, "listening");
  return { server, origin: `http://127.0.0.1:${server.address().port}` };
}

/** It registers clients, and issues JWTs for any resource. `grants` lists the tokens' grant types. */
export async function startProvider(t) {
  const { server, origin: issuer } = await serveOnLoopback(t);
  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
  const grants = [];
  let expired = 0;
  const provider = new Provider(issuer, {
    jwks: { keys: [key] },
    scopes: ["openid", "offline_access", ...scopes],
    findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    issueRefreshToken: (_, client) => client.grantTypeAllowed("refresh_token"),
    features: {
      registration: { enabled: true },
      resourceIndicators: { getResourceServerInfo: () => ({ scope: scopes.join(" "), accessTokenFormat: "jwt" }) },
    },
    formats: {
      customizers: {
        jwt(_context, _token, { payload }) {
          if (expired > 0 && expired--) payload.exp = payload.iat - 2;
        },
      },
    },
  });
  provider.on("grant.success", ({ oidc }) => grants.push(oidc.params.grant_type));
  server.on("request", provider.callback());
  return { issuer, grants, issueExpiredOnce: () => expired++ };
}

/** Fills in the provider's forms, and returns the URL with which it sends the user back. */
export async function browse(start) {
  const cookies = new Map();
  let [url, body] = [new URL(start)];
  while (url.origin === new URL(start).origin) {
    const headers = { cookie: [...cookies.values()].join("; ") };
    const response = await fetch(url, { method: body ? "POST" : "GET", body, headers, redirect: "manual" });
    for (const cookie of response.headers.getSetCookie()) cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
    const [location, page] = [response.headers.get("location"), await response.text()];
    const prompt = page.match(/name="prompt" value="(\w+)"/)?.[1];
    if (!location && !prompt) throw new Error(`${url} answers ${response.status}: ${page}`);
    url = new URL(location ?? url, url);
    body = prompt && new URLSearchParams({ prompt, login: "ann", password: "any" });
  }
  return url;
}
