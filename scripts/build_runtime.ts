/**
 * Bundles `tooltutor/runtime`, since Node runs no TypeScript under node_modules. `deno task pack`
 * runs this, as a prepare or prepack script makes `npm install -g git+URL` install a dead link.
 */
import { writeText } from "../lib/base/files.ts";
import { bundle } from "./bundle.ts";

const { code, licences } = await bundle("lib/app/mod.ts", "--external=@huggingface/transformers");
await writeText("dist/runtime.js", code);
await writeText("dist/LICENSES.txt", licences);
