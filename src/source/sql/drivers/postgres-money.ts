// PostgreSQL writes and reads `money` as lc_monetary says: 1.234 is about one dinar in Kuwait, and over a thousand
// euros in Germany. Values stay the server's text, which finds its row again. With the column's `moneyScale`, a
// field that is declared a number can be worked out from that text.
import type { Connection, PoolClient } from "pg";

export const MONEY = 790;

const DECIMAL = /^-?\d+\.\d+$/;

/** How many of an amount's digits are its fraction. */
export async function moneyScale(client: PoolClient): Promise<number> {
  return Number((await client.query("SELECT scale(0::money::numeric)")).rows[0].scale);
}

/** A statement's parameters, with each decimal that it takes for money spelled as the server reads money. */
export async function spellMoney(
  client: PoolClient,
  sql: string,
  parameters: readonly unknown[],
): Promise<unknown[]> {
  const spelled = [...parameters];
  const isDecimal = (value: unknown): boolean => !Buffer.isBuffer(value) && DECIMAL.test(String(value));
  if (!parameters.some(isDecimal)) return spelled;
  for (const [place, type] of (await parameterTypes(client, sql)).entries()) {
    if (type !== MONEY || !isDecimal(parameters[place])) continue;
    const { rows } = await client.query("SELECT $1::numeric::money", [parameters[place]]);
    spelled[place] = rows[0].money;
  }
  return spelled;
}

// pg has no call that describes a statement without running it, but it sends any object that can submit itself.
function parameterTypes(client: PoolClient, text: string): Promise<number[]> {
  return new Promise((resolve, reject) => {
    let types: number[] = [];
    const note = ({ dataTypeIDs }: { dataTypeIDs: number[] }) => (types = dataTypeIDs);
    const description = {
      submit(connection: Connection): void {
        connection.once("parameterDescription", note);
        connection.parse({ name: "", text, types: [] }, true);
        connection.describe({ type: "S" }, true);
        connection.sync();
      },
      // pg wraps this to stop its timeout, so both endings go through it.
      callback(error?: Error): void {
        client.connection.off("parameterDescription", note);
        if (error) reject(error);
        else resolve(types);
      },
      handleRowDescription(): void {},
      handleError: (error: Error): void => description.callback(error),
      handleReadyForQuery: (): void => description.callback(),
    };
    client.query(description);
  });
}
