/** Rows or events handled per transaction, and per turn of the event loop. */
export const STEP = 1000;
