import type { Account } from "../../auth/accounts/accounts.ts";
import type { Core } from "../../core.ts";
import { accessInWords, findPeople, type PersonRecord } from "../../operator/admin/people.ts";
import { findConnections, findSubscriptions } from "../../operator/admin/records.ts";
import { counted, reasonOf } from "../../operator/finding.ts";
import type { Listing } from "../../operator/query.ts";
import { SECOND } from "../../runtime/clock.ts";
import { within } from "../../runtime/deadline.ts";
import { type Content, type Html, html } from "../page/html.ts";
import { badge, card, notice, table } from "../page/layout.ts";
import {
  CONNECTION_COLUMNS,
  connectionCells,
  failedSubscribesCard,
  SUBSCRIPTION_COLUMNS,
  subscriptionCells,
} from "./connections.ts";
import { code, controls, type Frame, type PagePath, titled } from "./frame.ts";

/** Someone can be offboarded while the host hangs, so their page does not wait long for it. */
const HOST_WAIT_MS = 2 * SECOND;

type Cells<Row> = (frame: Frame, row: Row) => Content[];
type Parts = Pick<Core, "settings" | "store" | "members" | "accounts">;

export async function peoplePage(frame: Frame, parts: Parts): Promise<Content> {
  const invite = html`<div class="fields">
    <label>User id in ${parts.settings.name}<input type="text" name="subject" value="${frame.typed.get("subject")}" required></label>
    <button class="primary">Make a sign-in code</button></div>`;
  const people = findPeople(parts.store, frame.filter, frame.now);
  const answers = await askHost(
    parts,
    people.items.map(({ subject }) => subject),
  );
  return [
    card(html`<h2>Invite someone</h2>${frame.form("invite", {}, invite)}`),
    titled(
      "People",
      "Everyone who has a key, a connection, a sign-in or a code, or lately had a connection.",
      [
        frame.filters({ state: ["State", ["invited", "linked", "suspended"]], subject: ["User id"] }),
        frame.paged(people, ["Person", "Has", "Account", "Last used"], (person) => [
          [frame.who(person.subject), html`<bdi>${answers.get(person.subject)?.name ?? person.name}</bdi>`],
          [
            accessInWords({ ...person, accounts: 0 }) || "No connection",
            " ",
            person.suspended > 0 && badge("warn", "suspended"),
          ],
          accountBadge(parts.accounts.find(person.subject)),
          frame.when(person.lastUsedAt),
        ]),
      ],
    ),
  ];
}

export async function personPage(frame: Frame, parts: Parts): Promise<Content> {
  const { subject } = frame.filter;
  if (subject === undefined) return peoplePage(frame, parts);
  const [answers, connections, subscriptions] = await Promise.all([
    askHost(parts, [subject]),
    findConnections(parts.store, { subject }),
    findSubscriptions(parts.store, { subject, state: "live" }, frame.now),
  ]);
  const { name, standing = `${parts.settings.name} did not answer in time.` } = answers.get(subject) ?? {};
  const [person] = findPeople(parts.store, { subject }, frame.now).items;
  const has = accessInWords(person);
  const toEnd = accessInWords(person, parts.settings.auth.outside);
  const account = parts.accounts.find(subject);
  const listed = <Row>(
    title: string,
    path: PagePath,
    list: Listing<Row>,
    columns: string[],
    cells: Cells<Row>,
  ) => {
    const rows = list.items.map((row) => cells(frame, row));
    const all = list.older && frame.more(path, { subject }, "Show all");
    return card(html`<h2>${title}</h2>${table(columns, rows, "There are none.")}${all}`);
  };
  return [
    titled(
      html`<bdi>${name ?? person?.name ?? subject}</bdi>`,
      html`User id <bdi>${subject}</bdi>. <bdi>${standing}</bdi>`,
      [
        html`<p>${has ? `They have ${has}.` : "They have no way in."}</p>`,
        account &&
          html`<p>${accountBadge(account)} Account${account.name && html` <bdi>${account.name}</bdi>,`} linked ${frame.when(account.linkedAt)}.</p>`,
        person && suspensionOf(person),
        controls(
          frame.more("/admin/why", { subject }, "Why did nothing arrive?"),
          frame.more("/admin/deliveries", { subject }, "Deliveries"),
          frame.more("/admin/calls", { subject }, "Tool calls"),
          frame.more("/admin/calls", { subject, state: "writes" }, "Writes"),
        ),
        controls(
          frame.action("invite", { subject }, "Make a sign-in code"),
          toEnd &&
            frame.confirmed("offboard", { subject }, "Offboard", `This ends ${toEnd}. It cannot be undone.`),
        ),
      ],
    ),
    listed("Connections", "/admin/connections", connections, CONNECTION_COLUMNS, connectionCells),
    listed(
      "Live subscriptions",
      "/admin/subscriptions",
      subscriptions,
      SUBSCRIPTION_COLUMNS,
      subscriptionCells,
    ),
    failedSubscribesCard(frame, parts.store),
  ];
}

/** Who the app says that they are. It is asked about one at a time, until it fails or the page has waited enough. */
async function askHost({ members, settings }: Parts, subjects: string[]) {
  const answers = new Map<string, { name?: string; standing: string }>();
  const late = AbortSignal.timeout(HOST_WAIT_MS);
  async function askEach(): Promise<void> {
    for (const subject of subjects) {
      if (late.aborted) return;
      try {
        const member = await members.find(subject);
        answers.set(subject, {
          name: member?.name,
          standing: `${member ? "A" : "Not a"} member of ${settings.name}.`,
        });
      } catch (error) {
        return void answers.set(subject, {
          standing: `${settings.name} cannot say whether they are a member: ${reasonOf(error)}`,
        });
      }
    }
  }
  await within(HOST_WAIT_MS, askEach());
  return answers;
}

function suspensionOf({ suspended }: PersonRecord): Html | false {
  const advice = html`Wakeline suspended ${counted(suspended, "credential")} when this user left, or their id passed to someone else.
    If the same person is back, run ${code("wakeline resume")} with their id.`;
  return suspended > 0 && notice("warn", advice);
}

function accountBadge(account: Account | undefined): Content {
  if (!account) return undefined;
  if (account.suspendedAt !== null) return badge("warn", "suspended");
  return account.state === "linked"
    ? badge("good", "linked")
    : badge("bad", account.state === "elsewhere" ? "linked elsewhere" : `token ${account.state}`);
}
