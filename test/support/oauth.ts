import assert from "node:assert/strict";
import { hash, randomUUID } from "node:crypto";

export const REDIRECT_URI = "https://assistant.example/callback";

/** An OAuth client made by hand, so that a test can get any one step wrong. `site` has `url` and `send`. */
export function createOAuthClient(site, credentials, redirectUri = REDIRECT_URI) {
  const verifier = randomUUID() + randomUUID();
  const resource = `${site.url}/mcp`;
  const defined = (fields) =>
    new URLSearchParams(Object.entries(fields).filter(([, value]) => value !== undefined));

  async function post(path, fields, headers = {}) {
    const body = defined({ ...credentials, ...fields });
    const response = await site.send(site.url + path, { method: "POST", body, headers });
    const text = await response.text();
    return { status: response.status, ...(text && JSON.parse(text)) };
  }

  const authorizeUrl = (changes = {}) =>
    `${site.url}/oauth/authorize?${defined({
      client_id: credentials.client_id,
      redirect_uri: redirectUri,
      response_type: "code",
      scope: "mcp offline_access",
      state: "the state",
      resource,
      code_challenge: hash("sha256", verifier, "base64url"),
      code_challenge_method: "S256",
      ...changes,
    })}`;

  /** Takes a signed-in visitor through consent. */
  async function obtainCode(visitor, { request = {}, choice = {} } = {}) {
    const consent = await visitor.open(authorizeUrl(request));
    const { leftFor, text } = await consent.submit("/oauth/consent", { decision: "allow", ...choice });
    assert.ok(leftFor?.searchParams.has("code"), leftFor?.href ?? text);
    return leftFor.searchParams.get("code");
  }

  const exchange = (code, changes = {}, headers = {}) =>
    post(
      "/oauth/token",
      {
        grant_type: "authorization_code",
        code,
        code_verifier: verifier,
        redirect_uri: redirectUri,
        resource,
        ...changes,
      },
      headers,
    );

  return {
    id: credentials.client_id,
    secret: credentials.client_secret,
    authorizeUrl,
    obtainCode,
    exchange,
    async connect(visitor, options = {}) {
      const tokens = await exchange(await obtainCode(visitor, options));
      assert.equal(tokens.status, 200, tokens.error_description);
      return tokens;
    },
    refresh: (refresh_token, changes = {}) =>
      post("/oauth/token", { grant_type: "refresh_token", refresh_token, resource, ...changes }),
    revoke: (token) => post("/oauth/revoke", { token }),
  };
}

export async function register(site, changes = {}) {
  const metadata = {
    client_name: "Helper",
    redirect_uris: [REDIRECT_URI],
    token_endpoint_auth_method: "none",
  };
  const response = await site.send(`${site.url}/oauth/register`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: typeof changes === "string" ? changes : JSON.stringify({ ...metadata, ...changes }),
  });
  return { status: response.status, ...(await response.json()) };
}

export async function registerClient(site, changes = {}) {
  const { status, client_id, client_secret, redirect_uris, error_description } = await register(
    site,
    changes,
  );
  assert.equal(status, 201, error_description);
  return createOAuthClient(site, { client_id, client_secret }, redirect_uris[0]);
}
