const keyOf = (name: string): string =>
  `(SELECT state ->> '$.definition.key' FROM checkpoints WHERE name = ${name} AND mode IN ('append', 'diff'))`;

// Events that are already there are taken to have the key that their type was last swept with.
export const up = `
  ALTER TABLE events ADD COLUMN keyedBy TEXT;
  UPDATE events SET keyedBy = ${keyOf("events.name")} WHERE rowKey IS NOT NULL;
  UPDATE folds SET pending = json_set(pending, '$.keyedBy', ${keyOf("folds.name")}) WHERE pending IS NOT NULL;
  UPDATE heldEvents SET event = json_set(event, '$.keyedBy', ${keyOf("heldEvents.event ->> 'name'")});
`;

export interface Tables {
  /** `keyedBy` is JSON of the names of the columns in `rowKey`. */
  events: { keyedBy: string | null };
}
