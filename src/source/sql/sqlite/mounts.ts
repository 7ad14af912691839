import { readFileSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";

interface Mount {
  device: string;
  /** What is mounted, as a path on its device. */
  root: string;
  point: string;
}

/** Whether a file was mounted from another folder, so that its neighbours here are not those that it has there. */
export function isMountedAlone(realPath: string): boolean {
  const mounts = readMounts();
  if (!mounts.some(({ point }) => point === realPath)) return false;
  return originOf(realPath, mounts) !== join(originOf(dirname(realPath), mounts), basename(realPath));
}

/** Where a path is on its device, by the innermost mount that holds it. */
function originOf(path: string, mounts: Mount[]): string {
  const mount = mounts
    .filter(({ point }) => join(path, "/").startsWith(join(point, "/")))
    .sort((a, b) => a.point.length - b.point.length)
    .at(-1);
  return mount ? join(mount.device, mount.root, relative(mount.point, path)) : path;
}

function readMounts(): Mount[] {
  try {
    return readFileSync("/proc/self/mountinfo", "utf8").trim().split("\n").map(parseMount);
  } catch {
    // Only Linux has this list.
    return [];
  }
}

function parseMount(line: string): Mount {
  const [, , device = "", root = "", point = ""] = line
    .split(" ")
    .map((field) => field.replace(/\\([0-7]{3})/g, (_, octal) => String.fromCharCode(Number(`0o${octal}`))));
  return { device, root, point };
}
