import type { Approval } from "../../auth/approvals.ts";
import type { Connection } from "../../auth/connections.ts";
import type { ToolCall, ToolCalls } from "../../auth/tool-calls.ts";
import { mayCall } from "../../feed/caller.ts";
import {
  isIdle,
  type ListedWatch,
  summarizeArguments,
  type WatchList,
  type WatchSummary,
} from "../../feed/watch-list.ts";
import {
  type SubscriptionStanding,
  type SubscriptionState,
  subscriptionsOf,
} from "../../operator/subscriptions.ts";
import { type Clock, DAY } from "../../runtime/clock.ts";
import { describe, inWords } from "../../runtime/words.ts";
import { type Catalog, INCLUDE_OWN_ARGUMENT, SKIP_OWN_ARGUMENT } from "../../source/catalog.ts";
import type { Store } from "../../store/store.ts";
import { watchOf } from "../../webhooks/subscriptions/resume.ts";
import { type Content, type Html, html } from "../page/html.ts";
import { badge, card, notice, type Tone, table } from "../page/layout.ts";
import { PATHS, withQuery } from "../page/paths.ts";
import type { PageVisit } from "./page-visit.ts";

const CALL_COLUMNS = ["What", "Result", "When"];
const RECENT = { changes: 50, reads: 10 };

const LAPSED_SHOWN_MS = 7 * DAY;

const HOW: Record<ListedWatch["mode"], [going: string, gone: string]> = {
  poll: ["It checks now and then", "It no longer checks"],
  stream: ["It keeps a line open", "Its line is closed"],
  wait: ["It waits for the next one", "It no longer waits"],
  webhook: ["It is sent each one", "It was sent each one"],
};

const TROUBLES: Partial<Record<SubscriptionState, [Tone, string, advice: string]>> = {
  failing: ["bad", "Not arriving", "Your assistant is not taking them. They are tried again."],
  throttled: ["warn", "Delayed", "Your assistant has asked for a pause."],
  lapsed: ["warn", "Ran out", "Your assistant did not renew it. Ask it to watch for this again."],
};

const STOPPED = "Stopped. It gets nothing more through that watch until you allow it again.";
const ALLOWED =
  "Allowed again. The watch may not restart by itself, so ask your assistant to watch for it again. If it goes on from where it left off, as one that checks now and then does, it also gets what happened while the watch was stopped.";
const SUSPENDED =
  "This connection is suspended, because your account lost its access. If that is back, connect your assistant again.";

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

/** Whether its rights are stored here. Those of any other come with each request, from an outside issuer or the host app. */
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

export interface CardParts {
  catalog: Catalog;
  upstream: object | undefined;
  clock: Clock;
  store: Store;
  watchList: WatchList;
  toolCalls: ToolCalls;
}

/** One connection on /connections, in words for someone who has never seen the config. */
export class ConnectionCard {
  constructor(
    private readonly parts: CardParts,
    private readonly visit: PageVisit,
    private readonly connection: Connection,
  ) {}

