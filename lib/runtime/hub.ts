import { HubApiError, listFiles, modelInfo } from "@huggingface/hub";
import { existsSync } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { join, resolve } from "node:path";
import { z } from "zod";
import { digest } from "../base/digest.ts";
import { messageOf, TooltutorError } from "../base/errors.ts";
import { readJson, writeJson, writeWhole } from "../base/files.ts";
import type { Project } from "../config/project.ts";
import { Progress } from "../display/progress.ts";
import { homePath, hubCache } from "./home.ts";

export interface ModelFiles {
  id: string;
  /** A Hub commit, or a digest of a local folder's listing. */
  revision: string;
  folder: string;
}

export interface FetchOptions {
  revision?: string;
  /** False fetches only the config and the tokenizer. */
  weights?: boolean;
}

const HUB_ID = /^\w[\w.-]*\/\w[\w.-]*$/;
const SMALL_FILE =
  /^((generation_|tokenizer_)?config\.json|tokenizer\.json|special_tokens_map\.json|chat_template\.jinja)$/;
const WEIGHT_FILE = /^model[\w.-]*\.safetensors(\.index\.json)?$/;

export const listingSchema = z.object({
  format: z.literal(1),
  commit: z.string().regex(/^[0-9a-f]{40}$/),
  files: z.array(z.object({ path: z.string(), size: z.number() })),
});
export type Listing = z.output<typeof listingSchema>;

export const hubUrl = () => Deno.env.get("HF_ENDPOINT") || "https://huggingface.co";
export const accessToken = () => Deno.env.get("HF_TOKEN")?.trim() || undefined;

export function withoutToken(text: string): string {
  const token = accessToken();
  return token ? text.replaceAll(token, "HF_TOKEN") : text;
}

/** Words a failed request for the user. There is no status where no reply came. */
export type HubFailure = (status: number | undefined, cause: string) => TooltutorError;

function hubFailure(id: string, status: number | undefined, cause: string): TooltutorError {
  if (status === 401 || status === 403) {
    return new TooltutorError(
      `The Hub refused ${id} (${status}): it is gated, private or misspelt. Accept its licence at ` +
        `${hubUrl()}/${id} and set HF_TOKEN, or set training.base_model to an open model.`,
    );
  }
  if (status === 404) {
    return new TooltutorError(
      `The Hub has no ${id} at that revision. Check training.base_model and training.revision.`,
    );
  }
  return new TooltutorError(
    `Could not download ${id} (${withoutToken(cause)}). ` +
      "Check the network and try again: finished files are kept. To work offline, set " +
      "training.base_model to a folder that holds the model.",
  );
}

/** A name is resolved once, so a job keeps its name when the Hub moves on or is out of reach. */
async function pinnedListing(id: string, revision: string): Promise<Listing> {
  const pathOf = (name: string) => homePath("models", id, `${digest(name)}.json`);
  if (existsSync(pathOf(revision))) return readJson(pathOf(revision), listingSchema);
  const access = { hubUrl: hubUrl(), accessToken: accessToken() };
  let listing: Listing;
  try {
    const { sha } = await modelInfo({ ...access, name: id, revision, additionalFields: ["sha"] });
    const files = await Array.fromAsync(listFiles({ ...access, repo: id, revision: sha }));
    listing = listingSchema.parse({ format: 1, commit: sha, files });
  } catch (error) {
    const status = error instanceof HubApiError ? error.statusCode : undefined;
    throw hubFailure(id, status, messageOf(error));
  }
  for (const name of [listing.commit, revision]) await writeJson(pathOf(name), listing);
  return listing;
}

// Not the Hub client's downloadFile: it insists on ETag headers that mirrors leave out.
async function download(
  { url, path, size }: { url: string; path: string; size: number },
  failure: HubFailure,
  onBytes: (bytes: number) => void,
): Promise<void> {
  const token = accessToken();
  const lost = (error: unknown) => Promise.reject(failure(undefined, messageOf(error)));
  const headers = token ? { Authorization: `Bearer ${token}` } : undefined;
  const response = await fetch(url, { headers }).catch(lost);
  if (!response.ok || !response.body) {
    await response.body?.cancel();
    throw failure(response.status, `HTTP ${response.status}`);
  }
  const reader = response.body.getReader();
  let received = 0;
  const counted = new ReadableStream<Uint8Array>({
    async pull(controller) {
      const { value } = await reader.read().catch(lost);
      if (!value) return controller.close();
      controller.enqueue(value);
      received += value.length;
      onBytes(value.length);
    },
    cancel: () => reader.cancel(),
  });
  await writeWhole(path, async (draft) => {
    await Deno.writeFile(draft, counted);
    if (received !== size) await lost(`got ${received} of ${size} bytes`);
  });
}

