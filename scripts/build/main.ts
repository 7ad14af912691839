// `npm run build`
import { mkdirSync } from "node:fs";
import { buildOneFile } from "./one-file.ts";
import { buildPackage } from "./package.ts";

mkdirSync("dist", { recursive: true });
await buildOneFile();
await buildPackage();