  render(name: string): Html {
    const { id, kind, createdAt, lastUsedAt, suspendedAt } = this.connection;
    const link = (path: string, text: string, tone = ""): Html =>
      html`<a class="button ${tone}" href="${this.visit.url(withQuery(path, { connection: id }))}">${text}</a>`;
    const listed = this.parts.watchList.ofConnection(id);
    const watches = [...this.#webhookRows(), ...this.#listedRows(listed)];
    const changes = this.#callRows(true, RECENT.changes);
    const reads = this.#callRows(false, RECENT.reads);

    return card(
      html`<div class="row">
        <div>
          <h2><bdi>${name}</bdi></h2>
          <p class="muted">${kind === "key" ? "Key made" : "Connected"} ${this.visit.when(createdAt)} ·
            ${lastUsedAt === null ? "Not used yet" : ["Last used ", this.visit.when(lastUsedAt)]}</p>
        </div>
        <div class="actions">
          ${isOurs(this.connection) && link(PATHS.change, "Change")}${link(PATHS.end, "End connection", "danger")}
        </div>
      </div>
      ${this.#news(listed)}
      ${suspendedAt !== null && notice("warn", SUSPENDED)}
      ${this.#rights()}
      <div class="stack tight"><h3>Watching</h3>${table(["For", "How", "Latest", ""], watches, "Nothing.")}</div>
      ${changes.length > 0 && changesTable(changes)}
      ${reads.length > 0 && html`<details><summary>What it read lately</summary>${table(CALL_COLUMNS, reads, "")}</details>`}`,
      id,
    );
  }

  /** Someone who has just ended a misbehaving assistant needs to see what it did. */
  renderEnded(): Content {
    const { revokedAt } = this.connection;
    const changes = revokedAt === null ? [] : this.#callRows(true, RECENT.changes);
    if (revokedAt === null || changes.length === 0) return undefined;
    return card(html`<div><h2><bdi>${nameOf(this.connection)}</bdi></h2><p class="muted">Ended ${this.visit.when(revokedAt)}</p></div>
      ${changesTable(changes)}`);
  }

  #rights(): Html {
    const { tools, acts, asks } = this.connection;
    const list = (names: readonly string[] | "all"): string =>
      names === "all" ? "all that you can" : names.map((name) => this.#titleOf(name)).join(", ") || "nothing";
    const { catalog, upstream } = this.parts;
    // A key or token lists tools without saying which of them write. One that is not ours may be an upstream's that does.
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

  /** Says what was just done only if it still holds, since the page can be reloaded much later. */
  #news(listed: ListedWatch[]): Content {
    const query = this.visit.query;
    if (query.get("connection") !== this.connection.id) return undefined;
    const isStopped = listed.some(({ id, stoppedAt }) => id === query.get("watch") && stoppedAt !== null);
    const done = query.get("done");
    if (done === "saved") return notice("good", "Saved. It may now do what is listed here.");
    if (done === "stopped" && isStopped) return notice("good", STOPPED);
    return done === "allowed" && !isStopped && notice("good", ALLOWED);
  }

  /** The live webhooks, and those that ran out lately and were not followed by another for the same event. */
  #webhookRows(): Content[][] {
    const { store, clock, catalog } = this.parts;
    const all = subscriptionsOf(store, this.connection.id, clock.now());
    const isShown = ({ name, state, overAt }: SubscriptionStanding, index: number): boolean =>
      overAt === null ||
      (state === "lapsed" &&
        clock.now() - overAt < LAPSED_SHOWN_MS &&
        !all.slice(index + 1).some((later) => later.name === name));
    return all.filter(isShown).map(({ id, name, url, state, overAt, lastDeliveryAt, ...subscription }) => {
      const kind = catalog.events.get(name);
      const watch = kind && watchOf(kind, subscription);
      const latest =
        lastDeliveryAt === null ? "Nothing sent yet" : ["Sent ", this.visit.when(lastDeliveryAt)];
      const trouble = TROUBLES[state];
      return [
        this.#watched(name, watch ? summarizeArguments(watch) : []),
        destination(id, new URL(url).host),
        [
          latest,
          trouble && [" ", badge(trouble[0], trouble[1]), html`<div class="muted">${trouble[2]}</div>`],
        ],
        overAt === null && this.#button(PATHS.stop, id, "Stop"),
      ];
    });
  }

  #listedRows(listed: ListedWatch[]): Content[][] {
    const { catalog, clock } = this.parts;
    const isStillGiven = ({ name }: ListedWatch): boolean => {
      const kind = catalog.events.get(name);
      return kind !== undefined && mayCall(this.connection, kind.tool);
    };
    return listed.filter(isStillGiven).map((watch) => {
      const { id, name, summary, mode, host, askedAt, stoppedAt } = watch;
      const [going, gone] = HOW[mode];
      const isOver = stoppedAt !== null || isIdle(watch, clock.now());
      const what = this.#watched(name, JSON.parse(summary));
      const how = host ? destination(id, host) : isOver ? gone : going;
      if (stoppedAt === null)
        return [what, how, ["Asked ", this.visit.when(askedAt)], this.#button(PATHS.stop, id, "Stop")];
      const stopped = [badge("muted", "Stopped by you"), " ", this.visit.when(stoppedAt)];
      return [what, how, stopped, this.#button(PATHS.allow, id, "Allow again")];
    });
  }

  #watched(name: string, summary: WatchSummary): Html {
    const lines = summary.map(({ field, values, count }) => {
      if (field === SKIP_OWN_ARGUMENT && count === 0) return "Not what you did yourself";
      if (field === INCLUDE_OWN_ARGUMENT && count === 0) return "Also what it did itself";
      return `${inWords(field)}: ${values.join(", ")}${count > values.length ? ` and ${count - values.length} more` : ""}`;
    });
    const what = describe(this.parts.catalog.events.get(name) ?? { name });
    return html`${what}${lines.map((line) => html`<div class="muted">${line}</div>`)}`;
  }

  #callRows(writes: boolean, limit: number): Content[][] {
    return this.parts.toolCalls
      .recent(this.connection.id, { writes, limit })
      .map(({ tool, outcome, reason, calledAt, ...aim }) => [
        [this.#titleOf(tool), html`<div>${itemLink(aim)}</div>`],
        [badge(...RESULTS[outcome]), reason && html`<div class="muted"><bdi>${reason}</bdi></div>`],
        this.visit.when(calledAt),
      ]);
  }

  #titleOf(name: string): string {
    return this.parts.catalog.tools.get(name)?.title ?? inWords(name);
  }

  #button(path: string, watch: string, text: string): Html {
    const button = html`<button class="link">${text}</button>`;
    return this.visit.form(path, { connection: this.connection.id, watch }, button);
  }
}

/** A callback's path is a secret, so the end of its id tells two webhooks at one host apart. */
function destination(id: string, host: string): Html {
  return html`Sent to ${host} <div class="muted">Watch ${id.slice(-4)}</div>`;
}

function changesTable(rows: Content[][]): Html {
  return html`<div class="stack tight"><h3>Changes made as you</h3>${table(CALL_COLUMNS, rows, "")}</div>`;
}
