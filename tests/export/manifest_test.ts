import assert from "node:assert/strict";
import { settingsFor } from "../../lib/export/settings.ts";
import { merge, openProject } from "../../lib/mod.ts";
import { tempFile } from "../helpers.ts";
import { callingProject, TOOLS } from "./calling_model.ts";

Deno.test("an app gets chat's tools and settings, and no threshold if prose comes first", async () => {
  const { config, project } = await callingProject();
  const { folder, record } = await merge(project);
  const tools = [{ ...TOOLS[0], function: { ...TOOLS[0].function, name: "forecast" } }, ...TOOLS];
  const chat = { threshold: 0.25, constrain: "spans", max_new_tokens: 7 };
  const list = tempFile(JSON.stringify(tools), "tools.json");
  const changed = await openProject({ config, overrides: { chat, tool: { list } } });
  const manifestOf = async (record) => (await settingsFor(changed, { folder, record })).manifest();
  assert.deepEqual(await manifestOf(record), { format: 1, tools, ...chat });
  const origin = { ...record.origin, prose_before_calls: 0.5 };
  assert.equal((await manifestOf({ ...record, origin })).threshold, null);
});
