/** An export's folder: on disk in Node, and on a web server in a browser. */
import type * as Library from "@huggingface/transformers";
import { TooltutorError } from "../base/errors.ts";
import { fromFolder } from "../runtime/onnx.ts";

export interface Folder {
  /** Its absolute path or URL. */
  name: string;
  /** A file's text, or undefined if it is not there. */
  read(file: string): Promise<string | undefined>;
  loadGraph(library: typeof Library): Promise<Library.PreTrainedModel>;
}

function onDisk(place: string): Folder {
  if (/^https?:/.test(place)) {
    throw new TooltutorError(`Only a browser loads a URL. Download ${place}, and give its folder.`);
  }
  // An import of these would break a bundler that builds for the browser.
  const { readFile } = process.getBuiltinModule("node:fs/promises");
  const { join, resolve } = process.getBuiltinModule("node:path");
  const { fileURLToPath } = process.getBuiltinModule("node:url");
  const name = resolve(place.startsWith("file:") ? fileURLToPath(place) : place);
  return {
    name,
    read: (file) =>
      readFile(join(name, file), "utf8").catch((error) =>
        ["ENOENT", "ENOTDIR"].includes(error.code) ? undefined : Promise.reject(error)
      ),
    loadGraph: (library) => library.AutoModelForCausalLM.from_pretrained(name, fromFolder()),
  };
}

/** Loads take turns, since each borrows the library's one setting for a cache. */
let lastLoad: Promise<unknown> = Promise.resolve();

/** transformers.js takes a path or a Hub id, but no URL. So a cache of ours fetches the files. */
async function loadFromUrl({ env, AutoModelForCausalLM }: typeof Library, name: string) {
  const { useCustomCache, customCache } = env;
  const match = async (url: string) =>
    url.startsWith(`${name}/`) ? await fetchFile(url) : undefined;
  Object.assign(env, { useCustomCache: true, customCache: { match, put: async () => {} } });
  try {
    return await AutoModelForCausalLM.from_pretrained(name);
  } finally {
    Object.assign(env, { useCustomCache, customCache });
  }
}

async function fetchFile(url: string): Promise<Response | undefined> {
  // The browser asks whether its copy is current, so that two exports' files are never mixed.
  const response = await fetch(url, { cache: "no-cache" });
  // Many servers answer an unknown path with the app's page.
  if (response.status === 404 || response.headers.get("content-type")?.includes("html")) return;
  if (!response.ok) throw new Error(`${url} gave the status ${response.status}`);
  return response;
}

function onServer(place: string): Folder {
  const name = new URL(place, location.href).href.replace(/\/$/, "");
  return {
    name,
    read: async (file) => (await fetchFile(`${name}/${file}`))?.text(),
    loadGraph(library) {
      const loaded = lastLoad.then(() => loadFromUrl(library, name));
      lastLoad = loaded.catch(() => {});
      return loaded;
    },
  };
}

export function folderAt(place: string | URL): Folder {
  return (globalThis.process?.versions?.node ? onDisk : onServer)(String(place));
}
