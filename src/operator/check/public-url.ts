import { issuesOwnTokens, resourceOf, scopesOf } from "../../auth/oauth/metadata.ts";
import type { Config } from "../../config/load.ts";
import { listenUrl, type Settings, withPublicUrl } from "../../config/settings.ts";
import { SECOND } from "../../runtime/clock.ts";
import { messageOf } from "../../runtime/errors.ts";
import { isServing } from "../../store/lock.ts";
import { type Finding, hint, ok, problem } from "../finding.ts";

const TIMEOUT_MS = 10 * SECOND;
const LOOPBACK = /^(localhost|.+\.localhost|127(\.\d+){3}|\[::1\])$/;

/** Goes to the running server the way a client does: through `publicUrl`, and whatever proxy stands there. */
export async function checkPublicUrl(given: Config["settings"]): Promise<Finding[]> {
  const settings = withPublicUrl(given);
  const { publicUrl, dataDir } = settings;
  const { hostname, protocol } = new URL(publicUrl);
  const findings: Finding[] = [];
  const remedy =
    "A client elsewhere, such as ChatGPT, needs publicUrl set to an HTTPS address that leads here.";
  if (LOOPBACK.test(hostname))
    findings.push(hint("address", `${publicUrl} can be reached from this machine only.`, remedy));
  else if (protocol === "http:")
    findings.push(hint("address", `${publicUrl} is plain HTTP, so keys travel in clear.`, remedy));
  if (!isServing(dataDir))
    return [
      ...findings,
      hint(
        "server",
        "The server is not running, so the way to it was not tried.",
        "Start it and check again.",
      ),
    ];

  const endpoint = await checkEndpoint(settings);
  // Without a publicUrl there is no proxy to get wrong, and `serve --port` may have chosen another port.
  if (endpoint.status === "problem" && given.publicUrl === undefined)
    return [
      ...findings,
      hint("endpoint", endpoint.text, "If the server was given --port, put that port in the config."),
    ];
  if (endpoint.status === "problem") return [...findings, endpoint];
  return [
    ...findings,
    ...(await Promise.all([endpoint, checkAuthorization(settings), ...checkDiscovery(settings)])),
  ];
}

async function checkEndpoint(settings: Settings): Promise<Finding> {
  const url = resourceOf(settings);
  const remedy = `The proxy must forward it to ${listenUrl(settings.listen)}, with no sign-in or redirect of its own.`;
  const answer = await knock(url);
  if (typeof answer === "string") return problem("endpoint", `${url} cannot be reached: ${answer}`, remedy);
  const challenge = answer.headers.get("www-authenticate") ?? "";
  if (answer.status !== 401 || !challenge.startsWith("Bearer"))
    return problem(
      "endpoint",
      `${url} answers HTTP ${answer.status} without Wakeline's request for a token.`,
      remedy,
    );
  if (scopesOf(settings) && !challenge.includes(`"${settings.publicUrl}/.well-known/`))
    return problem(
      "endpoint",
      `${url} points clients elsewhere: ${challenge}`,
      "The server runs with another publicUrl. Restart it.",
    );
  return ok("endpoint", `${url} asks for a token.`);
}

// The challenge says "invalid_token" only if a token arrived.
async function checkAuthorization(settings: Settings): Promise<Finding> {
  const answer = await knock(resourceOf(settings), { authorization: "Bearer wakeline-check" });
  if (typeof answer === "string" || answer.status !== 401)
    return hint(
      "authorization",
      "A made-up token was not answered with 401, so its way could not be followed.",
    );
  return answer.headers.get("www-authenticate")?.includes("invalid_token")
    ? ok("authorization", "The Authorization header reaches the server.")
    : problem(
        "authorization",
        "The Authorization header does not reach the server.",
        "Have the proxy pass it on.",
      );
}

function checkDiscovery(settings: Settings): Promise<Finding>[] {
  const { publicUrl, mcpPath } = settings;
  const { origin } = new URL(publicUrl);
  const prefix = publicUrl.slice(origin.length);
  const documents = [
    {
      name: "oauth-protected-resource",
      suffix: mcpPath,
      field: "resource",
      value: resourceOf(settings),
      isServed: scopesOf(settings) !== undefined,
    },
    {
      name: "oauth-authorization-server",
      suffix: "",
      field: "issuer",
      value: publicUrl,
      isServed: issuesOwnTokens(settings),
    },
  ];
  return documents
    .filter(({ isServed }) => isServed)
    .flatMap(({ name, suffix, field, value }) => {
      // Where RFC 9728 and RFC 8414 put it, and under publicUrl. The bare root is some clients' last resort.
      const needed = [
        `${origin}/.well-known/${name}${prefix}${suffix}`,
        `${publicUrl}/.well-known/${name}${suffix}`,
      ];
      return Array.from(new Set([...needed, `${origin}/.well-known/${name}`]), async (url) => {
        const fault = await faultOf(url, field, value);
        if (!fault) return ok("discovery", url);
        return needed.includes(url)
          ? problem(
              "discovery",
              `${url} ${fault}.`,
              "Have the proxy forward this address to Wakeline, with its path as it is.",
            )
          : hint(
              "discovery",
              `${url} ${fault}.`,
              "Few clients look there. Forward it too, unless it is another app's.",
            );
      });
    });
}

async function faultOf(url: string, field: string, value: string): Promise<string | undefined> {
  const answer = await request(url);
  if (typeof answer === "string") return `cannot be reached: ${answer}`;
  const document = (await answer.json().catch(() => undefined)) as Record<string, unknown> | undefined;
  if (answer.status !== 200) return `answers HTTP ${answer.status}`;
  return document?.[field] === value
    ? undefined
    : `is not this server's metadata: its "${field}" should be ${value}`;
}

async function knock(url: string, headers: Record<string, string> = {}): Promise<Response | string> {
  const answer = await request(url, {
    method: "POST",
    headers: { ...headers, "content-type": "application/json" },
    body: "{}",
  });
  if (typeof answer !== "string") await answer.body?.cancel();
  return answer;
}

/** The answer, or why there was none. */
function request(url: string, init: RequestInit = {}): Promise<Response | string> {
  return fetch(url, { ...init, redirect: "manual", signal: AbortSignal.timeout(TIMEOUT_MS) }).catch((error) =>
    messageOf(error.cause ?? error),
  );
}
