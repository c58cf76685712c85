import { basename, join } from "node:path";
import { writeJson } from "../base/files.ts";
import { type BundleOptions, writeBundle } from "./bundle.ts";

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

function notebookFor(job: string, bundle: string, result: string): object {
  const cells = [
    prose(`# Tooltutor job ${job}

1. In Colab, choose **Runtime → Change runtime type → T4 GPU**.
2. Choose **Runtime → Run all**, and upload \`${bundle}\` when asked.
3. On your own machine, run \`tt job import ${result}\` on the file that you get back.

Colab's disk is wiped when a session ends. To keep checkpoints through that, mount your Drive and
set \`OUTBOX\` to a folder on it; \`tt job import\` takes a \`checkpoint-N.zip\` too. For a gated model,
add \`HF_TOKEN\` to Colab's Secrets.`),
    code(`import contextlib, os, subprocess, sys

BUNDLE = "${bundle}"
RESULT = "${result}"
OUTBOX = "."
IN_COLAB = "google.colab" in sys.modules`),
    code(`if IN_COLAB:
    from google.colab import files, userdata

    with contextlib.suppress(Exception):  # most models need none
        os.environ["HF_TOKEN"] = userdata.get("HF_TOKEN")
    if not os.path.exists(BUNDLE):
        files.upload()
assert os.path.exists(BUNDLE), f"Put {BUNDLE} in {os.getcwd()}, then run this cell again."`),
    prose(`## Train

Stopping this cell saves a checkpoint, and running it again goes on from there.`),
    code(`flags = [f"--outbox={OUTBOX}", f"--result={RESULT}", "--for-people"]
io = dict(stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True)
job = subprocess.Popen([sys.executable, BUNDLE, "job-${job}", *flags], **io)
try:
    for line in job.stdout:
        print(line, end="")
except KeyboardInterrupt:
    job.terminate()
    print(job.communicate()[0])`),
    code(`if IN_COLAB:
    files.download(os.path.join(OUTBOX, RESULT))
print(f"{RESULT} is {os.path.getsize(os.path.join(OUTBOX, RESULT)):,} bytes.")`),
    prose(
      "Once it has downloaded, choose **Runtime → Disconnect and delete runtime** to free the GPU.",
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
  await writeBundle(folder, bundle, options);
  await writeJson(notebook, notebookFor(job, basename(bundle), result));
  return { job, bundle, notebook, result };
}
