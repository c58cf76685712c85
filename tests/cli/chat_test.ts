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

Deno.test("tt chat quotes an answer's source, and warns of an answer with none", async () => {
  const { config } = await newProject();
  const answers = ["2.79 million.", "44 million."];
  const search = { calls: [{ name: "web_search", arguments: { query: "Osaka population" } }] };
  await using server = serveOpenAI(({ messages }) =>
    messages.at(-1).role === "tool" ? answers.shift() : search
  );
  const args = ["chat", "--config", config, "--model", "openai:any"];
  const { stdout } = await tt(args, { input: "How big is Osaka?\nAnd now?\n", env: server.env });
  assert.match(stdout, /^from .*\(invented\/japan\.md\)\n.*«2\.79 million»/m);
  assert.match(stdout, /^assistant 44 million\.\nwarning +Unsupported: no result has 44\.$/m);
});
