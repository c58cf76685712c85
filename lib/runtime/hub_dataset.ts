import { datasetInfo, HubApiError, listFiles } from "@huggingface/hub";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { digest } from "../base/digest.ts";
import { messageOf, TooltutorError } from "../base/errors.ts";
import { readJson, writeJson } from "../base/files.ts";
import { announce } from "../display/output.ts";
import { homePath, hubCache } from "./home.ts";
import {
  accessToken,
  downloadMissing,
  type HubFailure,
  hubUrl,
  type Listing,
  listingSchema,
  withoutToken,
} from "./hub.ts";

const SOURCE =
  /^hf:\/\/datasets\/(\w[\w.-]*\/\w[\w.-]*)(?:@(refs\/(?:convert|pr)\/\w+|[^/]+))?(?:\/(.*))?$/i;
const DATA_FILE = /\.(jsonl?|ndjson|parquet|csv|tsv)$/i;
const HOUSEKEEPING = /(^|\/)(\.|(dataset_infos?|dataset_dict|state)\.json$)/;
const TRAIN_SPLIT = /(^|[^a-z])train(ing)?([^a-z]|$)/i;
const SHARD_NUMBER = /[-_]\d+-of-\d+(-[0-9a-f]+)?(?=\.\w+$)|(?<=^|\/)\d+(?=\.\w+$)/;
const MAX_LISTED = 20;

function failureOf(id: string): HubFailure {
  return (status, cause) =>
    new TooltutorError(
      status === 401 || status === 403
        ? `The Hub refused the data set ${id} (${status}): it is gated, private or misspelt. ` +
          `Accept its terms at ${hubUrl()}/datasets/${id} and set HF_TOKEN.`
        : status === 404
        ? `The Hub has no data set ${id} at that revision. Check the name and what follows "@".`
        : `Could not download the data set ${id} (${withoutToken(cause)}). Check the network ` +
          "and try again, or download the file and give its path.",
    );
}

/** Asked each time, so that a mended data set is seen. The last answer serves when offline. */
async function listingOf(id: string, revision: string): Promise<Listing> {
  const saved = homePath("datasets", id, `${digest(revision)}.json`);
  const access = { hubUrl: hubUrl(), accessToken: accessToken() };
  let listing: Listing;
  try {
    const { sha } = await datasetInfo({ ...access, name: id, revision, additionalFields: ["sha"] });
    const repo = { type: "dataset", name: id } as const;
    const all = await Array.fromAsync(
      listFiles({ ...access, repo, revision: sha, recursive: true }),
    );
    const files = all.filter(({ type, path }) =>
      type === "file" && !path.split("/").includes("..")
    );
    listing = listingSchema.parse({ format: 1, commit: sha, files });
  } catch (error) {
    const status = error instanceof HubApiError ? error.statusCode : undefined;
    const refused = status !== undefined && status < 429;
    if (refused || !existsSync(saved)) throw failureOf(id)(status, messageOf(error));
    await announce(`The Hub is out of reach, so ${id} is read as it was when last seen.`);
    return readJson(saved, listingSchema);
  }
  await writeJson(saved, listing);
  return listing;
}

function listed(files: Listing["files"]): string {
  const rest = files.length > MAX_LISTED ? [`and ${files.length - MAX_LISTED} more`] : [];
  return ["", ...files.slice(0, MAX_LISTED).map(({ path }) => path), ...rest].join("\n  ");
}

/** The file named, or else the one set of shards under the path, the training split's if several. */
async function choose(source: string, path: string, files: Listing["files"]) {
  const named = files.filter((file) => file.path === path);
  if (named.length) return named;
  const data = files.filter(({ path }) => DATA_FILE.test(path) && !HOUSEKEEPING.test(path))
    .sort((a, b) => a.path.localeCompare(b.path, "en", { numeric: true }));
  const under = data.filter((file) =>
    !path || file.path.startsWith(`${path}/`) || file.path.replace(SHARD_NUMBER, "")
        .replace(DATA_FILE, "") === path
  );
  if (!under.length) {
    throw new TooltutorError(
      `${source} holds no JSON Lines, JSON, Parquet, CSV or TSV file. End the name with the ` +
        `path of one of the data set's files:${listed(data.length ? data : files)}`,
    );
  }
  const sets = [...Map.groupBy(under, (file) => file.path.replace(SHARD_NUMBER, "")).values()];
  if (sets.length === 1) return under;
  const training = sets.filter(([first]) => TRAIN_SPLIT.test(first.path.slice(path.length)));
  if (training.length !== 1) {
    throw new TooltutorError(
      `${source} holds several data files. End the name with the path of one:${listed(under)}`,
    );
  }
  await announce(`Of ${source}, only the training split is read:${listed(training[0])}`);
  return training[0];
}

/** Downloads what `hf://datasets/OWNER/NAME[@REV][/PATH]` names, unless it is already here. */
export async function fetchDataset(
  source: string,
  maxBytes: number,
): Promise<{ name: string; path: string }[]> {
  const [, id, revision = "main", path = ""] = source.replace(/\/+$/, "").match(SOURCE) ?? [];
  if (!id) {
    throw new TooltutorError(
      `${source} is not a data set's name. Write hf://datasets/OWNER/NAME[@REV][/PATH].`,
    );
  }
  const listing = await listingOf(id, revision.replace(/%2F/gi, "/"));
  const files = await choose(source, path, listing.files);
  if (files.reduce((sum, { size }) => sum + size, 0) > maxBytes) {
    throw new TooltutorError(
      `${source} is over the limit of ${maxBytes / 1e6} MB. Name a smaller file:${listed(files)}`,
    );
  }
  const { commit } = listing;
  const folder = join(hubCache(), `datasets--${id.replace("/", "--")}`, "snapshots", commit);
  await downloadMissing(`datasets/${id}`, { commit, files }, folder, failureOf(id));
  return files.map((file) => ({ name: file.path, path: join(folder, file.path) }));
}
