// What `keys create` and `invite` do, for tests in which those commands are only set-up.
import { join } from "node:path";
import { Connections } from "../../src/auth/connections.ts";
import { createKey } from "../../src/auth/keys.ts";
import { Invites } from "../../src/auth/sign-in/invites.ts";
import { systemClock } from "../../src/runtime/clock.ts";
import { openStore } from "../../src/store/open.ts";

/** `folder` holds config.json. */
export const keyIn = (folder, details) => keyInData(join(folder, "data"), details);

export function keyInData(dataDir, details) {
  const key = { role: "subject", subject: null, ...details };
  return withStore(dataDir, (store) => createKey(new Connections(store, systemClock), key).key);
}

export function inviteIn(folder, subject) {
  return withStore(join(folder, "data"), (store) => new Invites(store, systemClock).create(subject));
}

function withStore(dataDir, work) {
  const store = openStore(dataDir);
  try {
    return work(store);
  } finally {
    store.close();
  }
}
