import type { Approval } from "../auth/approvals.ts";
import { counted, type Finding, hint, when } from "./finding.ts";

/** What `why` and the overview say of the writes that wait for approval. It never includes a write's text. */
export function* waitingWrites(waiting: Approval[], publicUrl: string, now: number): Iterable<Finding> {
  const remedy = `Each person decides at ${publicUrl}/connections, or you do with "wakeline approvals".`;
  const stopped = waiting.filter(({ why }) => why === "turns");
  const [loop, asked] = [stopped.at(-1), waiting.length - stopped.length];
  if (loop) {
    const text = `A loop was stopped ${when(loop.calledAt, now)}: agents kept answering each other with ${loop.tool}${loop.item ? ` (${loop.item})` : ""}. Waiting for approval: ${counted(stopped.length, "write")}.`;
    yield hint("loop", text, `They go on once a person acts there. ${remedy}`);
  }
  if (asked > 0)
    yield hint(
      "approval",
      `Waiting for approval: ${counted(asked, "write")} of tools that ask first.`,
      remedy,
    );
}
