// One cursor for several event types. Each keeps its own place, so one that is paused, or waits for the app, neither
// holds up the others nor is passed over. While all are at the same place, it is an ordinary cursor.
//
// Example: "w1.a.b,issue.opened=w1.a.c" has issue.opened at the second place, and every other type at the first.
import type { History } from "./history.ts";

/** `places` has, for each type, the last event that was seen. */
export function joinCursors(history: History, places: Map<string, number>, notBefore: number): string {
  const furthest = Math.max(...places.values());
  const behind = [...places].filter(([, seq]) => seq < furthest);
  return [
    history.cursorAt(furthest, notBefore),
    ...behind.map(([name, seq]) => `${name}=${history.cursorAt(seq, notBefore)}`),
  ].join();
}

export function cursorOf(joined: string, name: string): string {
  const [furthest = "", ...behind] = joined.split(",");
  return behind.find((entry) => entry.startsWith(`${name}=`))?.slice(name.length + 1) ?? furthest;
}
