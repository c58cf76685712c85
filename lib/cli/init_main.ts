/** `tt init` alone. Deno fetches all that an entry imports, and a new project needs little of it. */
import { addInit } from "./init.ts";
import { rootCommand, runAndExit } from "./run.ts";

const tt = rootCommand();
addInit(tt);
await runAndExit(tt);
