import type { Refusal, RefusalKind } from "./refusal.ts";

export type ClientKind = "declaring" | "other" | "chatgpt";

interface ClientProfile {
  errorCodes: Record<RefusalKind, number>;
  /** Whether an event's `webhook-id` is random per subscription, or the event's own id. */
  randomWebhookIds: boolean;
  /** Whether unsubscribing what does not exist is an error. */
  strictUnsubscribe: boolean;
  requiresNameHeader: boolean;
  /** Whether its receiver understands `gap` and `terminated` bodies. */
  takesControlBodies: boolean;
}

const EXTENSION_CODES = {
  invalidParams: -32602,
  notFound: -32023,
  forbidden: -32024,
  resourceExhausted: -32025,
  unsupported: -32026,
  callbackEndpointError: -32027,
};

// From the design sketch that came before the extension.
const SKETCH_CODES = {
  invalidParams: -32602,
  notFound: -32011,
  forbidden: -32012,
  resourceExhausted: -32013,
  unsupported: -32014,
  callbackEndpointError: -32015,
};

/** Every way in which clients differ. */
export const CLIENT_PROFILES: Record<ClientKind, ClientProfile> = {
  declaring: {
    errorCodes: EXTENSION_CODES,
    randomWebhookIds: true,
    strictUnsubscribe: true,
    requiresNameHeader: true,
    takesControlBodies: true,
  },
  other: {
    errorCodes: EXTENSION_CODES,
    randomWebhookIds: false,
    strictUnsubscribe: false,
    requiresNameHeader: false,
    takesControlBodies: true,
  },
  chatgpt: {
    errorCodes: SKETCH_CODES,
    randomWebhookIds: false,
    strictUnsubscribe: false,
    requiresNameHeader: false,
    takesControlBodies: false,
  },
};

export interface WireError {
  code: number;
  message: string;
  data?: Record<string, unknown>;
}

export function refusalOnWire({ kind, message, data }: Refusal, client: ClientKind): WireError {
  return { code: CLIENT_PROFILES[client].errorCodes[kind], message, data };
}
