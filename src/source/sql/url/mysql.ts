import type { PoolOptions } from "mysql2/promise";
import { z } from "zod";
import { type Endpoint, meaningOf, SWITCH, type UrlParameters } from "./parameters.ts";
import { readTls, TLS_MODES, TLS_SWITCH, type Tls, type TlsMode } from "./tls.ts";

/** Pooling and timeouts, and how a client hands values to its own program. */
const HARMLESS = `
  prefer_socket read_timeout write_timeout wait_timeout waitForConnections queueLimit maxIdle enableKeepAlive
  keepAliveInitialDelay maxPreparedStatements maxAllowedPacket multipleStatements multiStatements
  namedPlaceholders dateStrings supportBigNumbers bigNumberStrings parseTime interpolateParams
  allowNativePasswords useUnicode characterEncoding autoReconnect`;

const MODES: Record<string, TlsMode> = {
  DISABLED: "disable",
  PREFERRED: "prefer",
  REQUIRED: "require",
  VERIFY_IDENTITY: "verify-full",
  ...TLS_MODES,
};
/** Go's `tls`, and `ssl` where it is a switch. */
const SWITCHED: Record<string, TlsMode> = { ...TLS_SWITCH, "skip-verify": "require", preferred: "prefer" };
const UTC = /^(Z|UTC|[+ ]00:00)$/i;

const pem = z.union([z.string(), z.array(z.string())]).optional();
/** mysql2's `ssl`, written as JSON. */
const sslObject = z.strictObject({
  rejectUnauthorized: z.boolean().default(true),
  verifyIdentity: z.boolean().default(true),
  ca: pem,
  cert: pem,
  key: pem,
  passphrase: z.string().optional(),
  ciphers: z.string().optional(),
  minVersion: z.enum(["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"]).optional(),
  maxVersion: z.enum(["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"]).optional(),
});

export interface MysqlUrl {
  type: "mysql";
  endpoint: Endpoint;
  tls: Tls;
  timeZone?: string;
  options: PoolOptions;
}

export function readMysqlUrl(endpoint: Endpoint, parameters: UrlParameters, timeZone?: string): MysqlUrl {
  parameters.ignore(HARMLESS);
  for (const name of ["timezone", "loc", "serverTimezone"]) {
    if (!UTC.test(parameters.take(name) ?? "UTC") && !timeZone)
      throw new Error(
        `${name} says that the app stores local times; name their zone in source.timeZone instead`,
      );
  }
  const ssl = readSsl(parameters.take("ssl"));
  const modes = [
    parameters.choose("ssl-mode", MODES),
    ssl.mode,
    parameters.choose("tls", SWITCHED),
    parameters.choose<TlsMode>("useSSL", { true: "require", false: "disable" }),
  ];
  // Where two parameters disagree, the stricter one holds.
  const asked = Object.values(TLS_MODES).findLast((mode) => modes.includes(mode));
  const options = {
    // Prisma's may be in parentheses.
    socketPath: parameters.take("socket", "socketPath", "unix_socket")?.replace(/^\((.*)\)$/, "$1"),
    compress: parameters.choose("compress", SWITCH),
    allowPublicKeyRetrieval: parameters.choose("allowPublicKeyRetrieval", SWITCH),
    serverPublicKey: parameters.take("serverPublicKey"),
    enableCleartextPlugin: parameters.choose("enableCleartextPlugin", SWITCH),
  };
  // A socket needs no TLS. A pinned key keeps the password from an impostor, to whom unchecked TLS would send it.
  const unasked = options.socketPath || options.serverPublicKey ? "disable" : "prefer";
  return {
    type: "mysql",
    endpoint,
    tls: readTls(parameters, asked, unasked, ssl.options),
    timeZone,
    options,
  };
}

function readSsl(text: string | undefined): Partial<Pick<Tls, "mode" | "options">> {
  if (!text?.startsWith("{")) return { mode: meaningOf("ssl", text, SWITCHED) };
  try {
    const { rejectUnauthorized, verifyIdentity, ...options } = sslObject.parse(JSON.parse(text));
    return { mode: !rejectUnauthorized ? "require" : verifyIdentity ? "verify-full" : "verify-ca", options };
  } catch {
    throw new Error(`ssl must be a JSON object with some of: ${Object.keys(sslObject.shape).join(", ")}`);
  }
}
