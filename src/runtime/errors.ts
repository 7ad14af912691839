/** A mistake that whoever runs or embeds Wakeline can mend. Its message is shown alone, without a stack. */
export class UsageError extends Error {
  override name = "UsageError";
  /** For the mistakes that a program may want to tell apart. */
  readonly code: "WAKELINE_DATA_DIR_IN_USE" | "WAKELINE_CANNOT_LISTEN" | "WAKELINE_BAD_CONFIG" | undefined;

  constructor(message: string, options: ErrorOptions & Partial<Pick<UsageError, "code">> = {}) {
    super(message, options);
    this.code = options.code;
  }
}

export function messageOf(error: unknown): string {
  // A refused connection to a name with several addresses is an AggregateError with no message of its own.
  if (error instanceof AggregateError && !error.message) return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}

/** A pushed event that does not fit its declaration. Nothing of its batch was recorded. */
export class InvalidEvent extends Error {
  override name = "InvalidEvent";

  constructor(
    readonly index: number,
    readonly field: string,
    problem: string,
  ) {
    super(`Event ${index}, ${field}: ${problem}`);
  }
}
