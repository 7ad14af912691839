import * as log from "./001-log.ts";
import * as detection from "./002-detection.ts";
import * as connections from "./003-connections.ts";
import * as webhooks from "./004-webhooks.ts";
import * as signIn from "./005-sign-in.ts";
import * as operator from "./006-operator.ts";
import * as access from "./007-access.ts";
import * as snapshots from "./008-snapshots.ts";
import * as delivery from "./009-delivery.ts";
import * as accounts from "./010-accounts.ts";
import * as consent from "./011-consent.ts";
import * as admin from "./012-admin.ts";
import * as offboarding from "./013-offboarding.ts";
import * as keyColumns from "./014-key-columns.ts";
import * as verdicts from "./015-verdicts.ts";
import * as agents from "./016-agents.ts";
import * as fingerprints from "./017-fingerprints.ts";
import * as watches from "./018-watches.ts";
import * as hooks from "./019-hooks.ts";
import * as rejectedRows from "./020-rejected-rows.ts";
import * as rowOutcomes from "./021-row-outcomes.ts";

/** A store's format is the number of these that it has run. A released one is never edited: add the next. */
export const migrations: string[] = [
  log.up,
  detection.up,
  connections.up,
  webhooks.up,
  signIn.up,
  operator.up,
  access.up,
  snapshots.up,
  delivery.up,
  accounts.up,
  consent.up,
  admin.up,
  offboarding.up,
  keyColumns.up,
  verdicts.up,
  agents.up,
  fingerprints.up,
  watches.up,
  hooks.up,
  rejectedRows.up,
  rowOutcomes.up,
];
