/** Markup that is safe to send. Only the `html` tag makes it. */
class Markup {
  constructor(readonly text: string) {}
}

export type Html = Markup;

/** What can stand in a template. Lists are joined; false, null and undefined leave nothing. */
export type Content = Html | string | number | false | null | undefined | readonly Content[];

/** A template whose values stay text, between tags and inside quoted attributes. */
export function html(strings: TemplateStringsArray, ...values: Content[]): Html {
  return new Markup(String.raw({ raw: strings }, ...values.map(render)));
}

function render(content: Content): string {
  if (content instanceof Markup) return content.text;
  if (Array.isArray(content)) return content.map(render).join("");
  if (content === false || content === null || content === undefined) return "";
  return String(content).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}
