import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { createDocumentFetcher } from "../../src/auth/oauth/clients/fetch-document.ts";
import { parseSettings } from "../../src/config/settings.ts";
import { OPENED, openDesk } from "../support/desk.ts";
import { tempFolder } from "../support/folder.ts";
import { startReceiver } from "../support/receiver.ts";
import { until } from "../support/wait.ts";

/** A proxy that joins every tunnel to one loopback port, whatever was asked for, or answers 403 without one. */
async function startProxy(t, port?) {
  const asked = [];
  const sockets = [];
  const server = createServer().on("connect", ({ url, headers }, socket) => {
    asked.push([url, headers["proxy-authorization"]]);
    sockets.push(socket.on("error", () => {}));
    if (port === "hang") return;
    if (!port) return socket.end("HTTP/1.1 403 Forbidden\r\n\r\n");
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    const onward = connect(port, "127.0.0.1").on("error", () => {});
    sockets.push(onward);
    socket.pipe(onward).pipe(socket);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => [server.close(), ...sockets.map((socket) => socket.destroy())]);
  return { asked, sockets, url: `http://user:p%40ss@127.0.0.1:${server.address().port}` };
}

const subscribeAt = (desk, url) => desk.as("ada").subscribe(OPENED, { ...desk.receiver.delivery(), url });

// Node reads extra authorities only at its start, so the test that needs one runs in a process of its own.
const folder = process.env.WAKELINE_TEST_CERTIFICATE;

if (folder) {
  test("through a tunnel", async (t) => {
    const receiver = await startReceiver(t, { certificateIn: folder });
    const proxy = await startProxy(t, receiver.server.address().port);
    const desk = await openDesk(t, { webhooks: { proxy: proxy.url } });
    await subscribeAt(desk, "https://agent.test/hook");
    await desk.clock.advance(250);
    await desk.emit();
    assert.deepEqual(await desk.outcomes(1), ["delivered"]);
    assert.deepEqual(proxy.asked, [["agent.test:443", `Basic ${btoa("user:p@ss")}`]]);
    assert.equal(receiver.posts[1].headers["proxy-authorization"], undefined);

    await assert.rejects(subscribeAt(desk, "https://other.test/hook"), { data: { reason: "tls_error" } });
    assert.equal(receiver.posts.length, 2);
  });
} else {
  test("deliveries go through the proxy, and only to a server with a certificate for the name", async () => {
    const made = tempFolder();
    const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=agent.test";
    const files = "-addext subjectAltName=DNS:agent.test -keyout key.pem -out cert.pem";
    execFileSync("openssl", `${request} ${files}`.split(" "), { cwd: made, stdio: "ignore" });
    const env = { WAKELINE_TEST_CERTIFICATE: made, NODE_EXTRA_CA_CERTS: join(made, "cert.pem") };
    const args = ["--test-reporter=tap", import.meta.filename];
    assert.match((await promisify(execFile)(process.execPath, args, { env })).stdout, /^# pass 1$/m);
  });

  test("what is seen to be inward never reaches the proxy, and a trusted origin bypasses it", async (t) => {
    const proxy = await startProxy(t);
    const desk = await openDesk(t, { resolver: async () => ["127.0.0.1"], webhooks: { proxy: proxy.url } });
    const { port } = new URL(desk.receiver.origin);
    for (const origin of ["https://agent.test", "https://127.0.0.1", "http://agent.test"])
      await assert.rejects(subscribeAt(desk, `${origin}:${port}/`), { data: { field: "delivery.url" } });
    await desk.subscribe(desk.as("ada"));
    assert.deepEqual(proxy.asked, []);
  });

  test("a proxy's refusal is logged without its password, and clients' documents take the same way", async (t) => {
    const proxy = await startProxy(t);
    const desk = await openDesk(t, { webhooks: { proxy: proxy.url } });
    await assert.rejects(subscribeAt(desk, "https://agent.test:8443/"), {
      data: { reason: "connection_refused" },
    });
    assert.ok(desk.logged.some(({ error }) => error === "it answered 403 for agent.test:8443"));
    assert.doesNotMatch(JSON.stringify(desk.logged), /p%40ss|p@ss/);

    const guard = { resolver: desk.options.resolver, trustedOrigins: [], proxy: proxy.url };
    await assert.rejects(createDocumentFetcher(guard, () => true)("id", "https://client.test/client.json"));
    assert.equal(proxy.asked.at(-1)[0], "client.test:443");
  });

  test("a stop closes a tunnel that the proxy has not answered", async (t) => {
    const proxy = await startProxy(t, "hang");
    const desk = await openDesk(t, { webhooks: { proxy: proxy.url, timeoutSeconds: 300 } });
    const refused = assert.rejects(subscribeAt(desk, "https://agent.test/"));
    await until(() => proxy.asked.length);
    await Promise.all([once(proxy.sockets[0].resume(), "end"), desk.wakeline.stop(), refused]);
  });

  test("a proxy's URL is an origin, with or without a password", () => {
    const parse = (proxy) => parseSettings({ webhooks: { proxy } });
    for (const url of ["http://proxy.example:3128", "https://me:p%23@proxy.example/"]) parse(url);
    for (const url of ["proxy.example:3128", "socks5://proxy.example", "http://me:hunter2@proxy.example/pac"])
      assert.throws(
        () => parse(url),
        ({ message }) => /webhooks.proxy/.test(message) && !/hunter2/.test(message),
      );
  });
}
