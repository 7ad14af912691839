// The whole story against the built file: the official client, a real browser and a delivered webhook.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { join } from "node:path";
import { test } from "node:test";
import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";
import { EventsClientExtension } from "@modelcontextprotocol/client/ext/events";
import { H3, toNodeHandler } from "h3/node";
import sampleConfig from "../../config.example.json" with { type: "json" };
import { openSampleTicket, writeSample } from "../../src/cli/sample/desk.ts";
import { inviteIn, keyIn } from "../cli/store.ts";
import { openPage, withoutBrowser } from "../support/browser.ts";
import { mcpClient } from "../support/client.ts";
import { tempFolder } from "../support/folder.ts";
import { listen, publishChatGptLike, serveDocuments, startOpenIdProvider } from "../support/identity.ts";
import { freePort } from "../support/programs.ts";
import { startReceiver } from "../support/receiver.ts";
import { startServer, writeConfig } from "../support/server.ts";

/** The assistant's own site, where the browser comes back and webhooks arrive. */
async function startAssistant(t) {
  const assistant = { origin: "", posts: [], receive: undefined };
  const app = new H3()
    .get("/callback", () => "Connected")
    .post("/hook", async ({ req }) => {
      assistant.posts.push(await req.clone().json());
      return assistant.receive(req);
    });
  assistant.origin = await listen(t, createServer(toNodeHandler(app)));
  return assistant;
}

function memoryOAuthProvider(redirectUrl, extras) {
  const saved = {};
  return {
    saved,
    redirectUrl,
    clientMetadata: {
      client_name: "Desk helper",
      redirect_uris: [redirectUrl],
      token_endpoint_auth_method: "none",
    },
    state: () => "the state",
    clientInformation: () => saved.client,
    saveClientInformation: (client) => Object.assign(saved, { client }),
    tokens: () => saved.tokens,
    saveTokens: (tokens) => Object.assign(saved, { tokens }),
    invalidateCredentials: () => Object.assign(saved, { tokens: undefined }),
    codeVerifier: () => saved.verifier,
    saveCodeVerifier: (verifier) => Object.assign(saved, { verifier }),
    discoveryState: () => saved.discovery,
    saveDiscoveryState: (discovery) => Object.assign(saved, { discovery }),
    redirectToAuthorization: (url) => Object.assign(saved, { url }),
    ...extras,
  };
}

async function serveDesk(t, settings, options = {}) {
  const folder = tempFolder();
  writeSample(folder);
  writeConfig(folder, { ...sampleConfig, ...settings });
  return { folder, server: await startServer(t, folder, options) };
}

async function signInWithCode(page, folder) {
  await page.getByLabel("Sign-in code").fill(inviteIn(folder, "1"));
  await page.keyboard.press("Enter");
}

