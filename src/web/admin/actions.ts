import { INVITE_HOURS } from "../../auth/sign-in/invites.ts";
import type { LiveCheck } from "../../operator/admin/live-check.ts";
import { invite, offboardPerson, type PeopleParts } from "../../operator/admin/people.ts";
import { redeliver, redeliverLost, type SendParts, sendTest } from "../../operator/admin/send.ts";
import { counted } from "../../operator/finding.ts";
import { discard, type FloodParts, pause, release } from "../../operator/floods.ts";
import { UsageError } from "../../runtime/errors.ts";
import type { Awaitable } from "../../source/contract.ts";
import { type Content, html } from "../page/html.ts";
import { card, notice } from "../page/layout.ts";
import { CONNECTIONS_PATH } from "../page/paths.ts";
import { Address, PERSON_PAGE } from "./address.ts";

export interface Posted {
  field(name: string): string;
  form: URLSearchParams;
  adminId: string;
}

/** A notice to show once, and the page to show it on. Default: the page of the form. */
export interface Done {
  says?: Content;
  on?: Address;
}

export type Action = (posted: Posted) => Awaitable<Done>;

/** What each form does, by the last part of its path. A UsageError is shown on the form's page. */
export function actionsOf(
  parts: FloodParts & PeopleParts & SendParts,
  check: LiveCheck,
): Record<string, Action> {
  const done = (text: string, on?: Address): Done => ({ says: notice("good", text), on });
  return {
    check() {
      check.start();
      return {};
    },
    pause: ({ field }) => done(pause(parts, field("event"))),
    release: ({ field }) => done(release(parts, field("event"))),
    discard: ({ field }) => done(discard(parts, field("event"), { held: field("held") === "yes" })),
    redeliver({ field }) {
      redeliver(parts, field("subscription"), Number(field("seq")));
      return done("Queued. It is sent only if the subscriber may still see it.");
    },
    async "redeliver-all"({ form }) {
      const count = await redeliverLost(parts, new Address("/admin/deliveries", form).filter);
      return done(`Queued ${counted(count, "event")}. Each is sent only if the subscriber may still see it.`);
    },
    test({ field }) {
      const id = field("subscription");
      sendTest(parts, id);
      return done(
        "A test event was queued. Reload to see the attempt.",
        new Address("/admin/deliveries", { id }),
      );
    },
    revoke({ field, adminId }) {
      const isOwn = field("connection") === adminId;
      if (isOwn && field("own") !== "yes")
        throw new UsageError(
          "That is the admin key that you are using. To revoke it all the same, add own=yes.",
        );
      if (!parts.connections.revoke(field("connection")))
        throw new UsageError("That connection has already ended.");
      return isOwn ? {} : done("The connection was ended, with everything that it watched.");
    },
    offboard: ({ field }) => done(offboardPerson(parts, field("subject"))),
    async invite({ field }) {
      const subject = field("subject");
      const code = await invite(parts, subject);
      const says = card(html`<h2>Send them this</h2>
        <p class="notice good address">Open <code>${parts.settings.publicUrl}${CONNECTIONS_PATH}</code> and sign in with the code <code>${code}</code></p>
        <p class="muted">Whoever types it within ${INVITE_HOURS} hours is signed in as <bdi>${subject}</bdi>. It works once, and is not shown again.</p>`);
      return { says, on: new Address(PERSON_PAGE, { subject }) };
    },
  };
}
