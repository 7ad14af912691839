// What only a real browser shows: double clicks on a slow link, tabs, reloads, keys, small screens and CORS.
import assert from "node:assert/strict";
import { createServer } from "node:http";
import { test } from "node:test";
import { callTool, TOKENS } from "../support/app-api.ts";
import { clickTwice, openPage, slowDown, withoutBrowser } from "../support/browser.ts";
import { listen, startOpenIdProvider } from "../support/identity.ts";
import { registerClient } from "../support/oauth.ts";
import { serveSite, startApiSite, startSite } from "../support/site.ts";
import { connectionsShown } from "./shown.ts";

const inBrowser = (name, run) => test(name, { skip: withoutBrowser }, run);
const button = (page, name) => page.getByRole("button", { name });
const heading = (page, name) => page.getByRole("heading", { name }).waitFor();

async function startAssistant(t, site, changes = {}) {
  const origin = await listen(
    t,
    createServer((_, response) => response.end("The assistant")),
  );
  const client = await registerClient(site, { redirect_uris: [`${origin}/callback`], ...changes });
  async function answerIn(page) {
    await page.getByText("The assistant", { exact: true }).waitFor();
    return Object.fromEntries(new URL(page.url()).searchParams);
  }
  return { ...client, origin, answerIn };
}

async function withProvider(t) {
  const state = {};
  const site = await serveSite(t, async (url) => {
    const provider = await startOpenIdProvider(
      t,
      `${url}/sign-in/callback`,
      { ada: {}, stranger: {} },
      state,
    );
    return { auth: { openid: { ...provider, label: "Acme ID" } } };
  });
  const [assistant, page] = [await startAssistant(t, site), await openPage(t)];
  await page.goto(assistant.authorizeUrl());
  return { site, state, assistant, page };
}

async function atProvider(page, user) {
  await page.getByLabel("User", { exact: true }).fill(user);
  await page.keyboard.press("Enter");
}

inBrowser(
  "double clicks on a slow link, and Back and Allow, sign in once and make one connection",
  async (t) => {
    const site = await serveSite(t);
    const [assistant, page] = [await startAssistant(t, site), await openPage(t)];
    await page.goto(assistant.authorizeUrl());
    const posted = [];
    page.on(
      "request",
      (request) => request.method() === "POST" && posted.push(new URL(request.url()).pathname),
    );
    const connections = async () => connectionsShown(site, await site.signIn("ada"));
    await slowDown(page, 600);
    await page.getByLabel("Sign-in code").fill(site.invite("ada"));
    await clickTwice(button(page, "Continue"));
    await heading(page, "Connect Helper");
    assert.deepEqual(posted.splice(0), ["/sign-in", "/sign-in"]);

    await clickTwice(button(page, "Allow"));
    const { access_token } = await assistant.exchange((await assistant.answerIn(page)).code);
    await page.goBack();
    await button(page, "Allow").click();
    await assistant.answerIn(page);
    assert.deepEqual(posted, Array(3).fill("/oauth/consent"));
    assert.equal((await connections()).length, 1);
    assert.equal((await site.eventsOf(access_token)).length, 2);

    await page.goto(`${site.url}/connections`);
    await page.getByRole("link", { name: "End connection" }).click();
    await heading(page, "End the connection to Helper?");
    assert.equal((await connections()).length, 1);
    await clickTwice(button(page, "End connection"));
    await page.getByText("No more events will be sent").waitFor();
  },
);

inBrowser(
  "a typo keeps the code, Enter on a checkbox allows nothing, and signing out says what goes on",
  async (t) => {
    const site = await serveSite(t);
    const [assistant, page] = [await startAssistant(t, site), await openPage(t)];
    const code = site.invite("ada");
    await page.goto(assistant.authorizeUrl());
    await page.getByLabel("Sign-in code").fill(code.slice(0, -1));
    await page.keyboard.press("Enter");
    await page.getByText("That code is wrong").waitFor();
    assert.doesNotMatch(await page.locator("body").innerText(), /wakeline/);
    await page.getByLabel("Sign-in code").press("End");
    await page.keyboard.type(`${code.at(-1)}\n`);

    await page.getByRole("checkbox").first().press("Enter");
    await button(page, "Sign out").click();
    await page.getByText("Your connections go on working").waitFor();
    await page.getByText("Sign in to connect Helper").waitFor();
    assert.deepEqual(await connectionsShown(site, await site.signIn("ada")), []);
  },
);

inBrowser(
  "a provider that goes down, or is cancelled, is named, and a reload keeps the assistant's request",
  async (t) => {
    const { state, assistant, page } = await withProvider(t);
    const start = () => button(page, "Sign in with Acme ID").click();
    await start();
    await atProvider(page, "nobody it knows");
    await page.getByText("cancelled at Acme ID").waitFor();
    for (const status of ["reset", 502]) {
      state.status = status;
      await page.goto(assistant.authorizeUrl());
      await start();
      await page.getByText("Acme ID is not answering").waitFor();
    }
    state.status = undefined;
    await page.reload();
    await start();
    await atProvider(page, "ada");
    await button(page, "Allow").click();
    assert.equal((await assistant.exchange((await assistant.answerIn(page)).code)).status, 200);
  },
);

inBrowser("two tabs both sign in, each to its own page", async (t) => {
  const { site, page } = await withProvider(t);
  const other = await page.context().newPage();
  await other.goto(`${site.url}/connections`);
  for (const tab of [page, other]) {
    await button(tab, "Sign in with Acme ID").click();
    await tab.getByLabel("User").waitFor();
  }
  for (const [tab, title] of [
    [page, "Connect Helper"],
    [other, "Your connections"],
  ]) {
    await atProvider(tab, "ada");
    await heading(tab, title);
  }
});

