import { HTTPError } from "h3";
import {
  createRemoteJWKSet,
  errors,
  type JWTPayload,
  type JWTVerifyGetKey,
  type JWTVerifyOptions,
  jwtVerify,
} from "jose";
import type { OutsideSettings } from "../config/auth.ts";
import type { Settings } from "../config/settings.ts";
import type { Members } from "../feed/access/members.ts";
import type { Caller } from "../feed/caller.ts";
import { HostUnavailable } from "../feed/refusal.ts";
import { type Clock, DAY, SECOND } from "../runtime/clock.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Logger } from "../runtime/logger.ts";
import { digest, randomToken } from "../runtime/tokens.ts";
import { idText } from "../source/ids.ts";
import { type Connection, type Connections, callerOf } from "./connections.ts";
import { challenge, resourceOf } from "./oauth/metadata.ts";
import { lazy } from "./once.ts";
import { discoverJwksUri } from "./sign-in/openid.ts";
import type { MapSubject } from "./sign-in/subject-mapping.ts";
import { vouchedConnection } from "./vouched.ts";

// A token that names an unknown key makes us fetch the keys again, at most this often.
const REFETCH_KEYS_MS = SECOND;
// The issuer's clock may be ahead of ours. We allow for that in `nbf` and in offboarding, but never in `exp`.
const CLOCK_SKEW_SECONDS = 30;
// Offboarding refuses a token without `iat` for this long. With no end, the user id could never be used again.
const UNDATED_MS = 30 * DAY;
const FAULTS_OF_A_TOKEN = [
  errors.JWKSNoMatchingKey,
  errors.JWKSMultipleMatchingKeys,
  errors.JOSENotSupported,
];

interface Parts {
  settings: Settings;
  connections: Connections;
  members: Members;
  clock: Clock;
  logger: Logger;
  mapSubject: MapSubject;
}

/** Accepts the JWTs of the team's own authorization server. */
export class OutsideIssuer {
  readonly #keys: () => Promise<JWTVerifyGetKey>;

