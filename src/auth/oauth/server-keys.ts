import { generateKeyPair, type JsonWebKey } from "node:crypto";
import { promisify } from "node:util";
import { randomToken } from "../../runtime/tokens.ts";
import type { Store } from "../../store/store.ts";

interface ServerKeys {
  /** Signs ID tokens, for the clients that ask for one. */
  signing: JsonWebKey;
  /** Derives client secrets, and seals registrations that are not stored. */
  registration: string;
}

/** Reads the authorization server's keys, and makes them the first time. */
export async function loadServerKeys(store: Store): Promise<ServerKeys> {
  const keys = store.table("oauthKeys");

  async function keyNamed(name: keyof ServerKeys, make: () => Promise<string>): Promise<string> {
    const stored = keys.find({ name });
    if (stored) return stored.value;
    const value = await make();
    keys.insert({ name, value });
    return value;
  }

  return {
    signing: JSON.parse(await keyNamed("signing", makeSigningKey)),
    registration: await keyNamed("registration", async () => randomToken(32)),
  };
}

async function makeSigningKey(): Promise<string> {
  const { privateKey } = await promisify(generateKeyPair)("rsa", { modulusLength: 2048 });
  return JSON.stringify(privateKey.export({ format: "jwk" }));
}
