import { InvalidArgumentError } from "commander";

/** Reads an option's value, or throws what is wrong with it. */
type ParseNumber = (text: string) => number;

export function wholeNumber(min: number, max: number): ParseNumber {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`It must be a number from ${min} to ${max}.`);
  };
}

/** For a length of time, which may be a fraction. */
export function positiveNumber(max: number): ParseNumber {
  return (text) => {
    if (Number(text) > 0 && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`It must be a number above 0 and at most ${max}.`);
  };
}

export const parsePort = wholeNumber(0, 65_535);
