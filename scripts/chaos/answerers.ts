// Two agents that answer every comment, and a third whose every write asks first. Each comment says which one it
// answers, so the length of an exchange can be read off the host.
import type { App } from "./app.ts";
import { clientOf } from "./clients.ts";
import type { Dice } from "./dice.ts";
import { COMMENTED, type Host } from "./host.ts";
import type { Server } from "./server.ts";

const AGENT_TURNS = 4;
const [ASKER, ...FREE] = ["ben", "steady", "ada"];

interface Comment {
  id: number;
  author: string;
  /** 0 for what a person wrote by hand. */
  depth: number;
  answers?: number;
}

interface Answerer {
  subject: string;
  client: ReturnType<typeof clientOf>;
  cursor?: string;
  woken: Set<number>;
  /** Its comments whose write it was told had worked. */
  done: Set<number>;
  isBusy: boolean;
}

export class Answerers {
  readonly #comments: Comment[] = [];
  readonly #agents: Answerer[] = [];
  /** The comments to which an answer was approved, and those to which one is known to be done. */
  readonly #approved = new Set<number>();
  readonly #reportedDone = new Set<number>();
  #stopped = 0;

  constructor(private readonly parts: { host: Host; app: App; server: Server; dice: Dice }) {
    parts.app.onComment = (subject, { thread, answers }) => this.#add(thread, subject, answers);
  }

  async connect(): Promise<void> {
    const { server } = this.parts;
    for (const subject of [...FREE, ASKER]) {
      const key = await server.command([
        "keys",
        "create",
        "--subject",
        subject,
        subject === ASKER ? "--ask" : "--act",
      ]);
      this.#agents.push({
        subject,
        client: clientOf(server, key),
        woken: new Set(),
        done: new Set(),
        isBusy: false,
      });
    }
  }

  async begin(): Promise<void> {
    for (const agent of this.#agents) agent.cursor = (await agent.client.poll(COMMENTED)).cursor;
  }

  /** A person, who may be an agent's own, opens a thread by hand. */
  ask(): void {
    this.#add(1_000_000 + this.#comments.length, this.parts.dice.pick([...FREE, "visitor"]));
  }

  /** Approves the asker's oldest call twice at once, and declines the writes of the loops that were stopped. */
  async approve(): Promise<void> {
    const run = (...args: string[]) =>
      this.parts.server.command(["approvals", ...args]).catch(() => undefined);
    const waiting = JSON.parse((await run("list", "--json", "--subject", ASKER)) ?? "[]");
    const call = waiting.find(({ isApproved }) => !isApproved);
    if (call) {
      this.#approved.add(call.arguments.answers);
      await Promise.all([run("approve", call.id), run("approve", call.id)]);
    }
    await run("decline", "--all", "--subject", this.parts.dice.pick(FREE));
  }

  /** For each agent, one poll and its answers. It repeats no write, as it cannot know that a lost one was not made. */
  turns(): (() => Promise<void>)[] {
    return this.#agents.map((agent) => async () => {
      const page = await agent.client.poll(COMMENTED, agent.cursor).catch(() => undefined);
      agent.isBusy = !page || page.events.length > 0 || page.hasMore;
      for (const { data } of page?.events ?? []) {
        agent.woken.add(data.commentId);
        if (agent.subject !== ASKER || this.#comments[data.commentId - 1].depth === 0)
          await this.#answer(agent, data);
      }
      agent.cursor = page?.cursor ?? agent.cursor;
    });
  }

  async isAtRest(): Promise<boolean> {
    const { structuredContent } = await this.#agents
      .at(-1)
      .client.call("tools/call", { name: "approval_status" });
    for (const { state, result } of structuredContent?.calls ?? [])
      if (state === "done") this.#reportedDone.add(JSON.parse(result).id);
    return this.#agents.every((agent) => !agent.isBusy && this.#owedTo(agent).length === 0);
  }

  *findings(): Iterable<string> {
    const answered = new Set<string>();
    for (const { id, author, depth, answers } of this.#comments.filter(({ depth }) => depth > 0)) {
      if (depth > AGENT_TURNS) yield `loop: comment ${id} is turn ${depth}`;
      if (answered.has(`${author} ${answers}`)) yield `twice: ${author} answered comment ${answers} twice`;
      if (author === ASKER && !this.#approved.has(answers)) yield `unapproved: comment ${id}`;
      answered.add(`${author} ${answers}`);
    }
    for (const agent of this.#agents) {
      for (const { id } of this.#owedTo(agent))
        yield `lost: comment ${id} never woke ${agent.subject}'s agent`;
      for (const id of [...agent.done, ...(agent.subject === ASKER ? this.#reportedDone : [])])
        if (agent.woken.has(id))
          yield `own: comment ${id} woke ${agent.subject}'s agent, which had written it`;
    }
  }

  tally(): Record<string, number> {
    const byAgents = this.#comments.filter(({ depth }) => depth > 0);
    return {
      "comments by agents": byAgents.length,
      "of those, approved": byAgents.filter(({ author }) => author === ASKER).length,
      "writes stopped in a loop": this.#stopped,
    };
  }

  async #answer(agent: Answerer, { thread, commentId }): Promise<void> {
    const call = { name: "comment", arguments: { thread, answers: commentId } };
    const result = await agent.client.call("tools/call", call).catch(() => undefined);
    if (result?.structuredContent?.id) agent.done.add(result.structuredContent.id);
    if (/answering each other/.test(result?.content[0].text)) this.#stopped++;
  }

  #owedTo({ subject, woken }: Answerer): Comment[] {
    return this.#comments.filter(
      ({ id, author, depth }) => !woken.has(id) && (depth === 0 || author !== subject),
    );
  }

  #add(thread: number, author: string, answers?: number): number | undefined {
    const { host } = this.parts;
    if (!host.isUp) return undefined;
    const depth = answers ? this.#comments[answers - 1].depth + 1 : 0;
    const id = this.#comments.push({ id: this.#comments.length + 1, author, depth, answers });
    host.write("INSERT INTO comments VALUES (?, ?, ?)", String(id), String(thread), author);
    return id;
  }
}
