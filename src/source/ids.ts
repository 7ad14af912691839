/** Ids compare as exact text, so 7 and "7" are one id. NULL, and whatever is not a single value, is no id. */
export function idText(value: unknown): string | undefined {
  if (typeof value === "string") return value;
  if (typeof value === "number" || typeof value === "bigint" || typeof value === "boolean")
    return String(value);
  return undefined;
}
