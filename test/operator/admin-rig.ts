import assert from "node:assert/strict";
import { Connections } from "../../src/auth/connections.ts";
import { createKey } from "../../src/auth/keys.ts";
import { openStore } from "../../src/store/open.ts";
import { openDesk } from "../support/desk.ts";
import { createVisitor } from "../support/visitor.ts";

export const HOME = "https://apps.example/events";

/** Makes an admin key beside a server, and signs a browser in with it. */
export async function signInAsAdmin({ dataDir, clock, send, home = HOME }) {
  const store = openStore(dataDir);
  const { key, connection } = createKey(new Connections(store, clock), { role: "admin", subject: null });
  store.close();
  const visitor = createVisitor(send, home);
  const open = (path) => visitor.open(home + path);
  const form = await open("/admin/people");
  assert.equal((await form.submit("/admin/sign-in", { key: ` ${key}\n` })).status, 200);
  return { key, connection, open };
}

export async function openAdmin(t, settings = {}) {
  const desk = await openDesk(t, { publicUrl: HOME, ...settings });
  const send = (url, init) => desk.wakeline.fetch(new Request(url, init));
  const admin = await signInAsAdmin({ dataDir: desk.options.dataDir, clock: desk.clock, send });
  const bearing = (token, path, init = {}) =>
    send(HOME + path, { ...init, headers: { authorization: `Bearer ${token}` } });
  const scrape = async () => (await bearing(admin.key, "/metrics")).text();
  return { desk, send, ...admin, bearing, scrape };
}

/** How many rows a page's first table has. */
export const rowsOf = ({ source }) => source.match(/<tbody>.*?<\/tbody>/s)?.[0].match(/<tr>/g).length ?? 0;
