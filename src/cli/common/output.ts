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

/** Prints rows under their keys as headings. With no rows, it advises `ifEmpty`. */
export function printTable(rows: Record<string, string | null>[], ifEmpty: string): void {
  if (!rows[0]) return void advise(ifEmpty);
  const table = [
    Object.keys(rows[0]),
    ...rows.map((row) => Object.values(row).map((cell) => inert(cell ?? ""))),
  ];
  const widths: number[] = [];
  for (const cells of table)
    for (const [column, cell] of cells.entries()) widths[column] = Math.max(widths[column] ?? 0, cell.length);
  for (const cells of table) {
    const line = cells.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join("  ");
    print(cells === table[0] ? paint("bold", line.trimEnd()) : line.trimEnd());
  }
}
