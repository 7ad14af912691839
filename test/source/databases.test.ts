import { eachDatabase } from "../support/databases.ts";
import { sourceSuite } from "./suite-source.ts";

eachDatabase(sourceSuite);
