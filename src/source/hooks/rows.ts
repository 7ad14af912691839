import { isRecord } from "../../runtime/json.ts";
import { digest } from "../../runtime/tokens.ts";
import { evaluate } from "../api/expression.ts";
import { pick } from "../api/pick.ts";
import type { Row } from "../guarded.ts";
import type { EventHookConfig } from "./config.ts";
import type { EventHook } from "./contract.ts";

export function eventHookOf({ from, when, row, id }: EventHookConfig, convert: (row: Row) => Row): EventHook {
  return {
    from,
    async rowsIn({ body, headers, id: deliveryId }) {
      if (when && !(await pick(when, body, { headers }))) return [];
      const rows = [await evaluate(row, body, { headers })].flat();
      if (!rows.every(isRecord)) throw new Error("hook.row: gives no object");
      // Were a missing id taken for a value, every later delivery would pass for a repeat.
      const own = id ? await pick(id, body, { headers }) : deliveryId;
      if (own === undefined || own === "") throw new Error("hook.id: gives nothing");
      return rows.map((one, at) => ({ id: digest(JSON.stringify([from, own, at])), row: convert(one) }));
    },
  };
}
