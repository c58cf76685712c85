import { datasetInfo, HubApiError, listFiles, modelInfo } from "@huggingface/hub";
import { existsSync } from "node:fs";
import { readdir, stat } from "node:fs/promises";
import { join, resolve } from "node:path";
import { z } from "zod";
import { digest } from "../base/digest.ts";
import { messageOf, TooltutorError } from "../base/errors.ts";
import { readJson, writeJson } from "../base/files.ts";
import { findAccess, findUrl, HUB, readVariables } from "../config/keys.ts";
import type { Project } from "../config/project.ts";
import { Progress } from "../display/progress.ts";
import { ServiceError } from "../requests/retry.ts";
import { download, HttpError, patientFetch } from "./download.ts";
import { homePath, hubCache } from "./home.ts";

export interface ModelFiles {
  id: string;
  /** A Hub commit, or a digest of a local folder's listing. */
  revision: string;
  folder: string;
}

export interface FetchOptions {
  revision?: string;
  /** False fetches only the config and the tokenizer. So does "listed", but it requires weights. */
  weights?: boolean | "listed";
}

const HUB_ID = /^\w[\w.-]*\/\w[\w.-]*$/;
const SMALL_FILE =
  /^((generation_|tokenizer_)?config\.json|tokenizer\.json|special_tokens_map\.json|chat_template\.jinja)$/;
const WEIGHT_FILE = /^model[\w.-]*\.safetensors(\.index\.json)?$/;

export const listingSchema = z.object({
  format: z.literal(1),
  commit: z.string().regex(/^[0-9a-f]{40}$/),
  files: z.array(z.object({ path: z.string(), size: z.number(), sha256: z.string().optional() })),
});
export type Listing = z.output<typeof listingSchema>;

export const SIGN_IN = "set HF_TOKEN, in the environment or .env, or run `hf auth login`";

export const hubUrl = (): string => findUrl(HUB);

/** HF_TOKEN from the environment or `.env`, or else the token that `hf auth login` saved. */
export function accessToken(): string | undefined {
  return readVariables().has(HUB.keyVariable) ? findAccess(HUB).key : undefined;
}

/** The Hub refuses an expired token even for an open repository, which needs none. */
export async function withToken<T>(ask: (token?: string) => Promise<T>): Promise<T> {
  const token = accessToken();
  try {
    return await ask(token);
  } catch (error) {
    if (token && statusOf(error) === 401) return await ask();
    throw error;
  }
}

export function withoutToken(text: string): string {
  const token = readVariables().get(HUB.keyVariable);
  return token ? text.replaceAll(token, "HF_TOKEN") : text;
}

/** A repository on the Hub, and what to advise a user who can't get it. */
export interface Repo {
  type: "model" | "dataset";
  name: string;
  cures: { refused: string; missing: string; offline: string };
}

const repoUrl = ({ type, name }: Repo) =>
  `${hubUrl()}/${type === "model" ? "" : "datasets/"}${name}`;

/** Undefined where no reply came. */
export function statusOf(error: unknown): number | undefined {
  if (error instanceof HubApiError) return error.statusCode;
  return error instanceof HttpError ? error.status : undefined;
}

export function hubFailure({ type, name, cures }: Repo, error: unknown): TooltutorError {
  if (error instanceof TooltutorError && !(error instanceof ServiceError)) return error;
  const status = statusOf(error);
  const what = `${type === "model" ? "model" : "data set"} ${name}`;
  if (status === 401 || status === 403) {
    return new TooltutorError(
      `The Hub refused the ${what} (${status}): it is gated, private or misspelt. ${cures.refused}`,
    );
  }
  if (status === 404) {
    return new TooltutorError(`The Hub has no ${what} at that revision. ${cures.missing}`);
  }
  return new TooltutorError(
    `Could not download the ${what} (${withoutToken(messageOf(error))}). Check the network and ` +
      `try again: it goes on from where it stopped. To work offline, ${cures.offline}`,
  );
}

async function askForListing({ type, name }: Repo, revision: string, accessToken?: string) {
  const access = { hubUrl: hubUrl(), accessToken, fetch: patientFetch };
  const query = { ...access, name, revision, additionalFields: ["sha" as const] };
  const { sha } = await (type === "model" ? modelInfo(query) : datasetInfo(query));
  const entries = await Array.fromAsync(
    listFiles({ ...access, repo: { type, name }, revision: sha, recursive: type === "dataset" }),
  );
  // A path with ".." in it would be written outside the cache.
  const files = entries.filter(({ type, path }) =>
    type === "file" && !path.split("/").includes("..")
  ).map(({ path, size, lfs }) => (
    // Only large files have one, and a gated repository may show stars in its place.
    { path, size, sha256: lfs?.oid?.match(/^[0-9a-f]{64}$/)?.[0] }
  ));
  return listingSchema.parse({ format: 1, commit: sha, files });
}

/** Asks the Hub for the commit that `revision` names, and for its files. */
export function listRepo(repo: Repo, revision: string): Promise<Listing> {
  return withToken((token) => askForListing(repo, revision, token));
}

