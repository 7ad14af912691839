type Log = (fields: object, message: string) => void;

/** The part of pino's interface that Wakeline uses. */
export interface Logger {
  debug: Log;
  info: Log;
  warn: Log;
  error: Log;
}

const ignore: Log = () => {};

export const silentLogger: Logger = { debug: ignore, info: ignore, warn: ignore, error: ignore };

const toConsole: Log = (fields, message) => console.error("wakeline: %s %j", message, fields);

/** For an embedder who gives no logger: what needs attention, on stderr. */
export const consoleLogger: Logger = { debug: ignore, info: ignore, warn: toConsole, error: toConsole };
