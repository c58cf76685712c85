/** A text's meaning as a vector, from a small model. Each text is embedded once on a machine. */
import { DatabaseSync } from "node:sqlite";
import { sha256 } from "../base/digest.ts";
import { messageOf, TooltutorError } from "../base/errors.ts";
import { withLock } from "../base/files.ts";
import { once } from "../base/once.ts";
import { homePath } from "../runtime/home.ts";
import { downloadRepo } from "../runtime/hub.ts";
import { fromFolder, importTransformers } from "../runtime/onnx.ts";

const MODEL = "Xenova/all-MiniLM-L6-v2";
const COMMIT = "751bff37182d3f1213fa05d7196b954e230abad9";
/** Not the 8-bit weights, whose vectors differ from one processor to the next. */
const FILES = [
  { path: "config.json", size: 650 },
  { path: "tokenizer.json", size: 711661 },
  { path: "tokenizer_config.json", size: 366 },
  {
    path: "onnx/model.onnx",
    size: 90387606,
    sha256: "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
  },
];

export function fetchEmbeddingModel(): Promise<string> {
  const advice = "Local search and data.augment need it. Check HF_ENDPOINT, if you have set it.";
  const offline = "copy Hugging Face's cache from a machine that has searched, and set " +
    "HF_HUB_CACHE to it. Local search and data.augment need this model.";
  const cures = { refused: advice, missing: advice, offline };
  return downloadRepo({ type: "model", name: MODEL, cures }, COMMIT, FILES);
}

async function loadModel(): Promise<(text: string) => Promise<Float32Array>> {
  const folder = await fetchEmbeddingModel();
  const { pipeline } = await importTransformers();
  const model = await pipeline("feature-extraction", folder, { ...fromFolder(), dtype: "fp32" })
    .catch((error) => {
      throw new TooltutorError(
        `The model in ${folder} can't be loaded. Remove that folder, and it is downloaded again.\n` +
          messageOf(error),
      );
    });
  return async (text) =>
    (await model(text, { pooling: "mean", normalize: true })).data as Float32Array;
}

function openStore(): Promise<DatabaseSync> {
  const path = homePath("search", `vectors-${COMMIT.slice(0, 12)}.sqlite`);
  // SQLite doesn't wait for another process that is turning WAL on.
  return withLock(`${path}.lock`, () => {
    const db = new DatabaseSync(path);
    db.exec(`PRAGMA busy_timeout = 60000; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
      CREATE TABLE IF NOT EXISTS vectors (digest TEXT PRIMARY KEY, vector BLOB)`);
    return Promise.resolve(db);
  }).catch((error) => {
    throw new TooltutorError(
      `${path} can't be opened (${
        messageOf(error)
      }). Remove it, or set TOOLTUTOR_HOME to a folder ` +
        "that you can write to.",
    );
  });
}

const [model, store] = [once(loadModel), once(openStore)];

/** A vector of length 1. One text at a time, since padding to a batch would change it a little. */
export async function embed(text: string): Promise<Float32Array> {
  const db = await store();
  const digest = sha256(text);
  const kept = db.prepare("SELECT vector FROM vectors WHERE digest = ?").get(digest);
  if (kept) return new Float32Array((kept.vector as Uint8Array).slice().buffer);
  const vector = (await (await model())(text)).slice();
  db.prepare("INSERT OR IGNORE INTO vectors VALUES (?, ?)")
    .run(digest, new Uint8Array(vector.buffer));
  return vector;
}

/** The cosine of two vectors of length 1: near 0 for unrelated texts, and 1 for the same. */
export function similarity(a: Float32Array, b: Float32Array): number {
  let sum = 0;
  for (let at = 0; at < a.length; at++) sum += a[at] * b[at];
  return sum;
}
