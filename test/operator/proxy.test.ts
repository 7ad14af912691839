import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { Invites } from "../../src/auth/sign-in/invites.ts";
import { checkPublicUrl } from "../../src/operator/check/public-url.ts";
import { mcpClient } from "../support/client.ts";
import { OPENED, openDesk } from "../support/desk.ts";
import { tempFolder } from "../support/folder.ts";
import { registerClient } from "../support/oauth.ts";
import { createVisitor } from "../support/visitor.ts";
import { until } from "../support/wait.ts";
import { beside } from "./rig.ts";

/** Each proxy's whole config around a block from the docs, moved to a loopback port without TLS. */
const PROXIES = {
  caddyfile: {
    program: "caddy",
    args: (file) => ["run", "--adapter", "caddyfile", "--config", file],
    config: (block, port) =>
      `{\nadmin off\nauto_https off\n}\n${block.replace(/^\S+ \{/, `http://127.0.0.1:${port} {\nbind 127.0.0.1`)}`,
  },
  nginx: {
    program: "nginx",
    args: (file, folder) => ["-p", folder, "-e", "stderr", "-c", file],
    config: (block, port) => `daemon off; master_process off; pid nginx.pid; events {} http { access_log off;
      ${["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path ${kind};`).join(" ")}
      ${block.replace("443 ssl", `127.0.0.1:${port}`).replace(/ssl_certificate.*/g, "")} }`,
  },
};

async function listen(handler?) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  return { server, port: server.address().port };
}

const blocks = [...readFileSync("docs/deployment.md", "utf8").matchAll(/```(caddyfile|nginx)\n(.*?)```/gs)];
assert.equal(blocks.length, 4);

for (const [, language, block] of blocks) {
  const { program, args, config } = PROXIES[language];
  const prefix = block.includes("/events/mcp") ? "/events" : "";
  const isMissing = spawnSync(program, ["-h"]).error && process.env.WAKELINE_TEST_STRICT !== "1";

  test(`the documented ${program} block for ${prefix || "/"} carries OAuth, webhooks and streams`, {
    skip: isMissing && `${program} is not on PATH`,
  }, async (t) => {
    const inner = await listen((request, response) => desk.wakeline.nodeHandler(request, response));
    t.after(() => inner.server.close().closeAllConnections());
    const outer = await listen();
    const url = `http://127.0.0.1:${outer.port}${prefix}`;
    const desk = await openDesk(t, { publicUrl: url });

    const folder = tempFolder();
    const file = join(folder, "proxy.conf");
    writeFileSync(file, config(block.replace(":8787", `:${inner.port}`), outer.port));
    await once(outer.server.close(), "close");
    const env = { ...process.env, XDG_CONFIG_HOME: folder, XDG_DATA_HOME: folder };
    const proxy = spawn(program, args(file, folder), { env, stdio: "ignore" });
    t.after(() => proxy.kill("SIGKILL"));
    await until(() => {
      assert.equal(proxy.exitCode, null, `${program} refused its config`);
      return fetch(`${url}/healthz`).then(
        ({ ok }) => ok,
        () => false,
      );
    });

    const findings = await beside(desk, ({ settings }) => checkPublicUrl({ ...settings, publicUrl: url }));
    assert.deepEqual(
      findings.filter(({ status }) => status === "problem"),
      [],
    );
    assert.ok(findings.some(({ step, status }) => step === "discovery" && status === "ok"));

    const visitor = createVisitor(fetch, url);
    const code = await beside(desk, ({ store, clock }) => new Invites(store, clock).create("ada"));
    await (await visitor.open(`${url}/connections`)).submit("/sign-in", { code });
    const { access_token } = await (await registerClient({ url, send: fetch })).connect(visitor);
    const client = mcpClient(`${url}/mcp`, access_token);
    await desk.subscribe(client);

    const stream = await client.send("events/stream", { name: OPENED, cursor: null });
    await desk.emit("red", { title: "Through the proxy" });
    await desk.receiver.waitForEvents(1);
    let heard = "";
    for await (const text of stream.body.pipeThrough(new TextDecoderStream())) {
      heard += text;
      if (heard.includes("Through the proxy")) break;
    }
    assert.match(heard, /Through the proxy/);
  });
}
