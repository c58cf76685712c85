import { join } from "node:path";
import { stringify } from "yaml";
import { writeJsonLines, writeText } from "../../lib/base/files.ts";
import { initProject, openProject } from "../../lib/mod.ts";
import { xquad } from "./xquad.ts";

/** A project that trains on the tool and reading traces, and searches XQuAD's passages. */
export async function resultsProject(folder, preset, rows) {
  const { config } = await initProject({ path: folder });
  await writeText(
    config,
    stringify({
      preset,
      project: { paths_from: "config" },
      data: {
        traces: "data/tools.jsonl",
        more_traces: ["data/reading.jsonl"],
        withhold_tools: 0.5,
        validation_share: 0.04,
        test_share: 0.08,
      },
      training: { max_traces: 880, validation_traces: 16, bf16: false },
      tool: { corpus: "passages.jsonl", built_in: ["web_search"] },
    }),
  );
  const { corpus, questions } = xquad(Math.ceil(1190 / rows));
  const exam = join(folder, `xquad-${rows}.jsonl`);
  const system = "Answer in as few words as possible.";
  await writeJsonLines(join(folder, "passages.jsonl"), corpus);
  await writeJsonLines(exam, questions.map((row) => ({ ...row, system })));
  return { open: (overrides) => openProject({ config, overrides }), exam, questions };
}
