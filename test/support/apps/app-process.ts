import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../wait.ts";

/**
 * `until`, beside a real app. Each poll asks the app, which may record that in its database and so start more sweeps.
 * Sweeps keep to a share of the time, so on a busy machine an event can then take over a minute.
 */
export function eventually<T>(check: () => T | Promise<T>, what = String(check)) {
  return until(async () => (await check()) || sleep(250), what, 240_000);
}

/** Runs a real app's web server until test `t` ends, and waits until `url` answers. */
export async function serveApp(t, url: string, command: string, args: string[], options: object) {
  const child = spawn(command, args, options);
  const closed = once(child, "close");
  let log = "";
  for (const stream of [child.stdout, child.stderr])
    stream.on("data", (chunk) => (log = (log + chunk).slice(-5000)));
  t.after(() => child.kill("SIGKILL") && closed);
  process.on("exit", () => child.kill("SIGKILL"));
  const answers = () => {
    assert.equal(child.exitCode, null, `${command} stopped:\n${log}`);
    return fetch(url).then(
      (response) => response.arrayBuffer(),
      () => false,
    );
  };
  await eventually(answers, `${url} answers`);
}

/** A JSON API, called as a named user: `request` gives the status with the body, and `api` must succeed. */
export function jsonApi(base: string, headersOf: (user: string) => object) {
  async function request(user, method, path, body = undefined) {
    const response = await fetch(base + path, {
      method,
      headers: { ...headersOf(user), "content-type": "application/json" },
      body: JSON.stringify(body),
    });
    const text = (await response.text()).trim();
    return { status: response.status, ok: response.ok, body: text && JSON.parse(text) };
  }

  async function api(user, method, path, body = undefined) {
    const answer = await request(user, method, path, body);
    assert.ok(answer.ok, `${user}: ${method} ${path}: ${answer.status} ${JSON.stringify(answer.body)}`);
    return answer.body;
  }

  /** What a user reads at a path, or undefined if the app refuses them. Any other failure is no verdict. */
  async function read(user, path) {
    const { status, body } = await request(user, "GET", path);
    assert.ok([200, 401, 403, 404].includes(status), `${user} got ${status} for ${path}`);
    return status === 200 ? body : undefined;
  }
  return { request, api, read };
}