async function liveTheStory(t, { folder, server, assistant, witness, name, signIn, extras = {} }) {
  const authProvider = memoryOAuthProvider(`${assistant.origin}/callback`, extras);
  const transport = () => new StreamableHTTPClientTransport(new URL(server.endpoint), { authProvider });
  const newClient = (extensions = []) =>
    new Client({ name: "official", version: "1" }, { versionNegotiation: { mode: "auto" }, extensions });
  const first = transport();
  await assert.rejects(newClient().connect(first), UnauthorizedError);

  const page = await openPage(t);
  await page.goto(authProvider.saved.url.href);
  await signIn(page, folder);
  await page.getByRole("heading", { name: `Connect ${name} to Acme Desk?` }).waitFor();
  assert.ok(await page.getByRole("checkbox", { name: /ticket.*be told when/ }).isChecked());
  await page.getByRole("button", { name: "Allow" }).press("Enter");
  await page.waitForURL(`${assistant.origin}/callback?*`);
  await first.finishAuth(new URL(page.url()).searchParams);

  const events = new EventsClientExtension({ webhook: { url: `${assistant.origin}/hook` } });
  assistant.receive = events.createWebhookHandler();
  const client = newClient([events]);
  await client.connect(transport());
  t.after(() => client.close());
  const arrivals = (await events.subscribe({ name: "ticket.created", delivery: "webhook" }))[
    Symbol.asyncIterator
  ]();
  const ticketId = String(openSampleTicket(folder, "Before the refresh"));
  assert.equal((await arrivals.next()).value.data.title, "Before the refresh");

  const { tokens } = authProvider.saved;
  authProvider.saved.tokens = { ...tokens, access_token: "stale" };
  const read = await client.callTool({ name: "get_ticket", arguments: { ticketId } });
  assert.equal(read.structuredContent.rows[0].title, "Before the refresh");
  assert.notEqual(authProvider.saved.tokens.refresh_token, tokens.refresh_token);
  openSampleTicket(folder, "After the refresh");
  assert.equal((await arrivals.next()).value.data.title, "After the refresh");

  await page.goto(`${server.url}/connections`);
  assert.match(await page.locator("main").innerText(), new RegExp(`${name}.*Get ticket.*Sent to 127`, "s"));
  await page.getByRole("link", { name: "End connection" }).click();
  await page.getByRole("button", { name: "End connection" }).click();
  await page.getByText("was disconnected").waitFor();
  await assert.rejects(arrivals.next(), { kind: "forbidden" });
  await assert.rejects(client.listTools(), UnauthorizedError);

  // Another subscriber shows that the next event did go out.
  await mcpClient(server.endpoint, keyIn(folder, { subject: "1" })).subscribe(
    "ticket.created",
    witness.delivery(),
  );
  openSampleTicket(folder, "After the end");
  await witness.waitForEvents(1);
  assert.doesNotMatch(JSON.stringify(assistant.posts), /After the end/);
  for (const line of server.log().trim().split("\n")) assert.match(line, /^\{"level":/);
}

async function cast(t, ...moreOrigins) {
  const [assistant, witness] = [await startAssistant(t), await startReceiver(t)];
  return {
    assistant,
    witness,
    webhooks: { trustedOrigins: [assistant.origin, witness.origin, ...moreOrigins] },
  };
}

test("a client that registers itself, and a one-time code", { skip: withoutBrowser }, async (t) => {
  const { webhooks, ...others } = await cast(t);
  await liveTheStory(t, {
    ...others,
    ...(await serveDesk(t, { webhooks })),
    name: "Desk helper",
    signIn: signInWithCode,
  });
});

test("a client with a metadata document shaped like ChatGPT's", { skip: withoutBrowser }, async (t) => {
  const pem = join(tempFolder(), "loopback.pem");
  const request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=loopback -addext subjectAltName=IP:127.0.0.1";
  execFileSync("openssl", [...request.split(" "), "-keyout", `${pem}.key`, "-out", pem], { stdio: "ignore" });
  const tls = { cert: readFileSync(pem), key: readFileSync(`${pem}.key`) };
  const publisher = await serveDocuments(t, (handler) => createTlsServer(tls, handler));

  const { webhooks, ...others } = await cast(t, publisher.origin);
  const redirect_uris = [`${others.assistant.origin}/callback`];
  const { client_id, assertion } = await publishChatGptLike(publisher, { redirect_uris });
  const extras = {
    clientMetadataUrl: client_id,
    async addClientAuthentication(_headers, params, url) {
      for (const field of Object.entries({ client_id, ...(await assertion(String(url))) }))
        params.set(...field);
    },
  };
  const desk = await serveDesk(t, { webhooks }, { env: { NODE_EXTRA_CA_CERTS: pem } });
  await liveTheStory(t, { ...others, ...desk, name: "ChatGPT", signIn: signInWithCode, extras });
  assert.ok(publisher.requests.includes("/oauth/jwks.json"));
});

test("sign-in through an OpenID provider, mapped by SQL", { skip: withoutBrowser }, async (t) => {
  const { webhooks, ...others } = await cast(t);
  // The provider must know our port, and we its address.
  const port = await freePort();
  const provider = await startOpenIdProvider(t, `http://127.0.0.1:${port}/sign-in/callback`, {
    a7: { preferred_username: "Ada" },
  });
  const mapping = {
    claim: "preferred_username",
    subjectQuery: "SELECT id AS subject FROM users WHERE name = :claim",
  };
  const auth = { openid: { ...provider, ...mapping, label: "Acme ID" } };
  const { folder, server } = await serveDesk(t, { webhooks, auth }, { port });

  async function signIn(page) {
    await page.getByRole("button", { name: "Sign in with Acme ID" }).click();
    await page.getByLabel("User").fill("a7");
    await page.keyboard.press("Enter");
  }
  await liveTheStory(t, { ...others, folder, server, name: "Desk helper", signIn });
});
