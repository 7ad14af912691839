import pLimit from "p-limit";
import { until } from "../../test/support/wait.ts";
import type { Agent } from "./clients.ts";
import { type Event, type Follower, isWitness } from "./history.ts";
import type { Evidence } from "./model.ts";
import { RETRY_SECONDS, type World } from "./world.ts";

/** Lets everything under way finish, then reads the log and every cursor's place in it as any client could. */
export async function gatherEvidence(world: World): Promise<Evidence> {
  const { history, agents, patienceMs } = world;
  const witnesses = history.followers.filter(isWitness);
  const auditorOf = (name: string) =>
    world.clientFor((witnesses.find((witness) => witness.name === name) as Follower).subject);
  const nextAfter = async (name: string, cursor?: string): Promise<Event | undefined> =>
    (await auditorOf(name).poll(name, cursor, { maxEvents: 1 })).events[0];
  // What never comes true here, the model reports by name.
  const waitFor = (check: () => unknown) => until(check, "", patienceMs).catch(() => {});

  await world.stopWriting();
  const logs = new Map(witnesses.map(({ name }): [string, Event[]] => [name, []]));
  const cursors = new Map(witnesses.map(({ name, marks }) => [name, marks[0]?.cursor]));
  const readOn = async (): Promise<boolean> => {
    for (const [name, log] of logs) {
      for (let hasMore = true; hasMore; ) {
        const page = await auditorOf(name).poll(name, cursors.get(name), { maxEvents: 1000 });
        log.push(...page.events);
        cursors.set(name, page.cursor);
        hasMore = page.hasMore;
      }
    }
    return [...logs.values()].flat().length >= history.facts.size;
  };
  // After a long run the first reading outlasts all patience, and it begins before the last events are recorded.
  await readOn();
  await waitFor(readOn);
  // Only now is it sure to be last in the log: an event that an agent may have caused is recorded a moment late.
  world.issues.openOneForAll();
  await waitFor(readOn);

  const isDone = async ({ follower: { name, subject, endedAt }, cursor }: Agent) =>
    history.users.get(subject ?? "")?.isMember.current === false
      ? endedAt !== undefined
      : !(await nextAfter(name, cursor));
  await waitFor(async () => {
    for (const agent of agents) if (!(await isDone(agent))) return false;
    return true;
  });

  await waitFor(() => world.answerers.isAtRest());

  world.stopClients();
  // Open streams go on collecting cursors while these are looked up, so the model gets the history as of now.
  const followers: Follower[] = structuredClone(history.followers);
  const indexOf = new Map([...logs.values()].flatMap((log) => log.map(({ eventId }, i) => [eventId, i])));
  // In order of time, so that one yes from the app serves for many cursors.
  const asked = new Set(
    followers
      .flatMap(({ name, marks }) => marks.map(({ cursor, at }) => ({ question: `${name} ${cursor}`, at })))
      .sort((a, b) => a.at - b.at)
      .map(({ question }) => question),
  );
  const places = new Map<string, number | undefined>();
  const locate = async (question: string) => {
    const [name = "", cursor] = question.split(" ");
    const next = await nextAfter(name, cursor);
    places.set(question, indexOf.get(next?.eventId ?? "") ?? logs.get(name)?.length);
  };
  const inTurn = pLimit(16);
  await Promise.all(Array.from(asked, (question) => inTurn(locate, question)));
  return {
    history: { ...history, followers },
    logs,
    placeOf: (name, cursor) => places.get(`${name} ${cursor}`) as number,
    retrySeconds: RETRY_SECONDS,
  };
}
