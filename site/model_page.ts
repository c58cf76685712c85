/** The page that runs an ONNX export in the reader's browser, and the scripts that it needs. */
import { cp, mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { type Html, html } from "../lib/display/html.ts";
import { bundle } from "../scripts/bundle.ts";

const EXAMPLES = ["What is 1234 * 56?", "What day of the week is 1 March 2030?"];
const WASM = "ort-wasm-simd-threaded.asyncify";

/** `address` is where the site's own model is, if it has one. */
export function modelPage(address?: string): Html {
  const own = address
    ? html`
      <p>This site has a model, at <code>${address}</code>. It is a download of some hundreds of megabytes.</p>
      <p><button class="button first" id="download" value="${address}">Download the model</button></p>
      <p>Or use one that you trained.</p>
    `
    : html`
      <p><strong>This site comes with no model, so choose one from your computer.</strong> Ask your teacher for its folder, or train your own.</p>
    `;
  return html`
    <h1>Try a model</h1>
    <p>
      Ask a tuned model a question, and watch it use the calculator and the calendar. It all runs in
      this tab: neither your questions nor your files are sent anywhere.
    </p>
    <h2>1. Load a model</h2>
    <fieldset id="sources" disabled>
      ${own}
      <p>
        After <a href="notebooks/13_train.html">lesson 13</a>, <code>tt export --format onnx</code>
        writes the folder <code>outputs/export/onnx</code>. Choose that folder. Your browser may call
        this an upload, but the files stay on your computer.
      </p>
      <p><button class="button" id="choose">Choose a folder</button></p>
      <input type="file" id="folder" webkitdirectory hidden>
    </fieldset>
    <p id="status" role="status"
      data-pagefind-ignore>Starting… This page needs JavaScript and a web server.</p>
    <progress id="progress" hidden></progress>
    <h2>2. Ask it</h2>
    <p>
      Each question starts a new conversation. It can't search here, and a model this small states
      false things when it answers from memory.
    </p>
    <form id="form" data-pagefind-ignore>
      <fieldset id="asking" disabled>
        <div class="ask">
          <input id="question" aria-label="Your question" placeholder="Your question" required
            autocomplete="off">
          <button class="button first">Ask</button>
        </div>
        <div class="buttons">
          ${EXAMPLES.map((text) =>
            html`<button type="button" class="button example">${text}</button>`
          )}
        </div>
      </fieldset>
    </form>
    <div id="turns" role="log"></div>
    <p><small>The scripts on this page have <a href="model/LICENSES.txt">these licences</a>.</small></p>
    <script type="module" src="model/page.js"></script>
  `;
}

export async function writeModelScripts(folder: string): Promise<void> {
  const path = (name: string) => fileURLToPath(import.meta.resolve(name));
  const bundles = {
    // It imports the library, so it takes the library's packages.
    worker: await bundle(path("./model/worker.ts"), `--config=${path("../deno.json")}`),
    page: await bundle(path("./model/page.ts"), `--config=${path("../deno.json")}`),
    temporal: await bundle(path("./temporal.ts"), `--config=${path("./deno.json")}`),
  };
  await mkdir(folder);
  for (const [name, { code }] of Object.entries(bundles)) {
    await writeFile(join(folder, `${name}.js`), code);
  }
  const licences = Object.values(bundles).map(({ licences }) => licences);
  await writeFile(join(folder, "LICENSES.txt"), licences.join("\n\n"));
  // Else transformers.js would fetch these from a CDN.
  const runtime = bundles.worker.folders.find((name) => name.includes("/onnxruntime-web/"))!;
  for (const name of [`${WASM}.mjs`, `${WASM}.wasm`]) {
    await cp(join(runtime, "dist", name), join(folder, name));
  }
}
