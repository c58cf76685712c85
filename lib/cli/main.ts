import { program } from "./program.ts";
import { runAndExit } from "./run.ts";

await runAndExit(program());
