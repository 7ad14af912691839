// Guesses who may see what, from a schema alone. Tables are linked by their foreign keys, or, as many frameworks
// declare none, by names such as project_id. A table that pairs people with something, and is named for that, says
// who belongs to it. A row then goes to those who belong to the nearest such thing above it, or else to its owner.
//
// Example: memberships(user_id, project_id), issues(project_id) and comments(issue_id). A comment goes to whoever
// holds its issue_id, and a person holds the issues of the projects in their memberships.
import { isCreationTime } from "../../operator/check/table.ts";
import type { HostColumn, HostTable } from "../../source/sql/tables.ts";
import { looksSecret, singular, words } from "./names.ts";

const PEOPLE = ["user", "account", "person", "people", "employee", "member", "customer"];
const SIGN_IN = /(^|_)(e?mail|login|username)(_|$)|passw/;
const ANY_PERSON = /(^|_)(uid|(user|owner|author|creator|assignee|assigned_to|created_by)_id)$/;
const OWNER = /^(uid|(user|owner|author|creator|created_by)(_id)?)$/;
const MEMBERSHIP = /member|collaborator|participant/;
const GROUPS = /^(team|group|org|organi[sz]ation|company|tenant|workspace|account|department)$/;
const NAMES = ["login", "username", "user_name", "name", "display_name", "email"];
const HIDES_ROWS = /private|confidential|visib|internal|hidden|draft|deleted/;
const LOCKS_OUT = /active|enabled|disabled|status|state|locked|banned|blocked|suspended|deleted/;
const MAX_STEPS = 3;

/** A column that holds the key of another table. */
interface Link {
  column: HostColumn;
  to: HostTable;
}

export interface Users {
  table: HostTable;
  key: HostColumn;
  since: HostColumn | undefined;
  name: HostColumn | undefined;
  /** Columns by which the app may lock somebody out. */
  ignored: HostColumn[];
}

/** A query for the ids of a table's rows that :subject may see. */
interface Scope {
  query: string;
  /** The tables that the query goes through, from the one that pairs people with things. */
  through: HostTable[];
}

/** A row goes to those whose scope holds the row that it links to. */
type Way = Link & Scope;

export class Guesses {
  readonly users: Users | undefined;
  readonly #links = new Map<HostTable, Link[]>();

  constructor(private readonly tables: HostTable[]) {
    const table = usersAmong(tables);
    for (const one of tables) {
      const links = one.columns.flatMap((column) => {
        const to = looksSecret(column.name) ? undefined : targetOf(column, tables, table);
        return to && to !== one ? [{ column, to }] : [];
      });
      this.#links.set(one, links);
    }
    this.users = table && {
      table,
      key: keyOf(table) as HostColumn,
      since: table.columns.find(
        ({ name }) =>
          isCreationTime(words(name)) || /joined|registered|registration(_(date|time))?$/.test(words(name)),
      ),
      name: NAMES.flatMap((wanted) => table.columns.filter(({ name }) => words(name) === wanted))[0],
      ignored: table.columns.filter(({ name }) => LOCKS_OUT.test(words(name))),
    };
  }

  linksOf(table: HostTable): Link[] {
    return this.#links.get(table) ?? [];
  }

  /** The column that says who sees a table's rows, the scope that must hold its value, and the columns that this ignores. */
  accessTo(table: HostTable): (Way & { ignored: string[] }) | undefined {
    const key = keyOf(table);
    const ways = [...(key ? [{ column: key, to: table }] : []), ...this.linksOf(table)];
    const way = this.#nearest(ways, MAX_STEPS) ?? this.#own(ways);
    if (!way) return undefined;
    const ignored = [...new Set([table, ...way.through])].flatMap(({ name: owner, columns }) =>
      columns.filter(({ name }) => HIDES_ROWS.test(words(name))).map(({ name }) => `${owner}.${name}`),
    );
    return { ...way, ignored };
  }

