import type { Auth } from "../auth/auth.ts";
import { isLoopback } from "../auth/oauth/client-metadata.ts";
import { OAuthError } from "../auth/oauth/errors.ts";
import { OAUTH_PATHS } from "../auth/oauth/metadata.ts";
import type { Authorization } from "../auth/oauth/server.ts";
import type { Core } from "../core.ts";
import { type Content, type Html, html } from "./html.ts";
import { card, notice } from "./layout.ts";
import { type People, type Person, whoCorner } from "./people.ts";
import { Problem } from "./problem.ts";
import type { SignInPage } from "./sign-in.ts";
import type { Visit } from "./visit.ts";

export const CONSENT_PATH = "/oauth/consent";

/** A tool, and the events that come with it. */
interface Choice {
  tool: string;
  description: string | undefined;
  events: { name: string; description: string }[];
}

/** The authorization endpoint as a person meets it. Every request is asked about: no consent is remembered. */
export class ConsentPage {
  constructor(
    private readonly core: Core,
    private readonly server: NonNullable<Auth["server"]>,
    private readonly people: People,
    private readonly signIn: SignInPage,
  ) {}

  show(visit: Visit): Promise<Response> {
    return this.#answer(visit, visit.event.url.searchParams.toString());
  }

  async decide(visit: Visit): Promise<Response> {
    const form = await visit.readForm();
    return this.#answer(visit, new URLSearchParams(form.get("request") ?? "").toString(), form);
  }

  async #answer(visit: Visit, query: string, form?: URLSearchParams): Promise<Response> {
    const request = await (await this.server()).authorize(query).catch(explain);
    if (request instanceof Response) return request;
    if (form?.get("decision") === "deny") return request.deny();

    const here = `${OAUTH_PATHS.authorization}?${query}`;
    const person = await this.people.at(visit);
    const client = html`<bdi>${request.clientName}</bdi>`;
    const { name } = this.core.settings;
    if (!person)
      return this.signIn.ask(visit, here, html`Sign in to connect <strong>${client}</strong> to ${name}.`);

    const choices = await this.#choices(person);
    const ticked = choices.map(({ tool }) => tool).filter((tool) => form?.getAll("tool").includes(tool));
    const problem = form && problemWith(form, person, ticked);
    if (form && !problem) return request.allow(person, ticked);

    const cancel = html`<button name="decision" value="deny">Cancel</button>`;
    const fields =
      choices.length === 0
        ? [
            notice("bad", `Your account has access to nothing in ${name}. Ask whoever runs this server.`),
            cancel,
          ]
        : html`${problem && notice("bad", problem)}
          <fieldset><legend>It will be able to</legend>${choices.map((choice) => checkbox(choice, !form))}</fieldset>
          <p class="muted">It can only read, and only what you can see. You can end this at any time under
            <a href="${visit.url("/connections")}">your connections</a>.</p>
          <div class="actions"><button class="primary" name="decision" value="allow">Allow</button>${cancel}</div>`;
    return visit.show({
      status: choices.length === 0 ? 403 : problem ? 400 : 200,
      title: `Connect ${request.clientName}`,
      corner: whoCorner(visit, person, here),
      body: card(html`<h1>Connect ${client} to ${name}?</h1>
        ${provenance(request)}
        ${visit.form(CONSENT_PATH, { request: query, subject: person.subject }, fields)}`),
    });
  }

  async #choices(person: Person): Promise<Choice[]> {
    if (!(await this.core.members.confirm(person))) return [];
    const reader = { ...person, tools: null, acts: [] };
    const { events } = await this.core.feed.offer(reader);
    const tools = new Map((await this.core.toolbox.offer(reader)).map((tool) => [tool.name, tool]));
    // An event's reading tool may be one of the host's own, which we know only by name.
    const names = new Set([...tools.keys(), ...events.map(({ tool }) => tool)]);
    return [...names].map((tool) => ({
      tool,
      description: tools.get(tool)?.description,
      events: events.filter((event) => event.tool === tool),
    }));
  }
}

function problemWith(form: URLSearchParams, person: Person, ticked: string[]): string | undefined {
  if (form.get("subject") !== person.subject) return "You are now signed in as someone else. Choose again.";
  return ticked.length === 0 ? "Tick at least one, or cancel." : undefined;
}

function provenance({ publisher, returnsTo }: Authorization): Content {
  const name = publisher
    ? html`Its name comes from <strong>${publisher}</strong>.`
    : "It chose that name itself.";
  const advice =
    "That is a program on this device, and any program can use any name. Allow it only if you just started it.";
  return [
    html`<p>${name} You will be sent back to <strong>${returnsTo.host}</strong>.</p>`,
    isLoopback(returnsTo) && notice("warn", advice),
  ];
}

function checkbox({ tool, description, events }: Choice, checked: boolean): Html {
  return html`<label class="choice">
    <input type="checkbox" name="tool" value="${tool}" ${checked && "checked"}>
    <span class="stack tight">
      <span>${description} <code class="muted">${tool}</code></span>
      ${events.length > 0 && html`<span class="muted">and be told when:</span>`}
      ${events.map((event) => html`<span class="event">${event.description} <code class="muted">${event.name}</code></span>`)}
    </span>
  </label>`;
}

function explain(error: unknown): never {
  if (!(error instanceof OAuthError)) throw error;
  const advice =
    error.status >= 500
      ? "Wait a moment, then reload this page."
      : "Go back to the app and connect again. If you end up here again, remove this server from the app and add it afresh.";
  throw new Problem(error.status, "This app cannot be connected", advice, `${error.code}: ${error.message}`);
}
