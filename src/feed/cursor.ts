import { type Cipher, createCipheriv, createDecipheriv, type Decipher } from "node:crypto";
import { invalidParams, type Refusal } from "./refusal.ts";

/** A place in the log: everything up to `seq` has been seen, which was all there was at time `at`. */
export interface Place {
  seq: number;
  at: number;
}

/** Where reading begins, and whether events may have been skipped to get there. */
export interface Start {
  after: number;
  truncated: boolean;
  /** A time up to which the reader has seen everything, or has been told of the gap. */
  at?: number;
}

export const CURSOR_KEY_BYTES = 16;

const CURSOR = /^w1\.([\w-]{8})\.([\w-]{22})$/;

/**
 * Seals places into cursors, so that a client can neither count other people's events by them nor make one up.
 * A place is one AES block: six bytes each for `seq` and `at`, and four zeros that only our key brings back.
 * With a single block there is nothing to chain, so ECB is the cipher itself, and one instance serves for all.
 */
export class CursorSeal {
  readonly #cipher: Cipher;
  readonly #decipher: Decipher;

  constructor(
    /** The run of the server that the key belongs to. */
    readonly epoch: string,
    readonly key: Buffer,
  ) {
    this.#cipher = createCipheriv("aes-128-ecb", key, null).setAutoPadding(false);
    this.#decipher = createDecipheriv("aes-128-ecb", key, null).setAutoPadding(false);
  }

  close({ seq, at }: Place): string {
    const block = Buffer.alloc(16);
    block.writeUIntBE(seq, 0, 6);
    block.writeUIntBE(at, 6, 6);
    return `w1.${this.epoch}.${this.#cipher.update(block).toString("base64url")}`;
  }

  open(cursor: string): Place {
    const block = this.#decipher.update(Buffer.from(partsOf(cursor).sealed, "base64url"));
    if (block.readUInt32BE(12) !== 0) throw unreadable();
    return { seq: block.readUIntBE(0, 6), at: block.readUIntBE(6, 6) };
  }
}

export function partsOf(cursor: string): { epoch: string; sealed: string } {
  const [, epoch, sealed] = CURSOR.exec(cursor) ?? [];
  if (!epoch || !sealed) throw unreadable();
  return { epoch, sealed };
}

function unreadable(): Refusal {
  return invalidParams("cursor", "it is not one of ours; pass null to start from now");
}
