import { IncomingMessage, ServerResponse } from "node:http";
import { Socket } from "node:net";
import type { KoaContextWithOIDC, Provider } from "oidc-provider";
import { messageOf } from "../../runtime/errors.ts";
import type { Logger } from "../../runtime/logger.ts";
import { OAuthError } from "./errors.ts";

interface ProviderRequest {
  /** Under `publicUrl`, with any query. */
  path: string;
  headers?: Record<string, string>;
  /** Makes it a POST. */
  form?: URLSearchParams;
}

type ProviderError = Error & { error_description?: string; error_detail?: string };

export type CallProvider = (request: ProviderRequest) => Promise<{
  response: Response;
  oidc?: KoaContextWithOIDC["oidc"];
  /** The error that the response carries, in words. */
  refusal?: string;
}>;

/**
 * oidc-provider is a Koa app, which wants Node's request and response. This makes a pair in memory, always
 * addressed to `publicUrl`, so that neither a proxy nor a caller has any say in the URLs that come back.
 * An OAuthError from one of our own hooks is thrown as it is.
 */
export function providerCaller(provider: Provider, logger: Logger): CallProvider {
  const { host, protocol, pathname } = new URL(provider.issuer);
  const outcomes = new WeakMap<IncomingMessage, { ctx?: KoaContextWithOIDC; error?: ProviderError }>();

  function noteFailure(ctx: KoaContextWithOIDC, error: ProviderError): void {
    outcomes.set(ctx.req, { ctx, error });
    const own = ownError(error);
    if (!own && ctx.status >= 500) logger.error({ error: error.message }, "an OAuth request failed");
    const reason = own?.message ?? error.error_detail;
    const cause = own?.cause === undefined ? undefined : messageOf(own.cause);
    logger.info(
      { route: ctx.oidc.route, error: own?.code ?? error.message, reason, cause },
      "an OAuth request was refused",
    );
  }

  provider.on("server_error", noteFailure);
  provider.on("authorization.error", noteFailure);
  provider.on("grant.error", noteFailure);
  provider.on("revocation.error", noteFailure);
  provider.onerror = (error) => logger.error({ error: error.message }, "an OAuth request failed");
  provider.use((ctx, next) => {
    outcomes.set(ctx.req, { ctx: ctx as KoaContextWithOIDC });
    return next();
  });
  const handle = provider.callback();

  return async ({ path, headers, form }) => {
    const body = form?.toString();
    const request = Object.assign(new IncomingMessage(new Socket()), {
      method: form ? "POST" : "GET",
      url: path,
      baseUrl: pathname.replace(/\/$/, ""),
      complete: true,
      headers: {
        ...headers,
        ...(body !== undefined && { "content-length": String(body.length) }),
        host,
        "x-forwarded-proto": protocol.slice(0, -1),
      },
    });
    request.push(body);
    request.push(null);

    let text: string | undefined;
    const reply = Object.assign(new ServerResponse(request), {
      end(chunk?: string) {
        text = chunk;
      },
    });
    await handle(request, reply);

    const { ctx, error } = outcomes.get(request) ?? {};
    const own = ownError(error);
    if (own) throw own;
    const kept = Object.entries(reply.getHeaders()).filter(
      ([name]) => !/^(set-cookie|content-length)$/.test(name),
    );
    const init = { status: reply.statusCode, headers: kept.map(([name, value]) => [name, String(value)]) };
    const refusal = error && `${error.message}: ${error.error_description}`;
    return { response: new Response(text, init), oidc: ctx?.oidc, refusal };
  };
}

// oidc-provider wraps what its hooks throw, sometimes twice.
function ownError(error: unknown): OAuthError | undefined {
  if (error instanceof OAuthError) return error;
  return error instanceof Error ? ownError(error.cause) : undefined;
}