  /** Of these links, the one with the fewest tables between it and a membership. */
  #nearest(links: Link[], steps: number): Way | undefined {
    return links
      .flatMap(({ column, to }) => {
        const scope = this.#membershipOf(to) ?? (steps > 0 ? this.#inherited(to, steps - 1) : undefined);
        return scope ? [{ column, to, ...scope }] : [];
      })
      .sort((a, b) => a.through.length - b.through.length)[0];
  }

  #inherited(table: HostTable, steps: number): Scope | undefined {
    const parent = table === this.users?.table ? undefined : this.#nearest(this.linksOf(table), steps);
    if (!parent) return undefined;
    const query = `SELECT ${keyOf(table)?.sql} AS id FROM ${table.sql} WHERE ${parent.column.sql} IN (${parent.query})`;
    return { query, through: [...parent.through, table] };
  }

  #membershipOf(table: HostTable): Scope | undefined {
    const { users } = this;
    if (!users || table === users.table) return undefined;
    const [people, things] = [users.table, table].map(({ name }) => singular(name).split("_").at(-1));
    for (const pairs of this.tables) {
      // Stars, votes and watchers pair people with things too, and give no access.
      const name = singular(pairs.name);
      const isNamedSo =
        MEMBERSHIP.test(name) || name.endsWith(`${people}_${things}`) || name.endsWith(`${things}_${people}`);
      const person = this.#personIn(this.linksOf(pairs));
      const thing = this.linksOf(pairs).find(({ to }) => to === table);
      // A membership also links to its role, which is not what one belongs to.
      if (isNamedSo && person && thing && things !== "role")
        return lookUp(thing.column, pairs, person.column);
    }
    // Or each person belongs to one, as with users.company_id.
    const own = this.linksOf(users.table).find(({ to }) => to === table && GROUPS.test(things ?? ""));
    return own && lookUp(own.column, users.table, users.key);
  }

  #own(links: Link[]): Way | undefined {
    const owner = this.#personIn(links);
    const { users } = this;
    return owner && users && { ...owner, ...lookUp(users.key, users.table, users.key) };
  }

  /** Of several people in a row, such as a member and who invited them, the one whom it is about. */
  #personIn(links: Link[]): Link | undefined {
    const people = links.filter(({ to }) => to === this.users?.table);
    return people.find(({ column }) => OWNER.test(words(column.name))) ?? people[0];
  }
}

/** The `ids` in the rows of `table` whose `person` is :subject. */
function lookUp(ids: HostColumn, table: HostTable, person: HostColumn): Scope {
  const query = `SELECT ${ids.sql} AS id FROM ${table.sql} WHERE ${person.sql} = :subject`;
  return { query, through: [table] };
}

function keyOf({ columns }: HostTable): HostColumn | undefined {
  const key = columns.filter(({ inKey }) => inKey);
  return key.length === 1 ? key[0] : undefined;
}

/** A table that people sign in by comes first, and then the most usual name. */
function usersAmong(tables: HostTable[]): HostTable | undefined {
  const rank = ({ name }: HostTable): number => PEOPLE.indexOf(singular(name).split("_").at(-1) ?? "");
  const signsIn = ({ columns }: HostTable): number =>
    Number(columns.some(({ name }) => SIGN_IN.test(words(name))));
  return tables
    .filter((table) => keyOf(table) && rank(table) >= 0)
    .sort((a, b) => signsIn(b) - signsIn(a) || rank(a) - rank(b) || a.name.length - b.name.length)[0];
}

function targetOf(
  { name, references }: HostColumn,
  tables: HostTable[],
  users: HostTable | undefined,
): HostTable | undefined {
  const isSame = (a: string | undefined, b: string): boolean => a?.toLowerCase() === b.toLowerCase();
  if (references) {
    const table = tables.find((one) => isSame(one.name, references.table));
    const key = table && keyOf(table);
    return key && isSame(references.column ?? key.name, key.name) ? table : undefined;
  }
  if (ANY_PERSON.test(words(name))) return users;
  // For comment_post_id, a table of comment posts comes before one of posts.
  const parts = /^(.+)_id$/.exec(words(name))?.[1]?.split("_") ?? [];
  return parts.map((_, from) => tableOf(parts.slice(from).join("_"), tables)).find(Boolean);
}

/** A name may have a prefix. Of wp_posts and old_posts, neither is taken. */
function tableOf(noun: string, tables: HostTable[]): HostTable | undefined {
  const named = tables.filter((table) => keyOf(table) && `_${singular(table.name)}`.endsWith(`_${noun}`));
  return named.length === 1 ? named[0] : named.find((table) => singular(table.name) === noun);
}
