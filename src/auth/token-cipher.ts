import { createCipheriv, createDecipheriv, hkdfSync, randomBytes } from "node:crypto";
import { existsSync, linkSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { UsageError } from "../runtime/errors.ts";
import { randomToken } from "../runtime/tokens.ts";

const KEY_FILE = "wakeline.key";
const MIN_KEY_LENGTH = 32;
const [NONCE_BYTES, TAG_BYTES] = [12, 16];

/**
 * Encrypts linked tokens with AES-256-GCM, each bound to its subject. The key is never in the store, so a backup
 * holds nothing that opens the app. It is WAKELINE_TOKEN_KEY, or else a private file that is made at the first link.
 */
export class TokenCipher {
  readonly #path: string;
  #key: Buffer | undefined;

  constructor(dataDir: string) {
    this.#path = join(dataDir, KEY_FILE);
    const given = process.env.WAKELINE_TOKEN_KEY;
    if (given) this.#key = derive(given, "WAKELINE_TOKEN_KEY");
  }

  seal(subject: string, text: string): Buffer {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv("aes-256-gcm", this.#read() ?? this.#create(), nonce).setAAD(
      Buffer.from(subject),
    );
    return Buffer.concat([nonce, cipher.update(text), cipher.final(), cipher.getAuthTag()]);
  }

  /** undefined if the key is gone, or is not the one that sealed it. */
  open(subject: string, sealed: Buffer): string | undefined {
    const key = this.#read();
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

  #read(): Buffer | undefined {
    if (!this.#key && existsSync(this.#path))
      this.#key = derive(readFileSync(this.#path, "utf8"), this.#path);
    return this.#key;
  }

  // A command and the server can both get here. Linking lets only one win, and never shows half a file.
  #create(): Buffer {
    const draft = `${this.#path}.${randomToken(6)}`;
    try {
      writeFileSync(draft, `${randomToken(32)}\n`, { mode: 0o600, flush: true });
      linkSync(draft, this.#path);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
    } finally {
      rmSync(draft, { force: true });
    }
    return this.#read() as Buffer;
  }
}

function derive(secret: string, where: string): Buffer {
  if (secret.trim().length < MIN_KEY_LENGTH)
    throw new UsageError(
      `${where} must hold at least ${MIN_KEY_LENGTH} random characters, as from: openssl rand -hex 32`,
    );
  return Buffer.from(hkdfSync("sha256", secret.trim(), "", "wakeline linked tokens", 32));
}
