import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { exportJWK, generateKeyPair, SignJWT } from "jose";

/** Listens on loopback until the test ends, and returns the origin. */
export async function listen(t, server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `${"setSecureContext" in server ? "https" : "http"}://127.0.0.1:${server.address().port}`;
}

/** Serves `documents`, a Map of path → JSON. Set `status` to have every request fail with it. */
export async function serveDocuments(t, create = createServer) {
  const site = { origin: "", documents: new Map(), status: 200, requests: [] };
  const server = create((request, response) => {
    const document = site.documents.get(new URL(request.url, site.origin).pathname);
    site.requests.push(request.url);
    response.writeHead(document ? site.status : 404, {
      "content-type": "application/json",
      location: "/moved",
    });
    response.end(JSON.stringify(document));
  });
  site.origin = await listen(t, server);
  return site;
}

export async function createSigner(alg = "ES256") {
  const { publicKey, privateKey } = await generateKeyPair(alg);
  const kid = randomUUID();
  return {
    jwk: { ...(await exportJWK(publicKey)), kid, alg, use: "sig" },
    sign: (claims) => new SignJWT(claims).setProtectedHeader({ alg, kid }).sign(privateKey),
  };
}

/** Publishes a client on `site` with the fields that ChatGPT's metadata document is reported to have. */
export async function publishChatGptLike(site, changes = {}) {
  const signer = await createSigner("RS256");
  const document = {
    client_id: `${site.origin}/oauth/client.json`,
    client_name: "ChatGPT",
    client_uri: site.origin,
    logo_uri: `${site.origin}/logo.png`,
    redirect_uris: ["https://assistant.example/callback"],
    grant_types: ["authorization_code", "refresh_token"],
    response_types: ["code"],
    token_endpoint_auth_method: "private_key_jwt",
    token_endpoint_auth_methods_supported: ["none", "private_key_jwt"],
    token_endpoint_auth_signing_alg: "RS256",
    jwks_uri: `${site.origin}/oauth/jwks.json`,
    ...changes,
  };
  site.documents.set("/oauth/client.json", document).set("/oauth/jwks.json", { keys: [signer.jwk] });
  const { client_id } = document;
  return {
    client_id,
    /** The fields that authenticate one request to the token endpoint. */
    assertion: async (aud) => ({
      client_assertion_type: "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
      client_assertion: await signer.sign({
        iss: client_id,
        sub: client_id,
        aud,
        jti: randomUUID(),
        exp: Math.floor(Date.now() / 1000) + 300,
      }),
    }),
  };
}

/** A real OpenID provider with a one-field sign-in form. `accounts` is user name → claims. `state` gets the
 * `provider`, and while its `status` is set every request fails: with that status, or for "reset" with no answer. */
export async function startOpenIdProvider(t, redirectUri, accounts, state = {}) {
  const { Provider } = await import("oidc-provider/lib/provider.js");
  const server = createServer();
  const issuer = await listen(t, server);
  const settings = { issuer, clientId: "wakeline", clientSecret: "a sample secret" };
  const { privateKey } = await generateKeyPair("RS256", { extractable: true });
  const provider = new Provider(issuer, {
    clients: [
      {
        client_id: settings.clientId,
        client_secret: settings.clientSecret,
        redirect_uris: [redirectUri],
        grant_types: ["authorization_code", "refresh_token"],
      },
    ],
    jwks: { keys: [await exportJWK(privateKey)] },
    claims: { openid: ["sub"], email: ["email", "email_verified"], profile: ["preferred_username"] },
    features: { devInteractions: { enabled: false } },
    interactions: { url: (_, { uid }) => `${issuer}/login/${uid}` },
    ttl: { Interaction: 600, Session: 600, Grant: 600, AccessToken: 600, IdToken: 600, RefreshToken: 600 },
    rotateRefreshToken: true,
    pkce: { required: () => true },
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...accounts[sub] }) }),
  });

  async function login(request, response) {
    if (request.method === "GET") {
      response.setHeader("content-type", "text/html");
      return response.end(
        `<form method="post" action="${issuer}${request.url}"><label>User <input name="user"></label></form>`,
      );
    }
    const accountId = new URLSearchParams(await text(request)).get("user");
    if (!accounts[accountId])
      return provider.interactionFinished(request, response, { error: "access_denied" });
    const grant = new provider.Grant({ accountId, clientId: settings.clientId });
    grant.addOIDCScope("openid email profile offline_access");
    const result = { login: { accountId }, consent: { grantId: await grant.save() } };
    return provider.interactionFinished(request, response, result);
  }

  const protocol = provider.callback();
  state.provider = provider;
  server.on("request", (request, response) => {
    if (state.status === "reset") return request.socket.destroy();
    if (state.status) return response.writeHead(state.status).end();
    return (request.url.startsWith("/login/") ? login : protocol)(request, response);
  });
  return settings;
}
