import { invalidParams } from "./refusal.ts";

/** A place in the log: everything up to `seq` has been seen, which was all there was at time `at`. */
export interface Cursor {
  /** The run of the server that issued it. */
  epoch: string;
  seq: number;
  at: number;
}

// Ten base-36 digits stay below 2^53.
const CURSOR = /^w1\.([\w-]{1,32})\.([0-9a-z]{1,10})\.([0-9a-z]{1,10})$/;

export function encodeCursor({ epoch, seq, at }: Cursor): string {
  return `w1.${epoch}.${seq.toString(36)}.${Math.floor(at).toString(36)}`;
}

export function decodeCursor(text: string): Cursor {
  const [, epoch, seq, at] = CURSOR.exec(text) ?? [];
  if (!epoch || !seq || !at)
    throw invalidParams("cursor", "it is not one of ours; pass null to start from now");
  return { epoch, seq: Number.parseInt(seq, 36), at: Number.parseInt(at, 36) };
}
