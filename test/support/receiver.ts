import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import https from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { Webhook } from "standardwebhooks";
import { until } from "./wait.ts";

export const newSecret = (bytes = 32) => `whsec_${randomBytes(bytes).toString("base64")}`;

export function isSignedBy(secret, { raw, headers }) {
  try {
    new Webhook(secret).verify(raw, headers);
    return true;
  } catch {
    return false;
  }
}

/**
 * A webhook receiver on loopback. Put its `origin` in `webhooks.trustedOrigins`. It echoes challenges, and answers
 * the rest with what `respond` returns: a status, or nothing if `respond` took over the response.
 */
export async function startReceiver(t, { certificateIn = undefined } = {}) {
  const secret = newSecret();
  const pem = (name) => readFileSync(join(certificateIn, `${name}.pem`));
  const server = certificateIn ? https.createServer({ key: pem("key"), cert: pem("cert") }) : createServer();
  server.on("request", async (request, response) => {
    const raw = await text(request).catch(() => undefined);
    if (raw === undefined) return;
    const post = { path: request.url, headers: request.headers, raw, body: JSON.parse(raw) };
    receiver.posts.push(post);
    const status = await (post.body.type === "verification" ? receiver.verify : receiver.respond)(
      post,
      response,
    );
    if (typeof status === "number") response.writeHead(status).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());

  const origin = `http://127.0.0.1:${server.address().port}`;
  const at = (path) => receiver.posts.filter((post) => path === undefined || post.path === path);
  const receiver = {
    origin,
    secret,
    server,
    /** Everything received, as { path, headers, raw, body }. */
    posts: [],
    respond: (_post, _response) => 200,
    verify: (post, response) => void response.end(JSON.stringify({ challenge: post.body.challenge })),
    /** The `delivery` of a subscribe request. */
    delivery: (path = "/hook") => ({ mode: "webhook", url: origin + path, secret }),
    /** The bodies of event attempts, at one path or at all. */
    events: (path?) =>
      at(path)
        .filter((post) => !post.body.type)
        .map((post) => post.body),
    controls: (type, path?) =>
      at(path)
        .filter((post) => post.body.type === type)
        .map((post) => post.body),
    waitForEvents: (count, path?) =>
      until(
        () => receiver.events(path).length >= count && receiver.events(path),
        `${count} events at ${path ?? origin}`,
      ),
  };
  return receiver;
}