/** Downloads those of `files` that the Hub's shared cache lacks, and gives their folder. */
export async function downloadRepo(
  repo: Repo,
  commit: string,
  files: Listing["files"],
): Promise<string> {
  const { type, name } = repo;
  const folder = join(hubCache(), `${type}s--${name.replace("/", "--")}`, "snapshots", commit);
  const missing = files.filter(({ path }) => !existsSync(join(folder, path)));
  if (!missing.length) return folder;
  const megabytes = (bytes: number) => Math.ceil(bytes / 1e6);
  const total = missing.reduce((sum, { size }) => sum + size, 0);
  await using bar = new Progress(`Downloading ${name}`, megabytes(total));
  let done = 0;
  const onProgress = (bytes: number) => bar.update(megabytes(done + bytes), "MB");
  for (const { path, size, sha256 } of missing) {
    const encoded = path.split("/").map(encodeURIComponent).join("/");
    const url = `${repoUrl(repo)}/resolve/${commit}/${encoded}`;
    // The Hub client's downloadFile needs ETag headers, which mirrors leave out.
    await withToken((token) =>
      download(url, join(folder, path), { token, size, sha256, onProgress })
    )
      .catch((error) => Promise.reject(hubFailure(repo, error)));
    done += size;
  }
  return folder;
}

function modelRepo(name: string): Repo {
  const cures = {
    refused: `Accept its licence at ${hubUrl()}/${name} and ${SIGN_IN}. Or set ` +
      "training.base_model to an open model.",
    missing: "Check training.base_model and training.revision.",
    offline: "set training.base_model to a folder that holds the model.",
  };
  return { type: "model", name, cures };
}

/**
 * The Hub is asked about a revision only once. A job's name depends on the model's commit, and
 * must stay the same when the model is updated or the network is down.
 */
async function pinnedListing(repo: Repo, revision: string): Promise<Listing> {
  const pathOf = (key: string) => homePath("models", repo.name, `${digest(key)}.json`);
  if (existsSync(pathOf(revision))) return readJson(pathOf(revision), listingSchema);
  const listing = await listRepo(repo, revision)
    .catch((error) => Promise.reject(hubFailure(repo, error)));
  for (const key of [listing.commit, revision]) await writeJson(pathOf(key), listing);
  return listing;
}

const revisionSchema = z.object({ format: z.literal(1), revision: z.string() });

const pushPath = (name: string) => homePath("pushes", `${digest(name)}.json`);

/** Kept apart from the pin of `main`, so that a push never moves the base of a job. */
export function notePush(name: string, commit: string): Promise<void> {
  return writeJson(pushPath(name), { format: 1, revision: commit });
}

/** The last commit that Tooltutor pushed to this repository from this machine. */
export async function lastPush(name: string): Promise<string | undefined> {
  const path = pushPath(name);
  return existsSync(path) ? (await readJson(path, revisionSchema)).revision : undefined;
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

const isWorkerFile = (name: string) => SMALL_FILE.test(name) || WEIGHT_FILE.test(name);

/** The files in a model's folder that the worker reads. */
export async function workerFilesIn(folder: string): Promise<string[]> {
  return (await readdir(folder)).filter(isWorkerFile);
}

/** Its revision is a digest of the files that the worker reads, so a .DS_Store can't change it. */
async function localModel(
  id: string,
  folder: string,
  wanted: string,
  weights: boolean,
): Promise<ModelFiles> {
  const names = (await readdir(folder)).sort();
  requireFiles(id, names, weights);
  const listing = await Promise.all(names.map(async (name) => {
    const { size, mtimeMs } = await stat(join(folder, name));
    return [name, size, mtimeMs] as const;
  }));
  const own = digest(listing.filter(([name]) => isWorkerFile(name)));
  // A job from 0.1.0 has the digest of the whole folder.
  const revision = wanted === digest(listing) ? wanted : own;
  return { id: folder, revision, folder };
}

/** The files of a local folder or a Hub model, downloaded if need be. */
export async function fetchModel(id: string, options: FetchOptions = {}): Promise<ModelFiles> {
  const { revision = "main", weights = true } = options;
  if (existsSync(id) && (await stat(id)).isDirectory()) {
    return localModel(id, resolve(id), revision, !!weights);
  }
  if (!HUB_ID.test(id)) {
    throw new TooltutorError(`${id} is neither a folder nor a Hub name such as Qwen/Qwen3-1.7B.`);
  }
  const { commit, files } = await pinnedListing(modelRepo(id), revision);
  requireFiles(id, files.map((file) => file.path), !!weights);
  const wanted = files
    .filter(({ path }) => SMALL_FILE.test(path) || (weights === true && WEIGHT_FILE.test(path)));
  return { id, revision: commit, folder: await downloadRepo(modelRepo(id), commit, wanted) };
}

/** HF_TOKEN if this model is gated or private, so that a remote machine gets it only if needed. */
export async function tokenFor(id: string, revision: string): Promise<string | undefined> {
  if (!accessToken() || !HUB_ID.test(id)) return;
  const response = await patientFetch(`${hubUrl()}/${id}/resolve/${revision}/config.json`)
    .catch((error) => Promise.reject(hubFailure(modelRepo(id), error)));
  return [401, 403, 404].includes(response.status) ? accessToken() : undefined;
}

export function fetchBaseModel(
  project: Project,
  weights: FetchOptions["weights"] = true,
): Promise<ModelFiles> {
  const { base_model, revision } = project.config.training;
  const folder = project.path(base_model);
  return fetchModel(existsSync(folder) ? folder : base_model, { revision, weights });
}
