import { setTimeout as sleep } from "node:timers/promises";
import { createParser } from "eventsource-parser";
import { until } from "./wait.ts";

export const MODES = ["webhook", "poll", "stream", "wait"];

/**
 * A client that follows one event type in one mode, on a desk with a test clock. `got` has each event's data once, and
 * `gaps` counts what it was told it had missed. Between `leave` and `comeBack` it only keeps its cursor.
 */
export async function follow(t, desk, client, mode, name, args = undefined) {
  const seen = new Map();
  const path = `/${crypto.randomUUID()}`;
  let { cursor } = await client.poll(name, null, { arguments: args });
  let gaps = 0;
  let stop = async () => {};
  const take = (page) => {
    for (const { eventId, data } of page.events ?? []) seen.set(eventId, data);
    if (page.truncated) gaps++;
    cursor = page.cursor ?? cursor;
  };
  const turns = {
    poll: async () => take(await client.poll(name, cursor, { arguments: args })),
    async wait(signal) {
      const input = { event: name, arguments: args, cursor, waitSeconds: 1 };
      const params = { name: "wait_for_events", arguments: input };
      take((await client.call("tools/call", params, { signal })).structuredContent ?? {});
    },
    async stream(signal) {
      const parser = createParser({
        onEvent({ data }) {
          const { params = {} } = JSON.parse(data);
          take(params.eventId ? { events: [params], cursor: params.cursor } : params);
        },
      });
      const { body } = await client.send("events/stream", { name, cursor, arguments: args }, { signal });
      await body
        .pipeThrough(new TextDecoderStream())
        .pipeTo(new WritableStream({ write: (text) => parser.feed(text) }), { signal });
    },
  };

  async function comeBack() {
    if (mode === "webhook") {
      const delivery = desk.receiver.delivery(path);
      take(await client.subscribe(name, delivery, { cursor, arguments: args }));
      stop = () => client.unsubscribe(name, delivery, { arguments: args });
      return desk.clock.advance(250);
    }
    const leaving = new AbortController();
    const loop = (async () => {
      while (!leaving.signal.aborted)
        await turns[mode](leaving.signal)
          .catch(() => {})
          .then(() => sleep(15));
    })();
    stop = () => Promise.resolve(leaving.abort()).then(() => loop);
  }
  t.after(() => mode === "webhook" || void stop());
  await comeBack();

  return {
    comeBack,
    leave: () => stop(),
    get got() {
      take({ events: desk.receiver.events(path) });
      return Array.from(seen.values(), ({ tool: _, ...data }) => data).sort((a, b) => a.id - b.id);
    },
    get gaps() {
      return gaps + desk.receiver.controls("gap", path).length;
    },
  };
}

/** Calls `act` for each event that a follower gets, one at a time, until the test ends. */
export function actOn(t, follower, act) {
  const [handled, results] = [[], []];
  let isOver = false;
  t.after(() => {
    isOver = true;
  });
  void (async () => {
    while (!isOver) {
      const data = follower.got[handled.length];
      if (!data) await sleep(10);
      else results.push(await act(data)) && handled.push(data);
    }
  })();
  return { handled, results };
}

/** Lets time pass on the test clock, in steps between which the server can work. */
export async function pass(desk, seconds) {
  for (let n = 0; n < 2 * seconds; n++) await desk.clock.advance(500).then(() => sleep(25));
}

export const passUntil = (desk, check) => until(() => pass(desk, 0.5).then(check), String(check), 30_000);

/** Lets time pass until the app has been asked all that it will be, but for a `whoami` that nothing waits for. */
export function passUntilAsked(desk) {
  const isAsked = ({ list, bySlot }) =>
    [...(bySlot || "0")]
      .map((index) => JSON.parse(list)[index])
      .every(({ answer, reason }) => answer !== "open" || reason === "refused");
  return passUntil(desk, () => desk.stored("SELECT list, bySlot FROM verdicts WHERE isOpen").every(isAsked));
}
