const unreachable = new WeakSet<object>();

/** Notes that an error came of waiting for a host that was not there, and not of any work that the host did. */
export function markUnreachable<Failure extends object>(error: Failure): Failure {
  unreachable.add(error);
  return error;
}

export function isUnreachable(error: unknown): boolean {
  return unreachable.has(error as object);
}
