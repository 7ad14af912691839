import { readFileSync } from "node:fs";
import type { SecureContextOptions } from "node:tls";
import { oneOf, type UrlParameters } from "./parameters.ts";

/** libpq's modes, from the least strict, to which every other client's settings are translated. */
export const TLS_MODES = oneOf("disable", "allow", "prefer", "require", "verify-ca", "verify-full");
export type TlsMode = (typeof TLS_MODES)[string];

/** For a parameter that turns TLS on or off. */
export const TLS_SWITCH = { true: "verify-full", 1: "verify-full", false: "disable", 0: "disable" } as const;

export interface Tls {
  mode: TlsMode;
  /** Paths, which are read when the first connection is made. */
  files: { ca?: string; cert?: string; key?: string; pfx?: string; crl?: string };
  options: SecureContextOptions;
}

export type TlsAttempt = SecureContextOptions & { rejectUnauthorized: boolean; verifyIdentity: boolean };

/** Reads the parameters that both databases' clients share. `asked` is the mode that the URL names, if any. */
export function readTls(
  parameters: UrlParameters,
  asked: TlsMode | undefined,
  unasked: TlsMode,
  given: SecureContextOptions = {},
): Tls {
  const [cert, key] = [parameters.take("sslcert"), parameters.take("sslkey")];
  // Prisma's sslcert is the server's authority. Everybody else's is the client's own, and comes with a key.
  const root = parameters.take("sslrootcert", "ssl-ca") ?? (key ? undefined : cert);
  const files = {
    ca: root === "system" ? undefined : root,
    cert: key && cert,
    key,
    pfx: parameters.take("sslidentity"),
    crl: parameters.take("sslcrl"),
  };
  const isStrict = parameters.choose("sslaccept", { strict: true, accept_invalid_certs: false });
  const options = {
    passphrase: parameters.take("sslpassword"),
    minVersion: parameters.choose("ssl_min_protocol_version", oneOf("TLSv1.2", "TLSv1.3")),
    ...given,
  };

  function mode(): TlsMode {
    if (asked === "disable" && isStrict)
      throw new Error("sslaccept=strict asks for TLS, and the URL also turns TLS off; keep one");
    if (asked === "disable" || asked === "verify-full") return asked;
    if (isStrict || root === "system") return "verify-full";
    // Anybody can get a certificate from a public authority, so only its name proves something.
    if (asked === "verify-ca") return root || given.ca ? asked : "verify-full";
    if (isStrict === false) return asked ?? "require";
    if (root) return "verify-ca";
    return asked ?? (key || files.pfx ? "require" : unasked);
  }
  return { mode: mode(), files, options };
}

/** The ways to connect that a mode permits, in the order to try them. `false` is without TLS. */
export function tlsAttempts({ mode, files, options }: Tls): (TlsAttempt | false)[] {
  if (mode === "disable") return [false];
  const contents = Object.entries(files).flatMap(([name, path]) =>
    path ? [[name, readFileSync(path)]] : [],
  );
  const secure: TlsAttempt = {
    ...options,
    ...Object.fromEntries(contents),
    rejectUnauthorized: mode === "verify-ca" || mode === "verify-full",
    verifyIdentity: mode === "verify-full",
  };
  if (mode === "allow") return [false, secure];
  return mode === "prefer" ? [secure, false] : [secure];
}
