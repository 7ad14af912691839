/** The options of an LRUCache that may grow to many entries. `max` would set room aside for all of them at once. */
export const upTo = (entries: number) => ({ maxSize: entries, sizeCalculation: () => 1 });
