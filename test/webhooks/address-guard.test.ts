import assert from "node:assert/strict";
import { test } from "node:test";
import ipaddr from "ipaddr.js";
import { request } from "undici";
import {
  AddressRefused,
  createGuardedAgent,
  destinationProblem,
  isPublicAddress,
} from "../../src/webhooks/http/address-guard.ts";
import { FIRST_RETRY_MS, OPENED, openDesk } from "../support/desk.ts";
import { startReceiver } from "../support/receiver.ts";

// IANA's special-purpose registries, with multicast and the space that is not yet assigned.
const SPECIAL_RANGES = `
  0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24
  192.31.196.0/24 192.52.193.0/24 192.88.99.0/24 192.168.0.0/16 192.175.48.0/24 198.18.0.0/15 198.51.100.0/24
  203.0.113.0/24 224.0.0.0/4 240.0.0.0/4
  ::/128 ::1/128 ::/96 ::ffff:0:0/96 64:ff9b::/96 64:ff9b:1::/48 100::/64 100:0:0:1::/64 2001::/23 2001:db8::/32 2002::/16
  2620:4f:8000::/48 3fff::/20 5f00::/16 fc00::/7 fe80::/10 fec0::/10 ff00::/8 4000::/3`;

test("both ends of every special range are refused", () => {
  for (const range of SPECIAL_RANGES.trim().split(/\s+/)) {
    const family = range.includes(":") ? ipaddr.IPv6 : ipaddr.IPv4;
    for (const address of [family.networkAddressFromCIDR(range), family.broadcastAddressFromCIDR(range)]) {
      assert.equal(isPublicAddress(address.toString()), false, `${address} in ${range}`);
    }
  }
});

test("loopback in disguise is refused, and ordinary addresses are not", () => {
  for (const address of [
    "::ffff:7f00:1",
    "::ffff:127.0.0.1",
    "64:ff9b::7f00:1",
    "2002:7f00:1::",
    "fe80::1%eth0",
    "localhost",
  ]) {
    assert.equal(isPublicAddress(address), false, address);
  }
  for (const address of ["1.2.3.4", "172.32.0.1", "100.128.0.1", "2a00::1"])
    assert.ok(isPublicAddress(address), address);
});

test("a URL's literal address is judged in every spelling, and trust is for the exact origin", () => {
  const problem = (url, trusted = []) => destinationProblem(new URL(url), trusted);
  for (const host of ["127.1", "2130706433", "0x7f.0.0.1", "[::1]", "[::ffff:127.0.0.1]"]) {
    assert.match(problem(`https://${host}/`), /public address/);
  }
  assert.match(problem("http://agent.example/"), /https/);
  assert.equal(problem("https://agent.example/"), undefined);
  assert.equal(problem("http://127.0.0.1:9000/hook", ["http://127.0.0.1:9000"]), undefined);
  assert.match(problem("http://127.0.0.1:9001/hook", ["http://127.0.0.1:9000"]), /https/);
});

test("a name that resolves inward is refused before any socket opens", async (t) => {
  const receiver = await startReceiver(t);
  let sockets = 0;
  receiver.server.on("connection", () => sockets++);
  const { port } = new URL(receiver.origin);
  const dispatcher = createGuardedAgent({
    resolver: async () => ["127.0.0.1"],
    trustedOrigins: [],
    connectTimeoutMs: 5000,
  });
  t.after(() => dispatcher.destroy());
  for (const origin of [`https://agent.test:${port}`, `https://127.0.0.1:${port}`, receiver.origin]) {
    await assert.rejects(request(origin, { dispatcher }), AddressRefused);
  }
  assert.equal(sockets, 0);
});

test("subscribing such a name is a mistake in delivery.url", async (t) => {
  const desk = await openDesk(t, { resolver: async () => ["127.0.0.1"] });
  const url = desk.receiver.origin.replace("http://127.0.0.1", "https://agent.test");
  await assert.rejects(desk.as("ada").subscribe(OPENED, { ...desk.receiver.delivery(), url }), {
    code: -32602,
    data: { field: "delivery.url" },
  });
});

test("a resolver that fails once is retried", async (t) => {
  const receiver = await startReceiver(t);
  receiver.verify = ({ body }, response) =>
    void response.setHeader("connection", "close").end(body.challenge);
  const origin = receiver.origin.replace("127.0.0.1", "agent.test");
  let lookups = 0;
  const resolver = async () => (++lookups === 2 ? Promise.reject(new Error("EAI_AGAIN")) : ["127.0.0.1"]);
  const desk = await openDesk(t, { resolver, webhooks: { trustedOrigins: [origin] } });
  await desk.as("ada").subscribe(OPENED, { ...receiver.delivery(), url: origin });
  await desk.clock.advance(250);

  await desk.emit();
  assert.deepEqual(await desk.outcomes(1), ["failed"]);
  await desk.clock.advance(FIRST_RETRY_MS);
  assert.deepEqual(await desk.outcomes(2), ["failed", "delivered"]);
});
