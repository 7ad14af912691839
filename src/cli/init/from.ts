import { UsageError } from "../../runtime/errors.ts";
import { apiSchema } from "../../source/api/config.ts";
import { advise, inert } from "../common/output.ts";
import { ask, canAsk } from "./ask.ts";
import { type DraftTable, findCandidates, reasonToSkip } from "./candidates.ts";
import { type Database, sourceKeys } from "./database.ts";
import { draftConfig } from "./draft.ts";
import { writeNewFiles } from "./files.ts";
import { Guesses } from "./guesses.ts";

/** Drafts a config for the tables that the user picks, and returns their names. */
export async function writeDraft(
  { address, tables }: Database,
  { config: configPath, tables: list, url }: { config: string; tables?: string; url?: string },
): Promise<string[]> {
  const [wrongUrl] = apiSchema.shape.url.optional().safeParse(url).error?.issues ?? [];
  if (wrongUrl) throw new UsageError(`--url: ${wrongUrl.message}`);
  const guesses = new Guesses(tables);
  const candidates = findCandidates(tables, guesses);
  const lines = [
    ...candidates.map(({ label, title }) => `  ${label}${title ? ` (titled by ${title.name})` : ""}`),
    ...tables
      .filter(reasonToSkip)
      .map((table) => `  ${table.name} cannot be drafted: ${reasonToSkip(table)}`),
  ];
  const listing = `This database has ${lines.length > 0 ? "these tables:" : "no table."}\n${lines.map(inert).join("\n")}`;
  if (candidates.length === 0) throw new UsageError(`${listing}\nThere is nothing to draft an event from.`);

  if (list === undefined && canAsk()) advise(listing);
  const answer = list ?? (await ask("Whose new rows should wake an agent? Put commas between the tables."));
  const names = answer?.split(",").flatMap((name) => name.trim() || []) ?? [];
  if (names.length === 0)
    throw new UsageError(
      `${listing}\nPick those whose new rows should wake an agent, with --tables NAME,NAME`,
    );

  function tableNamed(name: string): DraftTable {
    const found =
      candidates.find(({ label }) => label === name) ??
      candidates.find(({ label }) => label.toLowerCase() === name.toLowerCase());
    if (found) return found;
    throw new UsageError(`${listing}\n"${inert(name)}" is not one of those that can be drafted.`);
  }
  const picked = [...new Set(names.map(tableNamed))];
  const app = { where: sourceKeys(address, configPath), dialect: address.type, apiUrl: url };
  writeNewFiles({ [configPath]: draftConfig(app, picked, guesses) });
  return picked.map(({ label }) => inert(label));
}
