/** The name under which our connections offer `sumFingerprints` to SQL. */
export const FINGERPRINTS = "wakeline_fingerprints";

/** Follows each row's values. */
export const ROW_END = Buffer.from([0x1d, 0x1c, 0x1b, 0x1a]);

const END_WORD = ROW_END.readInt32BE();

/** The sum of a 64-bit hash of each row in these bytes. It runs on the thread that reads the host's file. */
export function sumFingerprints(rows: Uint8Array | null): bigint {
  const bytes = rows ?? new Uint8Array();
  let [highSum, lowSum, high, low, lastFour] = [0, 0, 1, 1, 0];
  for (let at = 0; at < bytes.length; at++) {
    const byte = bytes[at] as number;
    high = Math.imul(high ^ byte, 0x9e3779b1);
    low = Math.imul((low << 13) | (low >>> 19), 0x85ebca6b) + byte;
    lastFour = (lastFour << 8) | byte;
    if (lastFour !== END_WORD) continue;
    highSum += scrambled(high + low);
    lowSum += scrambled(low);
    high = low = 1;
  }
  return BigInt.asIntN(64, (BigInt(highSum) << 32n) + BigInt(lowSum));
}

function scrambled(word: number): number {
  const mixed = Math.imul(word ^ (word >>> 16), 0x2c1b3c6d);
  return (mixed ^ (mixed >>> 15)) >>> 0;
}
