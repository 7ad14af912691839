const MAX_DESCRIPTION_LENGTH = 200;

/** A name from code as a person would write it: `get_ticket` is "Get ticket", and `teamId` is "Team id". */
export function inWords(name: string): string {
  const words = name
    .replace(/([a-z\d])([A-Z])/g, "$1 $2")
    .replace(/[\s._/-]+/g, " ")
    .trim()
    .toLowerCase();
  return words.charAt(0).toUpperCase() + words.slice(1);
}

/** What an event is. A description is written for a model, and may go on for pages. */
export function describe({ name, description }: { name: string; description?: string }): string {
  const [line = ""] = (description ?? "").trim().split(/\n\s*\n/);
  const characters = [...line];
  if (characters.length <= MAX_DESCRIPTION_LENGTH) return line || inWords(name);
  return `${characters.slice(0, MAX_DESCRIPTION_LENGTH).join("").trimEnd()}…`;
}
