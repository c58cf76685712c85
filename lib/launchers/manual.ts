import { existsSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { sha256Of } from "../base/digest.ts";
import { writeJson } from "../base/files.ts";
import { checkOutput, hasChecksum, writeOutput } from "../config/outputs.ts";
import { FILES } from "../jobs/folder.ts";
import { type BundleOptions, writeBundle } from "./bundle.ts";

/** Colab's own upload is too slow for more, such as a bundle with a checkpoint in it. */
const MOST_BYTES_TO_UPLOAD = 20e6;

export const goesByDrive = (bundle: string): boolean =>
  statSync(bundle).size > MOST_BYTES_TO_UPLOAD;

export interface PackedJob {
  job: string;
  bundle: string;
  notebook: string;
  /** The name of the file that the notebook writes. */
  result: string;
}

const prose = (source: string) => ({ cell_type: "markdown", source });
const code = (source: string) => ({
  cell_type: "code",
  source,
  execution_count: null,
  outputs: [],
});

async function notebookFor(job: string, path: string, result: string): Promise<object> {
  const bundle = basename(path);
  const cells = [
    prose(`# Tooltutor job ${job}

1. In Colab, choose **Runtime → Change runtime type → T4 GPU**.
2. Choose **Runtime → Run all**, allow access to Drive, and give it \`${bundle}\`.
3. On your own machine, run \`tt job import ${result}\` on the file that you get back.

Colab's disk is wiped when a session ends, so the last two checkpoints are copied to the folder
\`tooltutor\` on your Drive. In a new session, **Run all** goes on from there. For a gated model, add
\`HF_TOKEN\` to Colab's Secrets.`),
    code(`import contextlib, glob, hashlib, os, subprocess, sys

BUNDLE = "${bundle}"
SHA256 = "${await sha256Of(path)}"
IS_LARGE = ${goesByDrive(path) ? "True" : "False"}
RESULT = "${result}"
MOUNT = "/content/drive"
IN_COLAB = "google.colab" in sys.modules`),
    code(`flags = [f"--result={RESULT}", "--for-people"]
if IN_COLAB:
    from google.colab import drive, files, userdata

    with contextlib.suppress(Exception):  # most models need none
        os.environ["HF_TOKEN"] = userdata.get("HF_TOKEN")
    try:
        drive.mount(MOUNT)
        flags.append(f"--backup={MOUNT}/MyDrive/tooltutor")
    except Exception as error:
        print(f"No Drive ({error}), so checkpoints will be lost when this session ends.")
        IS_LARGE = False


def find_bundle():
    """An earlier bundle of this job has the same name, and a second upload gets another."""
    for folder in (".", f"{MOUNT}/MyDrive"):
        for path in glob.glob(f"{folder}/*tooltutor-${job}*.zip"):
            with open(path, "rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() == SHA256:
                    return path


if IN_COLAB and not IS_LARGE and not find_bundle():
    files.upload()
bundle = find_bundle()
place = "My Drive" if IN_COLAB and IS_LARGE else os.getcwd()
assert bundle, f"Put the {BUNDLE} that came with this notebook in {place}, then run all again."`),
    prose(`## Train

Stopping this cell saves a checkpoint, and running it again goes on from there.`),
    code(
      `io = dict(stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True)
job = subprocess.Popen([sys.executable, bundle, "job-${job}", *flags], **io)
try:
    for line in job.stdout:
        print(line, end="")
except KeyboardInterrupt:
    job.terminate()
    print(job.communicate()[0])`,
    ),
    code(`if IN_COLAB:
    files.download(RESULT)
print(f"{RESULT} is {os.path.getsize(RESULT):,} bytes.")`),
    prose(
      "Once it has downloaded, choose **Runtime → Disconnect and delete runtime** to free the GPU. " +
        "Once it is imported, you can delete this job's files from Drive.",
    ),
  ];
  return {
    nbformat: 4,
    nbformat_minor: 5,
    metadata: {
      kernelspec: { name: "python3", display_name: "Python 3", language: "python" },
      accelerator: "GPU",
      colab: { gpuType: "T4" },
    },
    cells: cells.map((cell, at) => ({ id: `cell-${at}`, metadata: {}, ...cell })),
  };
}

/** Writes a bundle, and the Python notebook that runs it, for the user to upload. */
export async function writePackedJob(
  folder: string,
  output: string,
  options: BundleOptions,
): Promise<PackedJob> {
  const job = basename(folder);
  const [bundle, notebook] = ["zip", "ipynb"].map((end) => join(output, `tooltutor-${job}.${end}`));
  const result = `tooltutor-${job}-result.zip`;
  // A job that an earlier Tooltutor packed has no checksums.
  const keepsCopy = !hasChecksum(bundle, "pack") &&
    [bundle, join(folder, FILES.run)].every(existsSync);
  for (const file of [bundle, notebook]) await checkOutput(file, "pack", { keepsCopy });
  await writeOutput(bundle, "pack", (draft) => writeBundle(folder, draft, options));
  const cells = await notebookFor(job, bundle, result);
  await writeOutput(notebook, "pack", (draft) => writeJson(draft, cells));
  return { job, bundle, notebook, result };
}
