import type { Approval } from "../../auth/approvals.ts";
import type { Connection } from "../../auth/connections.ts";
import type { ToolCall } from "../../auth/tool-calls.ts";
import type { Core } from "../../core.ts";
import { mayCall } from "../../feed/caller.ts";
import { type ListedWatch, summarizeArguments, type WatchSummary } from "../../feed/watch-list.ts";
import { describe, inWords } from "../../runtime/words.ts";
import { INCLUDE_OWN_ARGUMENT, SKIP_OWN_ARGUMENT } from "../../source/catalog.ts";
import type { Subscription } from "../../webhooks/subscriptions/subscription.ts";
import { type Content, type Html, html } from "../page/html.ts";
import { badge, card, relativeTime, type Tone, table } from "../page/layout.ts";
import { CONNECTIONS_PATH, withQuery } from "../page/paths.ts";
import type { Visit } from "../page/visit.ts";

export const END_PATH = `${CONNECTIONS_PATH}/end`;
export const RIGHTS_PATH = `${CONNECTIONS_PATH}/change`;
export const STOP_PATH = `${CONNECTIONS_PATH}/stop`;
export const ALLOW_PATH = `${CONNECTIONS_PATH}/allow`;

const CALL_COLUMNS = ["What", "Result", "When"];
const RECENT = { changes: 50, reads: 10 };

const HOW: Record<ListedWatch["mode"], string> = {
  poll: "It checks now and then",
  stream: "It keeps a line open",
  wait: "It waits for the next one",
  webhook: "It is sent each one",
};

export const RESULTS: Record<Approval["outcome"], [Tone, string]> = {
  ok: ["good", "Done"],
  refused: ["warn", "Refused"],
  invalid: ["warn", "Not understood"],
  failed: ["bad", "Failed"],
  unknown: ["bad", "May have happened"],
  waiting: ["warn", "Not done yet"],
  sending: ["warn", "Being sent"],
  declined: ["muted", "Declined"],
  expired: ["muted", "Expired"],
};

/** Whether we hold its rights. Otherwise they come with each request, from whoever vouches for it. */
export function isOurs({ kind }: Connection): boolean {
  return kind === "grant" || kind === "key";
}

export function nameOf({ label, kind }: Connection): string {
  return label ?? (kind === "key" ? "A key with no name" : "An app with no name");
}

/** The second of two live connections with one name is "Name (2)". */
export function distinctName(id: string, oldestFirst: Connection[]): string {
  const name = nameOf(oldestFirst.find((one) => one.id === id) as Connection);
  const namesakes = oldestFirst.filter((one) => one.revokedAt === null && nameOf(one) === name);
  const place = namesakes.findIndex((one) => one.id === id);
  return place > 0 ? `${name} (${place + 1})` : name;
}

/** What a write was aimed at. */
export function itemLink({ item, link }: Pick<ToolCall, "item" | "link">): Content {
  return link
    ? html`<a href="${link}"><bdi>${item ?? "The item"}</bdi></a>`
    : item && html`<bdi>${item}</bdi>`;
}

/** One connection on /connections, in words for someone who has never seen the config. */
export class ConnectionCard {
  constructor(
    private readonly core: Pick<
      Core,
      "catalog" | "upstream" | "clock" | "subscriptions" | "watchList" | "toolCalls"
    >,
    private readonly visit: Visit,
    private readonly connection: Connection,
  ) {}

