import assert from "node:assert/strict";
import { newProject, tt } from "../helpers.ts";
import { serveOpenAI } from "../models/stand_ins/openai.ts";

Deno.test("tt chat talks to a hosted model that a spec names", async () => {
  const { config } = await newProject();
  await using server = serveOpenAI(() => "Good day.");
  const args = ["chat", "--config", config, "--model", "openai:any"];
  const { code, stdout, stderr } = await tt(args, { input: "Hello\n", env: server.env });
  assert.equal(code, 0, stderr);
  assert.match(stdout, /^assistant Good day\.$/m);
});
