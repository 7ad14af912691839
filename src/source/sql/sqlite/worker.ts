// The entry point of a thread that reads the host's file, since better-sqlite3 blocks the thread it runs on.
import { parentPort, workerData } from "node:worker_threads";
import { messageOf } from "../../../runtime/errors.ts";
import type { HostStatement, Result } from "../drivers/driver.ts";
import { SqliteConnection } from "./connection.ts";

export type Reply = { result: Result } | { error: string };

const connection = new SqliteConnection(workerData);

parentPort?.on("message", (statement: HostStatement | "close") => {
  if (statement !== "close") return parentPort?.postMessage(answer(statement));
  connection.close();
  parentPort?.close();
});

function answer(statement: HostStatement): Reply {
  try {
    connection.closeIfReplaced();
    return { result: connection.read(statement) };
  } catch (error) {
    return { error: messageOf(error) };
  }
}
