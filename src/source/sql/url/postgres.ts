import { type Endpoint, meaningOf, oneOf, type UrlParameters } from "./parameters.ts";
import { readTls, TLS_MODES, TLS_SWITCH, type Tls, type TlsMode } from "./tls.ts";

/** Pooling, timeouts and labels, and choices among hosts, of which there is one. */
const HARMLESS = `
  pgbouncer supa pool_mode statement_timeout lock_timeout query_timeout idle_in_transaction_session_timeout
  keepalives keepalives_idle keepalives_interval keepalives_count tcp_user_timeout client_encoding min_messages
  fallback_application_name target_session_attrs load_balance_hosts sslcompression sslsni uselibpqcompat
  default_dbname pool_max_conns pool_min_conns binary_parameters prepareThreshold`;

/** node-postgres adds no-verify. */
const MODES: Record<string, TlsMode> = { ...TLS_MODES, "no-verify": "require" };
const SSL: Record<string, TlsMode> = { ...TLS_SWITCH, require: "require", "no-verify": "require" };

const ROW_SECURITY_ON = /(?:^|\s)(?:-c\s*|--)row[_-]security=(?:on|true|yes|1)(?=\s|$)/gi;

export interface PostgresUrl {
  type: "postgres";
  endpoint: Endpoint;
  tls: Tls;
  /** Sent when a connection is made. */
  startup: { application_name?: string; options?: string; sslnegotiation?: "postgres" | "direct" };
  /** Set in each transaction. */
  settings: Record<string, string | undefined>;
  channelBinding: "disable" | "prefer" | "require";
}

export function readPostgresUrl(endpoint: Endpoint, parameters: UrlParameters): PostgresUrl {
  parameters.ignore(HARMLESS);
  parameters.choose("gssencmode", oneOf("disable", "prefer"));
  const options = parameters.take("options") ?? "";
  // PgBouncer refuses `options` at start-up, and this one is set in each transaction anyway.
  const otherOptions = options.replace(ROW_SECURITY_ON, "");
  const keepsPolicies = otherOptions !== options;
  const startup = {
    application_name: parameters.take("application_name"),
    options: otherOptions.trim() || undefined,
    sslnegotiation: parameters.choose("sslnegotiation", oneOf("postgres", "direct")),
  };
  const [sslmode, ssl] = [parameters.choose("sslmode", MODES), parameters.choose("ssl", SSL)];
  // Where the URL implies TLS and names no mode, node-postgres checks everything.
  const isImplied = startup.sslnegotiation === "direct" || parameters.has("sslrootcert", "sslkey");
  const asked =
    sslmode ?? ssl ?? (isImplied ? "verify-full" : meaningOf("PGSSLMODE", process.env.PGSSLMODE, MODES));
  const tls = readTls(parameters, asked, "prefer");
  const isSocket = (endpoint.host ?? process.env.PGHOST)?.startsWith("/");

  // Prisma names one schema, as it is spelled. The others give a search path.
  const schema = parameters.take("schema");
  const path = parameters.take("search_path", "schema_search_path", "schema_order", "currentSchema");
  return {
    type: "postgres",
    endpoint,
    tls: isSocket ? { ...tls, mode: "disable" } : tls,
    startup,
    settings: {
      search_path: schema ? `"${schema.replaceAll('"', '""')}"` : path,
      TimeZone: parameters.take("TimeZone"),
      // Rows that a policy hides would read as removed. With this off, such a query fails instead.
      row_security: keepsPolicies ? "on" : "off",
    },
    channelBinding: parameters.choose("channel_binding", oneOf("disable", "prefer", "require")) ?? "disable",
  };
}
