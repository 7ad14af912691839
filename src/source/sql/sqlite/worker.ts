// The entry point of a thread that reads the host's file, since better-sqlite3 blocks the thread it runs on.
import { parentPort, workerData } from "node:worker_threads";
import { messageOf } from "../../../runtime/errors.ts";
import type { HostStatement, Result } from "../drivers/driver.ts";
import { SqliteConnection } from "./connection.ts";

export type Reply = { result: Result; ms: number } | { error: string };

const connection = new SqliteConnection(workerData);

parentPort?.on("message", (statement: HostStatement | "close") => {
  if (statement !== "close") return parentPort?.postMessage(answer(statement));
  connection.close();
  parentPort?.close();
});

function answer(statement: HostStatement): Reply {
  try {
    connection.closeIfReplaced();
    const began = performance.now();
    return { result: connection.read(statement), ms: performance.now() - began };
  } catch (error) {
    return { error: messageOf(error) };
  }
}
