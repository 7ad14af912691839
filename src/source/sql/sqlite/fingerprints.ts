/** The name under which our connections offer `sumFingerprints` to SQL. */
export const FINGERPRINTS = "wakeline_fingerprints";

/** Follows each row's values. */
export const ROW_END = Buffer.from([0x1d, 0x1c, 0x1b, 0x1a]);

const END_WORD = ROW_END.readInt32LE();
const LARGE_BYTES = 16_384;

// Memory that is sent to a closed port is freed at once. The collector would let 32 MiB of it pile up on each thread.
const { port1: closedPort } = new MessageChannel();
closedPort.close();

/** The sum of a 64-bit hash of each row in these bytes, which it uses up. It runs on the thread that reads the host's file. */
export function sumFingerprints(rows: Uint8Array<ArrayBuffer> | null): bigint {
  if (rows === null) return 0n;
  const words = new DataView(rows.buffer, rows.byteOffset, rows.length);
  let highSum = 0;
  let lowSum = 0;
  let high = 1;
  let low = 1;
  for (let at = 0; at + 4 <= rows.length; ) {
    const word = words.getInt32(at, true);
    // Four bytes at a time, which is five times as quick, and one where the row may end among them.
    const isWhole = word === END_WORD || !hasFirstByteOfEnd(word);
    const taken = isWhole ? word : word & 0xff;
    at += isWhole ? 4 : 1;
    high = Math.imul(high ^ (high >>> 15) ^ taken, 0x9e3779b1);
    low = Math.imul(((low << 13) | (low >>> 19)) ^ taken, 0x85ebca6b);
    if (word !== END_WORD) continue;
    highSum += scrambled(high);
    lowSum += scrambled(low);
    high = low = 1;
  }
  if (rows.length > LARGE_BYTES) closedPort.postMessage(null, [rows.buffer]);
  return BigInt.asIntN(64, (BigInt(highSum) << 32n) + BigInt(lowSum));
}

function scrambled(word: number): number {
  const mixed = Math.imul(word ^ (word >>> 16), 0x2c1b3c6d);
  return (mixed ^ (mixed >>> 15)) >>> 0;
}

function hasFirstByteOfEnd(word: number): boolean {
  const zeroed = word ^ 0x1d1d1d1d;
  return ((zeroed - 0x01010101) & ~zeroed & 0x80808080) !== 0;
}
