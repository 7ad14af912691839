import { type H3Event, HTTPError } from "h3";
import type { HookOutcome, Hooks } from "../detect/record/hooks.ts";
import type { Admission, Permit } from "../runtime/admission.ts";
import type { Clock } from "../runtime/clock.ts";
import { parseJson } from "../runtime/json.ts";
import { parseBody, readBytes } from "../runtime/json-body.ts";
import type { Logger } from "../runtime/logger.ts";
import type { Source } from "../source/contract.ts";
import type { Distrust } from "../source/hooks/contract.ts";
import { BODY_LIMITS, notStored } from "./ingest.ts";

const DISTRUST: Record<Distrust, string> = {
  unsigned: "The signature is missing",
  wrong_signature: "The signature is wrong",
  stale: "The timestamp is more than five minutes from this server's clock",
};

type Parts = { source: Source; hooks: Hooks; admission: Admission; clock: Clock; logger: Logger };

/** `POST /hooks/NAME`: one of the app's own webhooks. 200 means that what it brought is on disk. */
export async function takeHook(parts: Parts, event: H3Event): Promise<Response> {
  const { source, hooks, admission, clock, logger } = parts;
  const name = event.context.params?.name ?? "";
  const hook = source.hooks?.get(name);
  if (!hook) throw new HTTPError({ status: 404, message: "There is no such hook in source.hooks" });
  let permit: Permit | undefined;
  let refusal: HookOutcome | undefined;
  try {
    const headers = Object.fromEntries(event.req.headers);
    const upload = () => hooks.uploads.receive((unproven) => readBytes(event, BODY_LIMITS, unproven));
    // A call counts against this hook's limits only once its signature is right, so a stranger cannot use them up.
    const parse = (bytes: Buffer): unknown => {
      permit = admission.admit(`hook ${name}`, event);
      permit.charge(bytes.length);
      return parseBody(bytes, BODY_LIMITS, permit, parseJson);
    };
    const delivery = hook.isSigned(headers)
      ? hook.open({ bytes: await upload(), headers, now: clock.now() }, parse)
      : "unsigned";
    if (typeof delivery === "string") {
      refusal = delivery;
      admission.noteStranger(event.req, "Signature");
      throw new HTTPError({ status: 401, message: DISTRUST[delivery] });
    }
    return Response.json({ outcome: await hooks.take(name, delivery) });
  } catch (error) {
    if (!HTTPError.isError(error)) throw notStored(logger, error);
    hooks.noteRefusal(name, refusal ?? (error.status === 400 ? "unreadable" : "over_limit"));
    throw error;
  } finally {
    permit?.release();
  }
}
