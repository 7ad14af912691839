import { hash } from "node:crypto";

/** Seeded choices. Each name has its own sequence, so one actor's pace does not change another's choices. */
export class Dice {
  #rolls = 0;

  constructor(private readonly seed: string) {}

  for(name: string): Dice {
    return new Dice(`${this.seed}/${name}`);
  }

  below(limit: number): number {
    return hash("sha256", `${this.seed}#${this.#rolls++}`, "buffer").readUInt32BE() % limit;
  }

  pick<Item>(items: readonly Item[]): Item {
    return items[this.below(items.length)] as Item;
  }

  shuffled<Item>(items: readonly Item[]): Item[] {
    const rest = [...items];
    return items.flatMap(() => rest.splice(this.below(rest.length), 1));
  }
}
