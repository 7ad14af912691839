import { z } from "zod";

export const NOT_A_WEB_URL = "must be an http:// or https:// URL";

export const webUrl = z.url({ protocol: /^https?$/, error: NOT_A_WEB_URL });
