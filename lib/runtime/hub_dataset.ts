import { existsSync } from "node:fs";
import { join } from "node:path";
import { digest } from "../base/digest.ts";
import { TooltutorError } from "../base/errors.ts";
import { readJson, writeJson } from "../base/files.ts";
import { announce } from "../display/output.ts";
import { homePath } from "./home.ts";
import {
  downloadRepo,
  hubFailure,
  hubUrl,
  type Listing,
  listingSchema,
  listRepo,
  type Repo,
  SIGN_IN,
  statusOf,
} from "./hub.ts";

const SOURCE =
  /^hf:\/\/datasets\/(\w[\w.-]*\/\w[\w.-]*)(?:@(refs\/(?:convert|pr)\/\w+|[^/]+))?(?:\/(.*))?$/i;
const DATA_FILE = /\.(jsonl?|ndjson|parquet|csv|tsv)$/i;
const METADATA_FILE = /(^|\/)(\.|(dataset_infos?|dataset_dict|state)\.json$)/;
const TRAIN_SPLIT = /(^|[^a-z])train(ing)?([^a-z]|$)/i;
const SHARD_NUMBER = /[-_]\d+-of-\d+(-[0-9a-f]+)?(?=\.\w+$)|(?<=^|\/)\d+(?=\.\w+$)/;
const MAX_LISTED = 20;

function datasetRepo(name: string): Repo {
  const cures = {
    refused: `Accept its terms at ${hubUrl()}/datasets/${name} and ${SIGN_IN}.`,
    missing: 'Check the name and what follows "@".',
    offline: "download the file and give its path.",
  };
  return { type: "dataset", name, cures };
}

/** The Hub is asked every time, so that updates are seen. Offline, its last answer is used. */
async function listingOf(repo: Repo, revision: string): Promise<Listing> {
  const saved = homePath("datasets", repo.name, `${digest(revision)}.json`);
  let listing: Listing;
  try {
    listing = await listRepo(repo, revision);
  } catch (error) {
    const isRefused = (statusOf(error) ?? Infinity) < 429;
    if (isRefused || !existsSync(saved)) throw hubFailure(repo, error);
    await announce(`The Hub can't be reached, so ${repo.name} is read as it was when last seen.`);
    return readJson(saved, listingSchema);
  }
  await writeJson(saved, listing);
  return listing;
}

function listed(files: Listing["files"]): string {
  const rest = files.length > MAX_LISTED ? [`and ${files.length - MAX_LISTED} more`] : [];
  return ["", ...files.slice(0, MAX_LISTED).map(({ path }) => path), ...rest].join("\n  ");
}

/** The file at `path`, or else the shards under it. Of several splits, it takes the train one. */
async function chooseFiles(source: string, path: string, files: Listing["files"]) {
  const named = files.filter((file) => file.path === path);
  if (named.length) return named;
  const data = files.filter(({ path }) => DATA_FILE.test(path) && !METADATA_FILE.test(path))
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
  const repo = datasetRepo(id);
  const listing = await listingOf(repo, revision.replace(/%2F/gi, "/"));
  const files = await chooseFiles(source, path, listing.files);
  if (files.reduce((sum, { size }) => sum + size, 0) > maxBytes) {
    throw new TooltutorError(
      `${source} is over the limit of ${maxBytes / 1e6} MB. Name a smaller file:${listed(files)}`,
    );
  }
  const folder = await downloadRepo(repo, listing.commit, files);
  return files.map((file) => ({ name: file.path, path: join(folder, file.path) }));
}