/** Fills a folder with the files that it lacks. `repo` is as in the Hub's addresses. */
export async function downloadMissing(
  repo: string,
  { commit, files }: Pick<Listing, "commit" | "files">,
  folder: string,
  failure: HubFailure,
): Promise<void> {
  const missing = files.filter(({ path }) => !existsSync(join(folder, path)));
  if (!missing.length) return;
  const megabytes = (bytes: number) => Math.ceil(bytes / 1e6);
  const total = missing.reduce((sum, { size }) => sum + size, 0);
  await using bar = new Progress(`Downloading ${repo}`, megabytes(total));
  let done = 0;
  const onBytes = (bytes: number) => bar.update(megabytes(done += bytes), "MB");
  for (const { path, size } of missing) {
    const encoded = path.split("/").map(encodeURIComponent).join("/");
    const url = `${hubUrl()}/${repo}/resolve/${commit}/${encoded}`;
    await download({ url, path: join(folder, path), size }, failure, onBytes);
  }
}

function requireFiles(id: string, names: string[], weights: boolean): void {
  const missing = ["config.json", "tokenizer.json", "tokenizer_config.json"]
    .filter((name) => !names.includes(name));
  if (weights && !names.some((name) => WEIGHT_FILE.test(name))) missing.push("model.safetensors");
  if (missing.length) {
    throw new TooltutorError(
      `${id} has no ${missing.join(" and no ")}. Use a model saved by transformers, with ` +
        "safetensors weights and a fast tokenizer.",
    );
  }
}

/** The files in a model's folder that the worker reads. */
export async function workerFilesIn(folder: string): Promise<string[]> {
  return (await readdir(folder)).filter((name) => SMALL_FILE.test(name) || WEIGHT_FILE.test(name));
}

async function localModel(id: string, folder: string, weights: boolean): Promise<ModelFiles> {
  const names = (await readdir(folder)).sort();
  requireFiles(id, names, weights);
  const listing = await Promise.all(names.map(async (name) => {
    const { size, mtimeMs } = await stat(join(folder, name));
    return [name, size, mtimeMs];
  }));
  return { id: folder, revision: digest(listing), folder };
}

/** The files of a local folder or a Hub model, downloaded if need be. */
export async function fetchModel(id: string, options: FetchOptions = {}): Promise<ModelFiles> {
  const { revision = "main", weights = true } = options;
  if (existsSync(id) && (await stat(id)).isDirectory()) return localModel(id, resolve(id), weights);
  if (!HUB_ID.test(id)) {
    throw new TooltutorError(`${id} is neither a folder nor a Hub name such as Qwen/Qwen3-1.7B.`);
  }
  const { commit, files } = await pinnedListing(id, revision);
  requireFiles(id, files.map((file) => file.path), weights);
  const folder = join(hubCache(), `models--${id.replace("/", "--")}`, "snapshots", commit);
  const wanted = files
    .filter(({ path }) => SMALL_FILE.test(path) || (weights && WEIGHT_FILE.test(path)));
  await downloadMissing(id, { commit, files: wanted }, folder, hubFailure.bind(null, id));
  return { id, revision: commit, folder };
}

/** HF_TOKEN, if the Hub won't hand this model over without it. It goes nowhere it isn't needed. */
export async function tokenFor(id: string, revision: string): Promise<string | undefined> {
  if (!accessToken() || !HUB_ID.test(id)) return;
  const response = await fetch(`${hubUrl()}/${id}/resolve/${revision}/config.json`)
    .catch((error) => Promise.reject(hubFailure(id, undefined, messageOf(error))));
  await response.body?.cancel();
  return [401, 403, 404].includes(response.status) ? accessToken() : undefined;
}

export function fetchBaseModel(project: Project, weights = true): Promise<ModelFiles> {
  const { base_model, revision } = project.config.training;
  const folder = project.path(base_model);
  return fetchModel(existsSync(folder) ? folder : base_model, { revision, weights });
}
