import type { ClientConfig, CustomTypesConfig, Pool } from "pg";
import type { PostgresUrl } from "../url/postgres.ts";
import type { TlsAttempt } from "../url/tls.ts";
import { CONNECT_TIMEOUT, STATEMENT_TIMEOUT } from "./driver.ts";

const AS_TEXT = { getTypeParser: () => String } as CustomTypesConfig;
const UNBOUND = "the URL has channel_binding=require, and the server does not sign in that way";

/** A pool whose connections are made in one way, with TLS or without. Values arrive as the server's text. */
export async function openPostgresPool(
  url: PostgresUrl,
  tls: TlsAttempt | false,
  max: number,
): Promise<Pool> {
  const { default: pg } = await import("pg");

  class Client extends pg.Client {
    constructor(config?: ClientConfig) {
      super(config);
      // A broken connection is dropped by the pool, and reported by the query that was using it.
      this.on("error", () => {});
      // pg leaves the socket open when it gives up on signing in, which keeps the process alive.
      this.connection.on("error", () => this.connection.stream.destroy());
      if (url.channelBinding === "require") requireChannelBinding(this.connection);
    }
  }

  const pool = new pg.Pool({
    ...url.endpoint,
    ...url.startup,
    ssl: tls && (tls.verifyIdentity ? tls : { ...tls, checkServerIdentity: () => undefined }),
    enableChannelBinding: url.channelBinding !== "disable",
    fallback_application_name: "wakeline",
    Client,
    max,
    types: AS_TEXT,
    keepAlive: true,
    connectionTimeoutMillis: CONNECT_TIMEOUT,
    query_timeout: STATEMENT_TIMEOUT + CONNECT_TIMEOUT,
  });
  return pool.on("error", () => {});
}

// pg binds the channel if it can, and otherwise signs in without. These listeners run before its own.
function requireChannelBinding(connection: NodeJS.EventEmitter): void {
  const refuse = (): boolean => connection.emit("error", new Error(UNBOUND));
  connection.on("authenticationCleartextPassword", refuse);
  connection.on("authenticationMD5Password", refuse);
  connection.on(
    "authenticationSASL",
    ({ mechanisms }) => mechanisms.includes("SCRAM-SHA-256-PLUS") || refuse(),
  );
  connection.on("authenticationOk", refuse);
  connection.on("authenticationSASLFinal", () => connection.off("authenticationOk", refuse));
}
