import { isDeepStrictEqual } from "node:util";
import type { Clock } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import type { ApiClient } from "../../source/api/client.ts";
import type { Login, RequestTool } from "../../source/api/contract.ts";
import { whyNoJson } from "../../source/api/outcome.ts";
import { argumentsFrom, questionOf, showsItem } from "../../source/api/proof.ts";
import type { Rank } from "../../source/api/queue.ts";
import { BadArgument } from "../../source/api/template.ts";
import type { EventKind } from "../../source/catalog.ts";
import type { Row } from "../../source/contract.ts";
import type { LoggedEvent } from "../event.ts";
import { HostUnavailable } from "../refusal.ts";
import { isTimely, provenBy } from "../values.ts";
import type { Access } from "./access.ts";
import { needsOfScope } from "./check.ts";

/** What one request said of one event. Nothing of the app's answer is kept but this. */
export type AppAnswer =
  | { type: "yes"; shown: string[] }
  | { type: "refused"; status: number; isPage: boolean; wording: string }
  /** The row names no item, or one outside their scopes. That takes no request. */
  | { type: "no" }
  | { type: "bad_argument" | "unread" | "busy" | "none"; reason: string };

interface Asking {
  login: Login;
  rank?: Rank;
  /** What an earlier yes to the same person proved. */
  shownThen?: readonly string[];
  /** Called when the request's turn has come. It may throw, and nothing is then sent. */
  atTurn?(): void;
}

const NO_ITEM = new Error("the row names no item that they may ask about");

/** Makes an event's reading request as one person. It is "unread" if the host does not give its row. */
export async function askApp(
  { api, access, clock }: { api: ApiClient; access: Access; clock: Clock },
  kind: EventKind,
  event: LoggedEvent,
  { login, rank, shownThen = [], atTurn }: Asking,
): Promise<AppAnswer> {
  const tool = kind.confirmedBy as RequestTool;
  let row: Row | undefined;
  let values: Row = {
    ...Object.fromEntries(Object.keys(kind.fields).map((field) => [field, null])),
    ...event.data,
  };
  // The row is read at the last moment, so a name that was changed or reused meanwhile is not asked about. One that
  // has left the query is asked about as it was recorded.
  const presentArguments = async (): Promise<Row> => {
    atTurn?.();
    const check = access.newCheck();
    const present = await check.presentRow(kind, event);
    row = present?.row;
    values = row ?? values;
    const args = argumentsFrom(tool, values);
    const needs = args && [
      ...needsOfScope(tool.scope, args),
      ...needsOfScope(kind.scope, present?.scope ?? event.scope),
    ];
    if (!needs || (await check.keepHeld(login.subject, [needs], (all) => all)).length === 0) throw NO_ITEM;
    values = { ...values, ...args, subject: login.subject };
    return args;
  };

  const outcome = await api
    .send(login, questionOf(tool), presentArguments, rank)
    .catch((error: Error) => error);
  if (outcome instanceof BadArgument) return { type: "bad_argument", reason: outcome.message };
  if (outcome instanceof HostUnavailable) return { type: "unread", reason: messageOf(outcome.cause) };
  if (outcome === NO_ITEM) return { type: "no" };
  if (outcome instanceof Error) throw outcome;
  if (outcome.type === "unanswered")
    return { type: outcome.isBusy ? "busy" : "none", reason: outcome.reason };
  if (outcome.type === "text") return { type: "none", reason: whyNoJson(outcome) };
  if (outcome.type === "refused")
    return { type: "refused", status: outcome.status, isPage: outcome.isPage, wording: outcome.reason };

  const { answer, status } = outcome;
  try {
    if (!(await showsItem(tool, values, outcome, { isGone: !!kind.detect?.locate && !row }))) {
      // `found` may compare a value, such as a title, that was edited while the app was being asked.
      const again = row && (await access.newCheck().presentRow(kind, event))?.row;
      if (again && !isDeepStrictEqual(again, row))
        return { type: "unread", reason: "the row has just changed" };
      return { type: "refused", status, isPage: false, wording: Object.keys(answer ?? {}).join() };
    }
  } catch (error) {
    return { type: "none", reason: messageOf(error) };
  }
  return {
    type: "yes",
    shown: provenBy(kind, event, { answer, row, isTimely: isTimely(event, clock), shownThen }),
  };
}
