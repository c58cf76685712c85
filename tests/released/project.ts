/**
 * format-1/ is a project as commit dab99cd wrote it: generated, trained, merged, given a threshold
 * and evaluated. Its teacher was a scripted server, and its base model, in base/, is two random
 * layers. stored/ is its outputs folder, less locks, logs, HTML pages and the threshold's report.
 * Never edit it, since users have the same on disk.
 */
import { cpSync, readdirSync, readFileSync, renameSync, statSync, symlinkSync } from "node:fs";
import { basename, join } from "node:path";
import { packagePath } from "../../lib/base/files.ts";
import { fetchEmbeddingModel } from "../../lib/tools/embedding.ts";
import { tempDir } from "../helpers.ts";

export const RELEASED = packagePath("tests/released/format-1");
export const JOB = "8e42a833edec";
/** Its folder in the Hub's cache. Search needs the real model, which the stand-in doesn't have. */
const EMBEDDING_MODEL = join(await fetchEmbeddingModel(), "../..");
const COMMIT = "1".repeat(40);

/**
 * Serves a model's folder as the Hub would. A model that is given as a folder is named by its path
 * and its files' dates, so a job trained on it would have another name in every checkout.
 */
function serveModel(folder) {
  return Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, ({ url }) => {
    if (url.includes("/revision/")) return Response.json({ sha: COMMIT });
    if (url.includes("/resolve/")) return new Response(readFileSync(join(folder, basename(url))));
    const sizeOf = (name) => statSync(join(folder, name)).size;
    return Response.json(
      readdirSync(folder).map((path) => ({ type: "file", path, size: sizeOf(path) })),
    );
  });
}

/** A copy of the project, and the variables with which its base model is found. */
export function releasedProject() {
  const root = tempDir();
  cpSync(RELEASED, root, { recursive: true });
  renameSync(join(root, "stored"), join(root, "outputs"));
  const hub = serveModel(join(RELEASED, "base"));
  const env = { HF_ENDPOINT: `http://127.0.0.1:${hub.addr.port}`, HF_HUB_CACHE: tempDir() };
  symlinkSync(EMBEDDING_MODEL, join(env.HF_HUB_CACHE, basename(EMBEDDING_MODEL)));
  return { root, env, [Symbol.asyncDispose]: () => hub.shutdown() };
}
