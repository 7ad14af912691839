import type { Connection } from "../auth/connections.ts";
import type { Core } from "../core.ts";
import { isSamePerson } from "../feed/members.ts";
import type { SubscriptionRecord } from "../webhooks/subscriptions/subscription.ts";
import { type Content, type Html, html } from "./html.ts";
import { badge, card, notice, relativeTime, table } from "./layout.ts";
import { type People, type Person, whoCorner } from "./people.ts";
import { Problem } from "./problem.ts";
import type { SignInPage } from "./sign-in.ts";
import type { Visit } from "./visit.ts";

const PATH = "/connections";
const RECENT_CALLS = 10;

/** A person's own connections. Someone who has lost membership can still see and end them. */
export class ConnectionsPage {
  constructor(
    private readonly core: Core,
    private readonly people: People,
    private readonly signIn: SignInPage,
  ) {}

  async show(visit: Visit): Promise<Response> {
    const { settings, subscriptions, clock } = this.core;
    const person = await this.people.at(visit);
    if (!person)
      return this.signIn.ask(visit, PATH, `Sign in to see what is connected to ${settings.name} as you.`);

    const all = this.#connectionsOf(person).reverse();
    const live = all.filter(({ revokedAt }) => revokedAt === null);
    const ended = all.find(
      ({ id, revokedAt }) => revokedAt !== null && id === visit.event.url.searchParams.get("ended"),
    );
    const watches = subscriptions
      .ofSubject(person.subject)
      .filter(({ endedAt, expiresAt }) => endedAt === null && expiresAt > clock.now());
    const none = html`<p>Nothing is connected. To connect an assistant, give it this address:</p>
      <p><code>${settings.publicUrl + settings.mcpPath}</code></p>`;

    return visit.show({
      title: "Your connections",
      wide: true,
      corner: whoCorner(visit, person, PATH),
      body: html`<h1>Your connections</h1>
        ${ended && notice("good", html`<bdi>${nameOf(ended)}</bdi> was disconnected. Nothing more will be sent to it.`)}
        ${live.length === 0 && card(none)}
        ${live.map((connection) => this.#card(visit, connection, watches))}`,
    });
  }

  async end(visit: Visit): Promise<Response> {
    const id = (await visit.readForm()).get("connection") ?? "";
    const person = await this.people.at(visit);
    if (!person)
      return this.signIn.ask(
        visit,
        PATH,
        "Nothing was ended, because you are signed out. Sign in and try again.",
      );
    if (!this.#connectionsOf(person).some((connection) => connection.id === id)) {
      throw new Problem(404, "You have no such connection", "Go back and reload the list.");
    }
    this.core.connections.revoke(id);
    return visit.redirect(visit.url(`${PATH}?${new URLSearchParams({ ended: id })}`));
  }

  #connectionsOf(person: Person): Connection[] {
    return this.core.connections
      .ofSubject(person.subject)
      .filter((connection) => isSamePerson(connection, person));
  }

  #card(visit: Visit, connection: Connection, watches: SubscriptionRecord[]): Html {
    const { id, kind, tools, createdAt, lastUsedAt } = connection;
    const when = (at: number | null): Content =>
      at === null ? "not yet" : relativeTime(at, this.core.clock.now());
    const watchRows = watches
      .filter(({ connectionId }) => connectionId === id)
      .map((watch) => [
        watched(watch),
        new URL(watch.url).host,
        [when(watch.lastDeliveryAt), failing(watch)],
      ]);
    const callRows = this.core.toolCalls
      .recent(id, RECENT_CALLS)
      .map(({ tool, outcome, calledAt }) => [
        html`<code>${tool}</code>`,
        badge(outcome === "ok" ? "good" : "warn", outcome),
        when(calledAt),
      ]);

    return card(html`<div class="row">
        <div>
          <h2><bdi>${nameOf(connection)}</bdi></h2>
          <p class="muted">${kind === "key" ? "Key made" : "Connected"} ${when(createdAt)} · Last used: ${when(lastUsedAt)}</p>
          <p class="muted">May use ${tools ? html`<code>${tools.join(", ")}</code>` : "every tool"}</p>
        </div>
        ${visit.form(`${PATH}/end`, { connection: id }, html`<button class="danger">End connection</button>`)}
      </div>
      <div class="stack tight"><h3>Watching</h3>${table(["Event", "Sent to", "Last delivered"], watchRows, "Nothing.")}</div>
      <div class="stack tight"><h3>Recent tool calls</h3>${table(["Tool", "Result", "When"], callRows, "None.")}</div>`);
  }
}

function nameOf({ label, id }: Connection): string {
  return label ?? id;
}

function watched({ name, arguments: json }: SubscriptionRecord): Html {
  const filters = Object.entries(JSON.parse(json)).map(
    ([field, value]) => `${field}: ${[value].flat().join(", ")}`,
  );
  return html`<code>${name}</code>${filters.map((filter) => html`<div class="muted">${filter}</div>`)}`;
}

function failing({ failedSince, lastError }: SubscriptionRecord): Content {
  return failedSince !== null && html` ${badge("bad", `failing: ${lastError}`)}`;
}
