/** Loads something when it is first wanted, and keeps it. After a failure, the next call tries again. */
export function lazy<Value>(load: () => Promise<Value>): () => Promise<Value> {
  let loading: Promise<Value> | undefined;
  return () => {
    loading ??= load().catch((error) => {
      loading = undefined;
      throw error;
    });
    return loading;
  };
}

/** Starts `work`, unless `runs` has one under way for this key. All who ask meanwhile share its outcome. */
export function shareRun<Result>(
  runs: Map<string, Promise<Result>>,
  key: string,
  work: () => Promise<Result>,
): Promise<Result> {
  const run = runs.get(key) ?? work().finally(() => runs.delete(key));
  runs.set(key, run);
  return run;
}
