const BLOCK_BITS = 1024;

/** A set of row ids at about one bit each, so that a sweep can tick off millions of rows without writing. */
export class IdSet {
  readonly #blocks = new Map<number, Uint8Array>();

  has(id: number): boolean {
    const byte = this.#blocks.get(Math.floor(id / BLOCK_BITS))?.[(id % BLOCK_BITS) >> 3] ?? 0;
    return (byte & (1 << (id % 8))) !== 0;
  }

  add(id: number): void {
    const number = Math.floor(id / BLOCK_BITS);
    const block = this.#blocks.get(number) ?? new Uint8Array(BLOCK_BITS / 8);
    const index = (id % BLOCK_BITS) >> 3;
    block[index] = (block[index] ?? 0) | (1 << (id % 8));
    this.#blocks.set(number, block);
  }
}