inBrowser("a non-member is asked anew who they are, or can cancel", async (t) => {
  const { assistant, page } = await withProvider(t);
  await button(page, "Sign in with Acme ID").click();
  await atProvider(page, "stranger");
  await button(page, "Use another Acme ID account").click();
  await atProvider(page, "stranger");
  await button(page, /Cancel and return to 127/).click();
  assert.equal((await assistant.answerIn(page)).error, "access_denied");
});

inBrowser("a client in another site's page discovers, registers, gets a token and calls", async (t) => {
  const server = createServer();
  const address = await listen(t, server);
  // The page reaches by loopback a server that takes itself to be public.
  const site = await startSite(t);
  server.on("request", site.nodeHandler);
  const [assistant, page] = [await startAssistant(t, site), await openPage(t)];
  await page.goto(assistant.origin);
  async function send(url, { body, headers = {}, ...init } = {}) {
    const type = body instanceof URLSearchParams && { "content-type": "application/x-www-form-urlencoded" };
    const request = {
      ...init,
      body: body?.toString(),
      headers: { "mcp-protocol-version": "2025-11-25", ...headers, ...type },
    };
    const [text, answer] = await page.evaluate(
      async (given) => {
        const response = await fetch(...given);
        return [await response.text(), { status: response.status, headers: [...response.headers] }];
      },
      [url.replace(site.url, address), request],
    );
    return new Response(text, answer);
  }
  const call = (headers, method = "events/list") =>
    send(`${site.url}/mcp`, {
      method: "POST",
      headers: {
        "content-type": "application/json",
        accept: "application/json, text/event-stream",
        ...headers,
      },
      body: JSON.stringify({ jsonrpc: "2.0", id: 1, method }),
    });

  const challenge = (await call()).headers.get("www-authenticate");
  for (const url of [challenge.match(/"(.+?)"/)[1], `${site.url}/.well-known/oauth-authorization-server`])
    assert.equal((await send(url)).status, 200);
  const client = await registerClient({ url: site.url, send });
  assert.equal((await client.exchange("wrong")).error, "invalid_grant");
  const authorization = `Bearer ${(await client.connect(await site.signIn("ada"))).access_token}`;
  assert.match(await (await call({ authorization })).text(), /ticket\.created/);
  assert.match(await (await call({ authorization }, "tools/list")).text(), /get_ticket/);
  await assert.rejects(
    send(`${site.url}/mcp`, { method: "POST", credentials: "include" }),
    /Failed to fetch/,
  );
  await assert.rejects(send(`${site.url}/connections`), /Failed to fetch/);
});

inBrowser("no page overflows at 320 px", async (t) => {
  const site = await serveSite(t, undefined, startApiSite);
  site.db.exec("INSERT INTO tickets VALUES (1, 1, 1, 'Help', 0)");
  site.db.exec("UPDATE users SET name = 'ada.augusta.king-lovelace@engineering.acme.example' WHERE id = 1");
  const assistant = await startAssistant(t, site, {
    client_name: "AnAssistantWithAVeryLongNameAndNoSpacesInIt",
  });
  const page = await openPage(t);
  /** With WAKELINE_SCREENSHOTS set to a folder, it also leaves pictures there. */
  async function fits(name, title) {
    await page.getByText(title).first().waitFor();
    for (const summary of await page.locator("summary").all()) await summary.click();
    for (const width of [1100, 320]) {
      await page.setViewportSize({ width, height: 500 });
      const folder = process.env.WAKELINE_SCREENSHOTS;
      if (folder) await page.screenshot({ path: `${folder}/${name}-${width}.png`, fullPage: true });
      assert.equal(await page.evaluate("document.documentElement.scrollWidth"), width, name);
    }
  }

  for (const [name, url, title] of [
    ["home", site.url, "Connect an assistant"],
    ["lost", `${site.url}/lost`, "no such page"],
    ["bad", assistant.authorizeUrl({ code_challenge_method: "plain" }), "cannot be connected"],
    ["sign-in", assistant.authorizeUrl(), "Sign in to connect"],
  ]) {
    await page.goto(url);
    await fits(name, title);
  }
  await page.getByLabel("Sign-in code").fill(site.invite("1"));
  await page.keyboard.press("Enter");
  await fits("link", "Link your");
  await page.getByLabel("Your own token").fill(TOKENS[1]);
  await page.keyboard.press("Enter");
  await fits("consent", "It may read");
  await page.getByRole("radio", { name: "Allowed" }).check();
  await button(page, "Allow").click();
  const agent = site.mcp((await assistant.exchange((await assistant.answerIn(page)).code)).access_token);
  await page.goto(assistant.authorizeUrl());
  await fits("consent-again", "replaces");

  await agent.subscribe("created", site.receiver.delivery(), {
    arguments: { title: ["x".repeat(70), "Help"] },
  });
  await agent.poll("created");
  for (const text of ["On it", ""]) await callTool(agent, "add_note", { id: 1, text });
  await callTool(agent, "get_ticket", { id: 1 });
  site.app.intercept = ({ method }) => method === "POST" && 500;
  await callTool(agent, "add_note", { id: 1, text: "Lost" });
  await page.goto(`${site.url}/connections`);
  await slowDown(page);
  await clickTwice(button(page, "Stop").last());
  await page.getByText("Stopped by you").waitFor();
  for (const [link, title] of [
    ["Change", "What may"],
    ["End connection", "End the connection"],
  ]) {
    await page.goto(`${site.url}/connections`);
    await fits("connections", "Watching");
    await page.getByRole("link", { name: link }).click();
    await fits(link, title);
  }
  site.app.tokens.clear();
  await callTool(agent, "get_me");
  await page.goto(`${site.url}/connections`);
  await fits("dead-token", "no longer accepts");
});
