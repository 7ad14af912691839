import { z } from "zod";

export const authSchema = z.strictObject({
  oauth: z.boolean().default(true).describe("Whether Wakeline is its own authorization server"),
});
