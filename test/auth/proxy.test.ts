import assert from "node:assert/strict";
import { test } from "node:test";
import { discoverOAuthServerInfo } from "@modelcontextprotocol/client";
import { registerClient } from "../support/oauth.ts";
import { startSite } from "../support/site.ts";

const ORIGIN = "https://apps.example";

for (const prefix of ["/events", "/a/oauth", "/mcp", "/caf%C3%A9"]) {
  for (const strips of [true, false]) {
    test(`under ${prefix}, behind a plain-HTTP proxy that ${strips ? "strips" : "keeps"} it, every URL is public`, async (t) => {
      const publicUrl = ORIGIN + prefix;
      const proxy = (url, init = {}) => {
        const inner = String(url).replace(
          strips && String(url).startsWith(`${publicUrl}/`) ? publicUrl : ORIGIN,
          "http://inner:8787",
        );
        const headers = { ...init.headers, "x-forwarded-host": "other.example", "x-forwarded-proto": "http" };
        return new Request(inner, { ...init, headers });
      };
      const site = await startSite(t, { publicUrl }, proxy);
      const read = async (url) => (await site.send(url)).json();

      const { challenge } = await site.rpc(undefined, "events/list");
      for (const url of [
        challenge.match(/resource_metadata="(.+?)"/)[1],
        `${ORIGIN}/.well-known/oauth-protected-resource${prefix}/mcp`,
        `${ORIGIN}/.well-known/oauth-protected-resource`,
      ]) {
        assert.equal((await read(url)).resource, `${publicUrl}/mcp`, url);
      }
      for (const name of ["oauth-authorization-server", "openid-configuration"]) {
        for (const url of [
          `${ORIGIN}/.well-known/${name}${prefix}`,
          `${publicUrl}/.well-known/${name}`,
          `${ORIGIN}/.well-known/${name}`,
        ]) {
          const addresses = Object.values(await read(url)).filter((value) => /^http/.test(value));
          assert.deepEqual(
            addresses.map((address) => address.startsWith(publicUrl)),
            Array(6).fill(true),
            url,
          );
        }
      }

      const client = await registerClient(site);
      const visitor = site.visitor();
      const signIn = await visitor.open(client.authorizeUrl());
      assert.match(signIn.headers.get("set-cookie"), /^__Host-.*HttpOnly; SameSite=Lax; Secure/);
      const consent = await signIn.submit("/sign-in", { code: site.invite("ada") });
      assert.doesNotMatch(signIn.source + consent.source, /inner|other\.example/);
      const { leftFor } = await consent.submit("/oauth/consent", { decision: "allow" });
      assert.equal(leftFor.searchParams.get("iss"), publicUrl);
      const { access_token } = await client.exchange(leftFor.searchParams.get("code"));
      assert.equal((await site.rpc(access_token, "events/list")).status, 200);
    });
  }
}

test("the official client finds the server when the proxy forwards nothing outside the prefix", async (t) => {
  const site = await startSite(t, { publicUrl: `${ORIGIN}/events` });
  const fetchFn = async (url, init) =>
    String(url).startsWith(`${site.url}/`) ? site.send(url, init) : new Response(null, { status: 404 });
  const { challenge } = await site.rpc(undefined, "events/list");
  const resourceMetadataUrl = new URL(challenge.match(/resource_metadata="(.+?)"/)[1]);
  const found = await discoverOAuthServerInfo(`${site.url}/mcp`, { resourceMetadataUrl, fetchFn });
  assert.equal(found.authorizationServerMetadata.token_endpoint, `${site.url}/oauth/token`);
});