  constructor(
    private readonly outside: OutsideSettings,
    private readonly parts: Parts,
  ) {
    this.#keys = lazy(async () => {
      const url = new URL(outside.jwksUri ?? (await discoverJwksUri(outside.issuer)));
      return createRemoteJWKSet(url, { cooldownDuration: REFETCH_KEYS_MS });
    });
  }

  /** Who a token stands for. Throws a 403 if it opens no tool, and HostUnavailable if it cannot be checked now. */
  async use(token: string): Promise<Caller | undefined> {
    const { connections, clock, mapSubject } = this.parts;
    const claims = await this.#verify(token);
    const expiresAt = (claims?.exp ?? 0) * SECOND;
    if (!claims || expiresAt <= clock.now()) return undefined;
    const subject = await mapSubject(claims);
    if (!subject) return undefined;

    const { tools, acts } = this.#rightsOf(claims);
    const connection = await this.#connectionOf(subject, claims, tools);
    const caller = callerOf(connection);
    if (!connection || !caller) return undefined;
    connections.markVouched(connection, { tools, acts });
    return { ...caller, tools, acts, expiresAt };
  }

  /**
   * A connection is made at a subject's first token from a client. Once it is ended or suspended, or the subject is
   * offboarded, only a token issued after that makes another. A token without `iat` counts as issued before.
   */
  async #connectionOf(
    subject: string,
    claims: JWTPayload,
    tools: string[] | null,
  ): Promise<Connection | undefined> {
    const { connections, members } = this.parts;
    const clientId = idText(claims.client_id ?? claims.azp) ?? null;
    const family = `con_${digest(JSON.stringify([this.outside.issuer, clientId])).slice(0, 12)}`;
    const known = (): Connection[] =>
      connections.ofSubject(subject).filter(({ id }) => id.startsWith(family));
    const issuedAt = (claims.iat ?? 0) * SECOND;
    const predates = (time: number | null): boolean => time !== null && issuedAt <= time;
    const isVoid = (): boolean => {
      const offboardedAt = connections.offboardedAt(subject);
      const hasLapsed = claims.iat === undefined && this.parts.clock.now() > (offboardedAt ?? 0) + UNDATED_MS;
      return (
        (!hasLapsed && predates(offboardedAt && offboardedAt + CLOCK_SKEW_SECONDS * SECOND)) ||
        known().some(({ revokedAt }) => predates(revokedAt))
      );
    };
    if (isVoid()) return undefined;
    // The token may be that of an earlier holder of the id, through whichever client.
    for (const earlier of connections.ofSubject(subject).filter(({ suspendedAt }) => predates(suspendedAt))) {
      if (!(await members.confirm({ ...earlier, subject }))) return undefined;
    }
    const details = { kind: "outside", role: "subject", subject, clientId, label: clientId, tools } as const;
    // `isVoid` is checked again, since the person may be offboarded during the seconds that the host takes to answer.
    return vouchedConnection(members, known, () =>
      isVoid() ? undefined : connections.create({ ...details, id: family + randomToken(9) }),
    );
  }

  async #verify(token: string): Promise<JWTPayload | undefined> {
    const { issuer, audience = resourceOf(this.parts.settings) } = this.outside;
    const time = { currentDate: new Date(this.parts.clock.now()), clockTolerance: CLOCK_SKEW_SECONDS };
    try {
      return await verifyWithAnyKey(token, this.#findKey, { issuer, audience, ...time });
    } catch (error) {
      if (error instanceof HostUnavailable) throw error;
      this.parts.logger.debug({ reason: messageOf(error) }, "an outside token was refused");
      return undefined;
    }
  }

  readonly #findKey: JWTVerifyGetKey = async (header, token) => {
    try {
      return await (await this.#keys())(header, token);
    } catch (error) {
      if (FAULTS_OF_A_TOKEN.some((kind) => error instanceof kind)) throw error;
      this.parts.logger.warn({ error: messageOf(error) }, "the outside issuer's keys cannot be fetched");
      throw new HostUnavailable(error);
    }
  };

  /** "all" opens every reading tool. One that writes must be named. */
  #rightsOf({ scope, scp }: JWTPayload): { tools: string[] | null; acts: string[] } {
    const held = [scope ?? scp].flat().flatMap((text) => (typeof text === "string" ? text.split(" ") : []));
    const opened = Object.entries(this.outside.scopes).flatMap(([name, tools]) =>
      held.includes(name) || held.includes(withoutResource(name)) ? [tools] : [],
    );
    if (opened.length === 0) {
      const headers = { "www-authenticate": challenge(this.parts.settings, "insufficient_scope") };
      throw new HTTPError({ status: 403, message: "This token has none of this server's scopes", headers });
    }
    const named = [...new Set(opened.filter((tools) => tools !== "all").flat())].sort();
    return { tools: opened.includes("all") ? null : named, acts: named };
  }
}

// Microsoft Entra is asked for `api://app/Read` and writes `Read`. The audience has said which app that is.
function withoutResource(scope: string): string {
  return scope.replace(/^[a-z][\w+.-]*:\/\/.+\/(?=[^/]+$)/i, "");
}

// A token need not name its key, and during a rotation several may fit.
async function verifyWithAnyKey(
  token: string,
  findKey: JWTVerifyGetKey,
  options: JWTVerifyOptions,
): Promise<JWTPayload> {
  try {
    return (await jwtVerify(token, findKey, options)).payload;
  } catch (error) {
    if (!(error instanceof errors.JWKSMultipleMatchingKeys)) throw error;
    const candidates: JWTVerifyGetKey[] = [];
    for await (const key of error) candidates.push(() => key);
    return (await Promise.any(candidates.map((key) => jwtVerify(token, key, options)))).payload;
  }
}
