export const up = "";

export type Tables = object;
