/** An export describes the job that was trained, whatever the config says today. */
import assert from "node:assert/strict";
import { settingsFor } from "../../lib/export/settings.ts";
import { commonestTools } from "../../lib/jobs/trained_tools.ts";
import { maskNames } from "../../lib/data/mask.ts";
import { merge, openProject } from "../../lib/mod.ts";
import { CALLING, callingProject, TOOLS } from "./calling_model.ts";
import { announced } from "../helpers.ts";

const ADDED = { type: "function", function: { name: "added", description: "Never trained." } };

Deno.test("tools and lengths that were changed after training don't reach an export", async () => {
  const { config, project, traces } = await callingProject();
  const merged = await merge(project);
  const { origin: { tools, ...older } } = merged.record;
  const ofOlderJob = { ...merged, record: { ...merged.record, origin: older } };
  assert.deepEqual([tools, (await settingsFor(project, ofOlderJob)).tools], [TOOLS, TOOLS]);

  Deno.writeTextFileSync(traces, JSON.stringify({ messages: CALLING, tools: [...TOOLS, ADDED] }));
  const today = await openProject({ config, overrides: { training: { max_seq_length: 256 } } });
  const settings = await settingsFor(today, merged);
  assert.deepEqual([settings.tools, settings.contextLength], [TOOLS, 1184]);
  const said = await announced(async () =>
    assert.deepEqual((await settingsFor(today, ofOlderJob)).tools, [])
  );
  assert.match(said, /no record of its tools.*train again/);
});

Deno.test("a job's tools are listed commonest first, and not under their masked names", () => {
  const traces = Array.from(
    { length: 20 },
    (_, id) => ({ id, messages: CALLING, tools: TOOLS, metadata: {} }),
  );
  const lists = maskNames(traces, 0.5, 1).map(({ tools }) => tools);
  assert.deepEqual(commonestTools([[ADDED], ...lists], true), [...TOOLS, ADDED]);
});
