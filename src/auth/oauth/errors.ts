/** An answer in OAuth's words. The message is its `error_description`. */
export class OAuthError extends Error {
  override name = "OAuthError";

  constructor(
    readonly status: number,
    readonly code: string,
    description: string,
    options?: ErrorOptions,
  ) {
    super(description, options);
  }

  toResponse(): Response {
    const retryable = this.status === 429 || this.status === 503;
    return Response.json(
      { error: this.code, error_description: this.message },
      {
        status: this.status,
        headers: { "cache-control": "no-store", ...(retryable && { "retry-after": "10" }) },
      },
    );
  }
}

/** A faulty authorization request from a known client. `deny` takes the error to its registered address. */
export class BadAuthorization extends Error {
  override name = "BadAuthorization";

  constructor(
    message: string | undefined,
    readonly query: string,
    readonly returnsTo: URL,
    private readonly response: Response,
  ) {
    super(message);
  }

  deny(): Response {
    return this.response;
  }
}

/** A client's publisher will not show us its document, as bot filters do to the addresses of data centres. */
export class PublisherBlocks extends OAuthError {
  readonly publisher: string;

  constructor(url: string, status: number) {
    super(503, "temporarily_unavailable", `${url} answers this server with HTTP ${status}`);
    this.publisher = new URL(url).host;
  }
}

/** Clients throw their tokens away on most errors. This one tells them to try again. */
export function unavailable(description: string, cause?: unknown): OAuthError {
  return new OAuthError(503, "temporarily_unavailable", description, { cause });
}

export function isUnavailable(error: unknown): boolean {
  return error instanceof OAuthError && error.status === 503;
}

export function invalidClient(description: string): OAuthError {
  return new OAuthError(400, "invalid_client", description);
}
