import assert from "node:assert/strict";
import { why } from "../../../src/operator/why/why.ts";
import { isServing } from "../../../src/store/lock.ts";
import { until } from "../../support/wait.ts";
import { beside } from "../rig.ts";

export const findingsOf = ({ sections }) => sections.flatMap(({ findings }) => findings);

export const textOf = (diagnosis) =>
  findingsOf(diagnosis)
    .map(({ status, step, text, remedy = "" }) => `${status} ${step}: ${text} ${remedy}`)
    .join("\n");

/** Asks as the command does, on a store that refuses writes. No answer may advise giving access. */
export async function ask(desk, question = {}) {
  const diagnosis = await beside(desk, (core) => {
    core.store.db.pragma("query_only = ON");
    return why(core, { subject: "ada", ...question }, isServing(desk.options.dataDir));
  });
  assert.doesNotMatch(textOf(diagnosis), /give them|grant them|add them to/i);
  return diagnosis;
}

/** Waits until it is stored who could see each event. */
export const answered = (desk) => until(() => desk.query("SELECT 1 FROM verdicts WHERE isOpen").length === 0);

/** Waits until every event has also had its first turn with every subscription. */
export async function settled(desk) {
  const unfinished = `SELECT 1 FROM fanOut WHERE throughSeq < (SELECT max(seq) FROM events)
    UNION SELECT 1 FROM subscriptions WHERE endedAt IS NULL AND backlog <> '[]'`;
  await until(() => desk.query(unfinished).length === 0);
  await answered(desk);
}
