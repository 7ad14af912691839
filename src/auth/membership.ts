import type { Access } from "../feed/access.ts";
import { Unanswered } from "../feed/refusal.ts";
import type { Subject } from "../source/contract.ts";

/** Only a definite no. A credential may be issued while the host cannot answer, since each use is checked again. */
export async function hasLeft(access: Access, subject: Subject): Promise<boolean> {
  try {
    return !(await access.inquire().isMember(subject));
  } catch (error) {
    if (error instanceof Unanswered) return false;
    throw error;
  }
}
