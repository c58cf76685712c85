/** A tiny model that has learned two traces by heart, so that it really writes a call. */
import { existsSync } from "node:fs";
import { cp } from "node:fs/promises";
import { join } from "node:path";
import { stringify } from "yaml";
import { digest } from "../../lib/base/digest.ts";
import { jsonLines, packagePath, withLock, writeWhole } from "../../lib/base/files.ts";
import { tuningSchema } from "../../lib/jobs/records.ts";
import { merge, openProject, parseConfig, train } from "../../lib/mod.ts";
import { homePath } from "../../lib/runtime/home.ts";
import { calls, result, says, tempDir, tinyModel, user } from "../helpers.ts";

export const TOOLS = [{
  type: "function",
  function: {
    name: "weather",
    description: 'Today\'s weather, in "°C" & <words>.',
    parameters: { type: "object", properties: { city: { type: "string" } }, required: ["city"] },
  },
}];
export const CALLING = [
  user("Is it raining in Oslo?"),
  calls("weather", { city: "Oslo" }),
  result('{"rain": true}'),
  says("Yes."),
];
export const ANSWERING = [user("Good morning to you!"), says("Hello.")];

const TRACES = Object.entries({ calling: CALLING, answering: ANSWERING })
  .map(([id, messages]) => ({ id, messages, tools: TOOLS }));

/** A copy of its project, trained and merged. Nothing is held out, so check on `traces`. */
export async function callingProject(learned = TRACES) {
  const config = stringify({
    version: 1,
    project: { name: "weather", paths_from: "config" },
    data: { validation_share: 0, test_share: 0 },
    training: {
      base_model: await tinyModel(),
      device: "cpu",
      bf16: false,
      epochs: 100,
      checkpoint_every: 100,
      per_device_batch_size: 2,
      learning_rate: 0.01,
      max_seq_length: 1024,
    },
    evaluation: { max_new_tokens: 40 },
  });
  const prelude = Deno.readTextFileSync(packagePath("lib/tokenize/tool_aware.jinja"));
  const recorded = Object.keys(tuningSchema.shape.origin.shape);
  const inputs = [parseConfig(config).config, learned, prelude, recorded];
  const kept = homePath("tests", `calling-${digest(inputs)}`);
  await withLock(`${kept}.lock`, async () => {
    if (existsSync(kept)) return;
    await writeWhole(kept, async (draft) => {
      Deno.mkdirSync(join(draft, "data"), { recursive: true });
      Deno.writeTextFileSync(join(draft, "config.yaml"), config);
      Deno.writeTextFileSync(join(draft, "data/traces.jsonl"), jsonLines(learned));
      const project = await openProject({ config: join(draft, "config.yaml") });
      await (await train(project)).watch();
      await merge(project);
    });
  });
  const root = tempDir();
  await cp(kept, root, { recursive: true });
  const path = join(root, "config.yaml");
  const traces = join(root, "data/traces.jsonl");
  return { config: path, traces, project: await openProject({ config: path }) };
}
