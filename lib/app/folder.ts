/** An export's folder: on disk in Node, and in a browser on a web server or picked by the user. */
import type * as Library from "@huggingface/transformers";
import { TooltutorError } from "../base/errors.ts";
import { fromFolder } from "../runtime/onnx.ts";
import type { LoadOptions, Place } from "./types.d.ts";

export interface Folder {
  /** Its absolute path or URL, or the name of one that was picked. */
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

type FetchFile = (file: string) => Promise<Response | undefined>;

/** Loads take turns, since each borrows the library's one setting for a cache. */
let lastLoad: Promise<unknown> = Promise.resolve();

/** transformers.js takes a path or a Hub id, but no URL. So a cache of ours fetches the files. */
async function loadFetched(
  { env, AutoModelForCausalLM }: typeof Library,
  id: string,
  fetchFile: FetchFile,
) {
  const { useCustomCache, customCache } = env;
  const match = async (path: string) =>
    path.startsWith(`${id}/`) ? await fetchFile(path.slice(id.length + 1)) : undefined;
  Object.assign(env, { useCustomCache: true, customCache: { match, put: async () => {} } });
  try {
    return await AutoModelForCausalLM.from_pretrained(id);
  } finally {
    Object.assign(env, { useCustomCache, customCache });
  }
}

function inBrowser(name: string, fetchFile: FetchFile): Folder {
  return {
    name,
    read: async (file) => (await fetchFile(file))?.text(),
    loadGraph(library) {
      // A bare name would pass for a Hub id, and a missing file would be asked of the Hub.
      const id = name.includes("/") ? name : `/${name}`;
      const loaded = lastLoad.then(() => loadFetched(library, id, fetchFile));
      lastLoad = loaded.catch(() => {});
      return loaded;
    },
  };
}

function onServer(place: string, onProgress: LoadOptions["onProgress"]): Folder {
  const name = new URL(place, location.href).href.replace(/\/$/, "");
  return inBrowser(name, async (file) => {
    // The browser asks whether its copy is current, so that two exports' files are never mixed.
    const response = await fetch(`${name}/${file}`, { cache: "no-cache" });
    const { status, headers } = response;
    // Many servers answer an unknown path with the app's page.
    if (status === 404 || headers.get("content-type")?.includes("html")) return;
    if (!response.ok) throw new Error(`${name}/${file} gave the status ${status}`);
    if (!onProgress) return response;

    const length = Number(headers.get("content-length"));
    let loaded = 0;
    const counter = new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, next) {
        loaded += chunk.length;
        // A server that compresses gives the smaller length.
        onProgress({ file, loaded, total: loaded <= length ? length : undefined });
        next.enqueue(chunk);
      },
    });
    return new Response(response.body!.pipeThrough(counter), response);
  });
}

function picked(files: Map<string, Blob>): Folder {
  const [name] = [...files.keys()][0]?.split("/") ?? ["An empty folder"];
  return inBrowser(name, (file) => {
    const blob = files.get(`${name}/${file}`);
    return Promise.resolve(blob && new Response(blob));
  });
}

export function folderAt(place: Place, onProgress?: LoadOptions["onProgress"]): Folder {
  if (place instanceof Map) return picked(place);
  const inNode = globalThis.process?.versions?.node;
  return inNode ? onDisk(String(place)) : onServer(String(place), onProgress);
}
