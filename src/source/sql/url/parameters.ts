// No error about a database URL ever holds a value from it, since that may be a part of the password.

/** What is before a URL's parameters. */
export interface Endpoint {
  /** A name, an address, or for PostgreSQL the folder of a socket. */
  host: string | undefined;
  port: number | undefined;
  user: string | undefined;
  password: string | undefined;
  database: string | undefined;
}

/** Clients spell one parameter as ssl-mode, ssl_mode, sslMode and sslmode. */
function plain(name: string): string {
  return name.toLowerCase().replace(/[-_]/g, "");
}

/** A URL's parameters. Each is taken by the code that knows its meaning, and what is left over is refused. */
export class UrlParameters {
  readonly #left = new Map<string, { name: string; value: string }>();

  constructor(query: string) {
    for (const [name, value] of new URLSearchParams(query)) this.#left.set(plain(name), { name, value });
  }

  get leftOver(): string[] {
    return Array.from(this.#left.values(), ({ name }) => name);
  }

  has(...names: string[]): boolean {
    return names.some((name) => this.#left.get(plain(name))?.value);
  }

  /** The value of the first of these synonyms that has one. */
  take(...names: string[]): string | undefined {
    const values = names.map((name) => this.#left.get(plain(name))?.value);
    for (const name of names) this.ignore(name);
    return values.find(Boolean);
  }

  /** What a parameter's value stands for. A value that is not among the `meanings` is refused. */
  choose<Meaning>(name: string, meanings: Record<string, Meaning>): Meaning | undefined {
    const written = this.#left.get(plain(name))?.name ?? name;
    return meaningOf(written, this.take(name), meanings);
  }

  /** Takes one name, or several with white space between them. */
  ignore(names: string): void {
    for (const name of names.trim().split(/\s+/)) this.#left.delete(plain(name));
  }
}

export function meaningOf<Meaning>(
  name: string,
  value: string | undefined,
  meanings: Record<string, Meaning>,
): Meaning | undefined {
  if (!value) return undefined;
  const known = Object.keys(meanings);
  const match = known.find((spelling) => plain(spelling) === plain(value));
  if (match === undefined) throw new Error(`${name} must be one of: ${known.join(", ")}`);
  return meanings[match];
}

/** The meanings of words that stand for themselves. */
export function oneOf<const Word extends string>(...words: Word[]): Record<string, Word> {
  return Object.fromEntries(words.map((word) => [word, word]));
}

export const SWITCH = { true: true, 1: true, false: false, 0: false };
