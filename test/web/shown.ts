/** The live connections that /connections shows to a signed-in visitor, oldest first. */
export async function connectionsShown(site, visitor) {
  const { source } = await visitor.open(`${site.url}/connections`);
  const cards = source.matchAll(/<section class="card" id="(con_[^"]+)">(.*?)<\/section>/gs);
  return Array.from(cards, ([, id, card]) => ({
    id,
    reads: /May read:<\/strong> ([^<]*)/.exec(card)[1].split(", "),
    isUsed: card.includes("Last used"),
    /** The ids of its watches, stopped or not. */
    watches: Array.from(card.matchAll(/name="watch" value="([^"]+)"/g), ([, watch]) => watch),
  })).reverse();
}
