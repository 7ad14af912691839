import { generateKeyPair, type JsonWebKey } from "node:crypto";
import { promisify } from "node:util";
import { randomToken } from "../../runtime/tokens.ts";
import type { Store } from "../../store/store.ts";

export interface ServerKeys {
  /** Signs ID tokens, for the clients that ask for one. */
  signing: JsonWebKey;
  /** Derives client secrets, and signs the registrations that are not stored. */
  registration: string;
}

/** Reads the authorization server's keys, and makes them the first time. */
export async function loadServerKeys(store: Store): Promise<ServerKeys> {
  const keys = store.table("oauthKeys");
  if (!keys.find({ name: "signing" })) {
    const { privateKey } = await promisify(generateKeyPair)("rsa", { modulusLength: 2048 });
    keys.insert({ name: "signing", value: JSON.stringify(privateKey.export({ format: "jwk" })) });
  }
  if (!keys.find({ name: "registration" })) keys.insert({ name: "registration", value: randomToken(32) });
  const keyNamed = (name: keyof ServerKeys): string => keys.find({ name })?.value as string;
  return { signing: JSON.parse(keyNamed("signing")), registration: keyNamed("registration") };
}
