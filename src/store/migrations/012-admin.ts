// For telling what became of one event at one subscription. It leads with `seq`, so it grows at its end.
export const up = `
  CREATE INDEX attemptsByEvent ON attempts (seq, subscriptionId);
`;