  #subscriptions(): Subscription[] {
    const { id, subject } = this.connection;
    return this.core.subscriptions
      .ofOwner({ connectionId: id, subject })
      .filter(({ connectionId, expiresAt }) => connectionId === id && expiresAt > this.core.clock.now());
  }

  render(name: string): Html {
    const { id, kind, createdAt, lastUsedAt } = this.connection;
    const link = (path: string, text: string, tone = ""): Html =>
      html`<a class="button ${tone}" href="${this.visit.url(withQuery(path, { connection: id }))}">${text}</a>`;
    const watches = [...this.#subscriptions().map((one) => this.#webhookRow(one)), ...this.#listedRows()];
    const changes = this.#callRows(true, RECENT.changes);
    const reads = this.#callRows(false, RECENT.reads);

    return card(html`<div class="row">
        <div>
          <h2><bdi>${name}</bdi></h2>
          <p class="muted">${kind === "key" ? "Key made" : "Connected"} ${this.#when(createdAt)} ·
            ${lastUsedAt === null ? "Not used yet" : ["Last used ", this.#when(lastUsedAt)]}</p>
        </div>
        <div class="actions">
          ${isOurs(this.connection) && link(RIGHTS_PATH, "Change")}${link(END_PATH, "End connection", "danger")}
        </div>
      </div>
      ${this.#rights()}
      <div class="stack tight"><h3>Watching</h3>${table(["For", "How", "Latest", ""], watches, "Nothing.")}</div>
      ${changes.length > 0 && changesTable(changes)}
      ${reads.length > 0 && html`<details><summary>What it read lately</summary>${table(CALL_COLUMNS, reads, "")}</details>`}`);
  }

  /** Someone who has just ended a misbehaving assistant needs to see what it did. */
  renderEnded(): Content {
    const { revokedAt } = this.connection;
    const changes = this.#callRows(true, RECENT.changes);
    if (revokedAt === null || changes.length === 0) return undefined;
    return card(html`<div><h2><bdi>${nameOf(this.connection)}</bdi></h2><p class="muted">Ended ${this.#when(revokedAt)}</p></div>
      ${changesTable(changes)}`);
  }

  #rights(): Html {
    const { tools, acts, asks } = this.connection;
    const list = (names: readonly string[] | "all"): string =>
      names === "all" ? "all that you can" : names.map((name) => this.#titleOf(name)).join(", ") || "nothing";
    const { catalog, upstream } = this.core;
    // A key or token names a tool for either use, and only the upstream server knows which one its tools have.
    const mayWrite = (name: string): boolean =>
      catalog.tools.has(name) ? writes(name) : upstream !== undefined;
    const writes = (name: string): boolean => catalog.tools.get(name)?.writes === true;
    const reading = tools?.filter((name) => !writes(name));
    const writing = acts === "all" ? acts : acts.filter(mayWrite);
    const asking = asks === "all" ? writing : asks;
    const allowed =
      asks === "all" ? [] : writing === "all" ? writing : writing.filter((name) => !asks.includes(name));
    return html`<div>
      <p><strong>May read:</strong> ${list(reading ?? "all")}</p>
      ${(allowed.length > 0 || asking.length === 0) && html`<p><strong>May change:</strong> ${list(allowed)}</p>`}
      ${asking.length > 0 && html`<p><strong>May change, if you approve:</strong> ${list(asking)}</p>`}
    </div>`;
  }

  #webhookRow({ id, name, watch, url, lastDeliveryAt, failedSince, lastError }: Subscription): Content[] {
    const latest = lastDeliveryAt === null ? "Nothing sent yet" : ["Sent ", this.#when(lastDeliveryAt)];
    const failing =
      failedSince !== null && html` <span title="${lastError}">${badge("bad", "Not arriving")}</span>`;
    return [
      this.#watched(name, summarizeArguments(watch)),
      `Sent to ${new URL(url).host}`,
      [latest, failing],
      this.#button(STOP_PATH, id, "Stop"),
    ];
  }

  #listedRows(): Content[][] {
    const { watchList, catalog } = this.core;
    const isStillGiven = ({ name }: ListedWatch): boolean => {
      const kind = catalog.events.get(name);
      return kind !== undefined && mayCall(this.connection, kind.tool);
    };
    return watchList
      .ofConnection(this.connection.id)
      .filter(isStillGiven)
      .map(({ id, name, summary, mode, askedAt, stoppedAt }) => [
        this.#watched(name, JSON.parse(summary)),
        stoppedAt === null ? HOW[mode] : badge("muted", "Stopped by you"),
        stoppedAt === null ? ["Asked ", this.#when(askedAt)] : ["Stopped ", this.#when(stoppedAt)],
        stoppedAt === null
          ? this.#button(STOP_PATH, id, "Stop")
          : this.#button(ALLOW_PATH, id, "Allow again"),
      ]);
  }

  #watched(name: string, summary: WatchSummary): Html {
    const lines = summary.map(({ field, values, count }) => {
      if (field === SKIP_OWN_ARGUMENT && count === 0) return "Not what you did yourself";
      if (field === INCLUDE_OWN_ARGUMENT && count === 0) return "Also what it did itself";
      return `${inWords(field)}: ${values.join(", ")}${count > values.length ? ` and ${count - values.length} more` : ""}`;
    });
    const what = describe(this.core.catalog.events.get(name) ?? { name });
    return html`${what}${lines.map((line) => html`<div class="muted">${line}</div>`)}`;
  }

  #callRows(writes: boolean, limit: number): Content[][] {
    return this.core.toolCalls
      .recent(this.connection.id, { writes, limit })
      .map(({ tool, outcome, reason, calledAt, ...aim }) => [
        [this.#titleOf(tool), html`<div>${itemLink(aim)}</div>`],
        [badge(...RESULTS[outcome]), reason && html`<div class="muted"><bdi>${reason}</bdi></div>`],
        this.#when(calledAt),
      ]);
  }

  #titleOf(name: string): string {
    return this.core.catalog.tools.get(name)?.title ?? inWords(name);
  }

  #button(path: string, watch: string, text: string): Html {
    return this.visit.form(
      path,
      { connection: this.connection.id, watch },
      html`<button class="link">${text}</button>`,
    );
  }

  #when(at: number): Html {
    return relativeTime(at, this.core.clock.now());
  }
}

function changesTable(rows: Content[][]): Html {
  return html`<div class="stack tight"><h3>Changes made as you</h3>${table(CALL_COLUMNS, rows, "")}</div>`;
}
