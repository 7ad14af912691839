// Goes to the running server the way a client does: through `publicUrl`, and whatever proxy stands there.
import { issuesOwnTokens, resourceOf, scopesOf } from "../../auth/oauth/metadata.ts";
import type { Config } from "../../config/load.ts";
import { listenUrl, type Settings, withPublicUrl } from "../../config/settings.ts";
import { SECOND } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import { isServing } from "../../store/lock.ts";
import { type Finding, hint, ok, problem } from "../finding.ts";

const TIMEOUT_MS = 10 * SECOND;
const LOOPBACK = /^(localhost|.+\.localhost|127(\.\d+){3}|\[::1\])$/;

export async function checkPublicUrl(given: Config["settings"]): Promise<Finding[]> {
  const settings = withPublicUrl(given);
  return [...addressFindings(settings), ...(await checkRoutes(settings, given.publicUrl !== undefined))];
}

function* addressFindings({ publicUrl }: Settings): Iterable<Finding> {
  const { hostname, protocol } = new URL(publicUrl);
  const remedy =
    "A client elsewhere, such as ChatGPT, needs publicUrl set to an HTTPS address that leads here.";
  if (LOOPBACK.test(hostname))
    yield hint("address", `${publicUrl} can be reached from this machine only.`, remedy);
  else if (protocol === "http:")
    yield hint("address", `${publicUrl} is plain HTTP, so keys travel in clear.`, remedy);
}

async function checkRoutes(settings: Settings, hasPublicUrl: boolean): Promise<Finding[]> {
  if (!isServing(settings.dataDir))
    return [hint("server", "The server is not running, so it was not tried.", "Start it and check again.")];
  const endpoint = await checkEndpoint(settings);
  if (endpoint.status === "ok")
    return Promise.all([endpoint, checkAuthorization(settings), ...checkDiscovery(settings)]);
  // Without a publicUrl there is no proxy to get wrong, and `serve --port` may have chosen another port.
  const remedy = "If the server was given --port, put that port in the config.";
  return [hasPublicUrl ? endpoint : hint("endpoint", endpoint.text, remedy)];
}

async function checkEndpoint(settings: Settings): Promise<Finding> {
  const url = resourceOf(settings);
  const forward = `The proxy must forward it to ${listenUrl(settings.listen)}, with no sign-in or redirect of its own.`;
  const fault = (text: string, remedy = forward): Finding => problem("endpoint", `${url} ${text}`, remedy);
  const { error, status, challenge = "" } = await knock(url);
  if (error) return fault(error);
  if (status !== 401 || !challenge.startsWith("Bearer"))
    return fault(`answers HTTP ${status} without Wakeline's request for a token.`);
  if (scopesOf(settings) && !challenge.includes(`"${settings.publicUrl}/.well-known/`))
    return fault(
      `points clients elsewhere: ${challenge}`,
      "The server runs with another publicUrl. Restart it.",
    );
  return ok("endpoint", `${url} asks for a token.`);
}

async function checkAuthorization(settings: Settings): Promise<Finding> {
  const step = "authorization";
  const { status, challenge } = await knock(resourceOf(settings), { authorization: "Bearer wakeline-check" });
  if (status !== 401)
    return hint(step, "A made-up token was not answered with 401, so its way could not be followed.");
  // The server says "invalid_token" only if a token arrived.
  return challenge?.includes("invalid_token")
    ? ok(step, "The Authorization header reaches the server.")
    : problem(step, "The Authorization header does not reach the server.", "Have the proxy pass it on.");
}

function* checkDiscovery(settings: Settings): Iterable<Promise<Finding>> {
  const { publicUrl, mcpPath } = settings;
  if (scopesOf(settings))
    yield* checkDocument(publicUrl, "oauth-protected-resource", mcpPath, ["resource", resourceOf(settings)]);
  if (issuesOwnTokens(settings))
    yield* checkDocument(publicUrl, "oauth-authorization-server", "", ["issuer", publicUrl]);
}

/** Fetches a metadata document at each address where clients look. Ours is the one whose `field` has `value`. */
function checkDocument(publicUrl: string, name: string, suffix: string, [field, value]: [string, string]) {
  const { origin } = new URL(publicUrl);
  const root = `${origin}/.well-known/${name}`;
  // Where RFC 9728 and RFC 8414 put it, and under publicUrl. The bare root is some clients' last resort.
  const needed = [
    root + publicUrl.slice(origin.length) + suffix,
    `${publicUrl}/.well-known/${name}${suffix}`,
  ];
  return Array.from(new Set([...needed, root]), async (url) => {
    const { error, status, json } = await request(url);
    if (status === 200 && json?.[field] === value) return ok("discovery", url);
    const foreign = `is not this server's metadata: its "${field}" should be ${value}`;
    const text = `${url} ${error ?? (status === 200 ? foreign : `answers HTTP ${status}`)}.`;
    return needed.includes(url)
      ? problem("discovery", text, "Have the proxy forward this address to Wakeline, with its path as it is.")
      : hint("discovery", text, "Few clients look there. Forward it too, unless it is another app's.");
  });
}

type Answer = { error?: string; status?: number; challenge?: string; json?: Record<string, unknown> };

/** Posts to the MCP endpoint. */
function knock(url: string, headers: Record<string, string> = {}): Promise<Answer> {
  return request(url, {
    method: "POST",
    headers: { ...headers, "content-type": "application/json" },
    body: "{}",
  });
}

async function request(url: string, init: RequestInit = {}): Promise<Answer> {
  try {
    const response = await fetch(url, {
      ...init,
      redirect: "manual",
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    const json = (await response.json().catch(() => undefined)) as Answer["json"];
    return {
      status: response.status,
      challenge: response.headers.get("www-authenticate") ?? undefined,
      json,
    };
  } catch (error) {
    return { error: `cannot be reached: ${messageOf((error as Error).cause ?? error)}` };
  }
}
