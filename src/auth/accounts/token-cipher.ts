import { createCipheriv, createDecipheriv, hkdfSync, randomBytes } from "node:crypto";
import { chownSync, existsSync, linkSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { UsageError } from "../../runtime/errors.ts";
import { randomToken } from "../../runtime/tokens.ts";
import { STORE_FILE } from "../../store/open.ts";

const KEY_FILE = "wakeline.key";
const MIN_KEY_LENGTH = 32;
const [NONCE_BYTES, TAG_BYTES] = [12, 16];

/**
 * Encrypts linked tokens with AES-256-GCM, each bound to its subject. The key is never in the store, so a backup
 * holds nothing that opens the app. It is WAKELINE_TOKEN_KEY, or else a private file that is made at the first link.
 * Decrypting tries both, since a command is often run without the server's environment, and then uses the file.
 */
export class TokenCipher {
  readonly #path: string;
  readonly #givenKey: Buffer | undefined;
  #fileKey: Buffer | undefined;

  constructor(private readonly dataDir: string) {
    this.#path = join(dataDir, KEY_FILE);
    const given = process.env.WAKELINE_TOKEN_KEY;
    if (given) this.#givenKey = derive(given, "WAKELINE_TOKEN_KEY");
  }

  seal(subject: string, text: string): Buffer {
    const nonce = randomBytes(NONCE_BYTES);
    const key = this.#givenKey ?? this.#read() ?? this.#create();
    const cipher = createCipheriv("aes-256-gcm", key, nonce).setAAD(Buffer.from(subject));
    return Buffer.concat([nonce, cipher.update(text), cipher.final(), cipher.getAuthTag()]);
  }

  /** undefined if the key is gone, or is not the one that sealed it. */
  open(subject: string, sealed: Buffer): string | undefined {
    return decrypt(this.#givenKey, subject, sealed) ?? decrypt(this.#read(), subject, sealed);
  }

  #read(): Buffer | undefined {
    if (!this.#fileKey && existsSync(this.#path))
      this.#fileKey = derive(readFileSync(this.#path, "utf8"), this.#path);
    return this.#fileKey;
  }

  // A command and the server can both get here. A hard link to a finished draft lets only one win, with a whole file.
  #create(): Buffer {
    const draft = `${this.#path}.${randomToken(6)}`;
    try {
      writeFileSync(draft, `${randomToken(32)}\n`, { mode: 0o600, flush: true });
      // Under sudo the key is given to the store's owner, since the server could not read a file of root's.
      const store = statSync(join(this.dataDir, STORE_FILE), { throwIfNoEntry: false });
      if (store && process.getuid?.() === 0) chownSync(draft, store.uid, store.gid);
      linkSync(draft, this.#path);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
    } finally {
      rmSync(draft, { force: true });
    }
    return this.#read() as Buffer;
  }
}

function decrypt(key: Buffer | undefined, subject: string, sealed: Buffer): string | undefined {
  if (!key) return undefined;
  try {
    const decipher = createDecipheriv("aes-256-gcm", key, sealed.subarray(0, NONCE_BYTES))
      .setAAD(Buffer.from(subject))
      .setAuthTag(sealed.subarray(-TAG_BYTES));
    return Buffer.concat([
      decipher.update(sealed.subarray(NONCE_BYTES, -TAG_BYTES)),
      decipher.final(),
    ]).toString();
  } catch {
    return undefined;
  }
}

function derive(secret: string, where: string): Buffer {
  if (secret.trim().length < MIN_KEY_LENGTH)
    throw new UsageError(
      `${where} must hold at least ${MIN_KEY_LENGTH} random characters, as from: openssl rand -hex 32`,
    );
  return Buffer.from(hkdfSync("sha256", secret.trim(), "", "wakeline linked tokens", 32));
}
