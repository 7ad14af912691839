import type { Account } from "../../auth/accounts/accounts.ts";
import type { Core } from "../../core.ts";
import type { Member } from "../../feed/access/holder.ts";
import { accessInWords, findPeople } from "../../operator/admin/people.ts";
import { findConnections, findSubscriptions } from "../../operator/admin/records.ts";
import { probe } from "../../operator/check/probe.ts";
import { counted } from "../../operator/finding.ts";
import type { Listing } from "../../operator/query.ts";
import { SECOND } from "../../runtime/clock.ts";
import { type Content, html } from "../page/html.ts";
import { badge, card, notice } from "../page/layout.ts";
import type { PagePath } from "./address.ts";
import { connectionCells, failedSubscribesCard, subscriptionCells } from "./connections.ts";
import { type Cells, code, controls, type Frame, tableOf, titled } from "./frame.ts";

/** An admin must be able to offboard someone while the host hangs, so these pages do not wait long for it. */
const HOST_WAIT_MS = 2 * SECOND;

type Parts = Pick<Core, "settings" | "store" | "access" | "members" | "accounts">;

export async function peoplePage(frame: Frame, parts: Parts): Promise<Content> {
  const invite = html`<div class="fields">
    <label>User id in ${parts.settings.name}<input type="text" name="subject" value="${frame.typed.get("subject")}" required></label>
    <button class="primary">Make a sign-in code</button></div>`;
  const people = findPeople(parts.store, frame.filter, frame.now);
  const { found } = await askHost(parts, people.items);
  const list = frame.list({
    title: "People",
    about: "Everyone who has a key, a connection, a sign-in or a code, or lately had a connection.",
    filters: { state: ["State", ["invited", "linked", "suspended"]], subject: ["User id"] },
    rows: people,
    cells: (person) => ({
      Person: [frame.who(person.subject), html`<bdi>${found.get(person.subject)?.name ?? person.name}</bdi>`],
      Has: [
        accessInWords({ ...person, accounts: 0 }) || "No connection",
        person.suspended > 0 && [" ", badge("warn", "suspended")],
      ],
      Account: accountBadge(parts.accounts.find(person.subject)),
      "Last used": frame.when(person.lastUsedAt),
    }),
  });
  return [card(html`<h2>Invite someone</h2>${frame.form("invite", {}, invite)}`), list];
}

export async function personPage(frame: Frame, parts: Parts): Promise<Content> {
  const { settings, store, accounts } = parts;
  const { subject } = frame.filter;
  if (subject === undefined) return peoplePage(frame, parts);
  const { found, failed } = await askHost(parts, [{ subject }]);
  const member = found.get(subject);
  const standing = failed?.text ?? `${member ? "A" : "Not a"} member of ${settings.name}.`;
  const [person] = findPeople(store, { subject }, frame.now).items;
  const [has, toEnd] = [accessInWords(person), accessInWords(person, settings.auth.outside)];
  const account = accounts.find(subject);
  const heading = html`<bdi>${member?.name ?? person?.name ?? subject}</bdi>`;
  const about = titled(heading, html`User id <bdi>${subject}</bdi>. <bdi>${standing}</bdi>`, [
    html`<p>${has ? `They have ${has}.` : "They have no way in."}</p>`,
    account &&
      html`<p>${accountBadge(account)} Account${account.name && html` <bdi>${account.name}</bdi>,`} linked ${frame.when(account.linkedAt)}.</p>`,
    suspensionNotice(person?.suspended ?? 0),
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
  ]);

  type CellsOf<Row> = (frame: Frame, row: Row) => Cells;
  function firstPage<Row>(
    title: string,
    path: PagePath,
    { items, older }: Listing<Row>,
    cells: CellsOf<Row>,
  ) {
    const table = tableOf(items.map((row) => cells(frame, row)));
    return card(html`<h2>${title}</h2>${table}${older && frame.more(path, { subject }, "Show all")}`);
  }
  const connections = await findConnections(store, { subject });
  const subscriptions = await findSubscriptions(store, { subject, state: "live" }, frame.now);
  return [
    about,
    firstPage("Connections", "/admin/connections", connections, connectionCells),
    firstPage("Live subscriptions", "/admin/subscriptions", subscriptions, subscriptionCells),
    failedSubscribesCard(frame, store),
  ];
}

/** Asks the host who these people are, one at a time, until it fails or the page has waited enough. */
async function askHost(parts: Parts, people: { subject: string }[]) {
  const found = new Map<string, Member | undefined>();
  const late = AbortSignal.timeout(HOST_WAIT_MS);
  const fails = `${parts.settings.name} cannot say whether they are a member`;
  const { failed } = await probe(
    parts,
    { step: "member", fails, remedy: "", patienceMs: HOST_WAIT_MS },
    async () => {
      for (const { subject } of people)
        if (!late.aborted) found.set(subject, await parts.members.find(subject));
    },
  );
  return { found, failed };
}

function suspensionNotice(suspended: number): Content {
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
