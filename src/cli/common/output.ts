import { styleText } from "node:util";

type Style = Parameters<typeof styleText>[0];

/** A result, on stdout. */
export function print(text = ""): void {
  process.stdout.write(`${text}\n`);
}

/** Advice for a person, on stderr, so that it stays out of pipes. */
export function advise(text: string): void {
  process.stderr.write(`${text}\n`);
}

export function printJson(value: unknown): void {
  print(JSON.stringify(value, null, 2));
}

/** Colour, where stdout is a terminal that takes it. */
export function paint(style: Style, text: string): string {
  return process.stdout.isTTY && process.stdout.hasColors() ? styleText(style, text) : text;
}

/** Other people's text without the control characters that a terminal would obey. */
export function inert(text: string): string {
  return text.replace(/\p{Cc}/gu, "\uFFFD");
}

export function printTable(header: string[], rows: string[][]): void {
  const table = [header, ...rows.map((row) => row.map(inert))];
  const widths = header.map((_, column) =>
    table.reduce((widest, row) => Math.max(widest, row[column]?.length ?? 0), 0),
  );
  table.forEach((row, i) => {
    const line = row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join("  ")
      .trimEnd();
    print(i === 0 ? paint("bold", line) : line);
  });
}
