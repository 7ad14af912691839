import { generateKeyPair, type JsonWebKey } from "node:crypto";
import { promisify } from "node:util";
import { randomToken } from "../../runtime/tokens.ts";
import type { Tables } from "../../store/migrations/005-sign-in.ts";
import type { Params } from "../../store/statement.ts";
import type { Store } from "../../store/store.ts";

type KeyRow = Tables["oauthKeys"];

export interface ServerKeys {
  /** Signs ID tokens, for the clients that ask for one. */
  signing: JsonWebKey;
  /** Derives client secrets, and seals registrations that are not stored. */
  registration: string;
}

/** Reads the authorization server's keys, and makes them the first time. */
export async function loadServerKeys(store: Store): Promise<ServerKeys> {
  const find = store.prepare((db, p: Params<Pick<KeyRow, "name">>) =>
    db.selectFrom("oauthKeys").select("value").where("name", "=", p.name),
  );
  const insert = store.prepare((db, p: Params<KeyRow>) =>
    db.insertInto("oauthKeys").values({ name: p.name, value: p.value }),
  );

  async function keyNamed(name: KeyRow["name"], make: () => Promise<string>): Promise<string> {
    const stored = find.get({ name });
    if (stored) return stored.value;
    const value = await make();
    insert.run({ name, value });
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
