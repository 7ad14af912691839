import { classifyInboundRequest, type JSONRPCRequest } from "@modelcontextprotocol/server";
import { LRUCache } from "lru-cache";
import { isRecord } from "../runtime/json.ts";
import { REVISION } from "./headers.ts";

type Era = "modern" | "legacy" | false;

/** The SDK takes longer to classify a request than a poll takes to answer, and each client sends the same outline. */
const eras = new LRUCache<string, Era>({
  maxSize: 256 * 1024,
  sizeCalculation: (_, outline) => outline.length,
  memoMethod(outline) {
    const route = classifyInboundRequest({ httpMethod: "POST", ...JSON.parse(outline) });
    if (route.kind === "legacy") return "legacy";
    return route.kind === "modern" && route.classification.revision === REVISION && "modern";
  },
});

/** False for a request that is not well formed in a revision that we serve. Its id's value and own params do not count. */
export function eraOf(headers: Headers, message: JSONRPCRequest): Era {
  const { id, params } = message;
  const body = {
    ...message,
    id: typeof id === "string" || Number.isSafeInteger(id) ? 0 : id,
    params: isRecord(params) ? { _meta: params._meta } : params,
  };
  const protocolVersionHeader = headers.get("mcp-protocol-version") ?? undefined;
  const mcpMethodHeader = headers.get("mcp-method") ?? undefined;
  return eras.memo(JSON.stringify({ protocolVersionHeader, mcpMethodHeader, body }));
}
