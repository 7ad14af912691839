import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { factOf, type History, now, TRIAGE } from "./history.ts";
import { OPENED } from "./host.ts";
import type { Replica } from "./replica.ts";

/** A body that is a string is sent as a web page. */
export interface Reply {
  status: number;
  body: object | string;
  headers?: Record<string, string>;
}

/** Stands in front of the API. It replies in its place, or calls `answer` for the API's reply as of that moment. */
export type Front = (answer: () => Reply, token: string) => Reply | Promise<Reply>;

const NOT_FOUND: Reply = { status: 404, body: { message: "Not found" } };
const UNAUTHORIZED: Reply = { status: 401, body: { message: "Bad token" } };

/** The host's HTTP API. It shows an issue to the people in its team, and its priority only to those in triage. */
export class App {
  front: Front | undefined;
  /** How it refuses an issue, if not with a 404. */
  refusal: ((id: number) => Reply) | undefined;
  /** When each person was last shown or refused an issue. */
  readonly answeredAt = new Map<string, number>();
  /** Makes a comment and returns its id, or nothing if the database is gone. */
  onComment: (subject: string, body: { thread: number; answers: number }) => number | undefined = () =>
    undefined;
  readonly #owners = new Map<string, string>();
  readonly #unanswered = new Set<ServerResponse>();
  readonly #server = createServer({ keepAliveTimeout: 0 }, (request, response) =>
    this.#serve(request, response),
  );
  #tokens = 0;

  constructor(
    private readonly replica: Replica,
    private readonly history: History,
  ) {}

  /** Resolves to the config's `source.api`. */
  async start() {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    return {
      url: `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`,
      headers: { Authorization: "Bearer {token}" },
      whoami: { get: "/user", subject: "login" },
      error: "error",
    };
  }

  get isIdle(): boolean {
    return this.#unanswered.size === 0;
  }

  newToken(subject: string): string {
    const token = `token-${++this.#tokens}-of-the-fault-run`;
    this.#owners.set(token, subject);
    return token;
  }

  revokeTokens(subject: string): void {
    for (const [token, owner] of this.#owners) if (owner === subject) this.#owners.delete(token);
  }

  stop(): void {
    this.#server.close().closeAllConnections();
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { url = "", headers, method } = request;
    this.#unanswered.add(response.once("close", () => this.#unanswered.delete(response)));
    const token = headers.authorization?.replace("Bearer ", "") ?? "";
    const id = /^\/issues\/(\d+)/.exec(url)?.[1];
    const fact = id && this.history.facts.get(factOf({ name: OPENED, data: { id } }));
    if (fact) fact.firstAskedAt ??= now();

    const posted = method === "POST" && (await json(request).catch(() => undefined));
    const answer = (): Reply => {
      const subject = this.#owners.get(token);
      if (method === "POST") return this.#comment(subject, posted);
      return id ? this.#issue(subject, Number(id)) : this.#whoami(subject);
    };
    const { status, body, headers: more } = this.front ? await this.front(answer, token) : answer();
    const isPage = typeof body === "string";
    response.writeHead(status, { "content-type": isPage ? "text/html" : "application/json", ...more });
    response.end(isPage ? body : JSON.stringify(body));
  }

  #comment(subject: string | undefined, body): Reply {
    if (!subject) return UNAUTHORIZED;
    const id = body && this.onComment(subject, body);
    return id ? { status: 201, body: { id } } : { status: 500, body: { message: "No database" } };
  }

  #whoami(subject: string | undefined): Reply {
    if (!subject) return UNAUTHORIZED;
    this.history.users.get(subject)?.namedAt.push(now());
    return { status: 200, body: { login: subject } };
  }

  // A dead token is taken for a visitor, so its refusals look like anyone's.
  #issue(subject: string | undefined, id: number): Reply {
    if (subject) this.answeredAt.set(subject, now());
    const isIn = (team: string) =>
      this.replica.get("SELECT 1 FROM memberships WHERE user = ? AND team = ?", subject ?? "", team);
    const issue = this.replica.get<{ team: string; title: string; priority: string }>(
      "SELECT team, title, priority FROM issues WHERE id = ?",
      id,
    );
    if (!issue || !isIn(issue.team)) return this.refusal?.(id) ?? NOT_FOUND;
    return {
      status: 200,
      body: { id, title: issue.title, ...(isIn(TRIAGE) && { priority: issue.priority }) },
    };
  }
}
