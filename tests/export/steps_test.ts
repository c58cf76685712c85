/** The steps of an export that need no model. */
import assert from "node:assert/strict";
import { dirname } from "node:path";
import { Check } from "../../lib/export/agreement.ts";
import { LlamaServer } from "../../lib/export/llama_server.ts";
import { evaluationOf } from "../../lib/export/model_card.ts";
import { withoutPath } from "../../lib/export/record.ts";
import { toolsForApp } from "../../lib/export/settings.ts";
import { openProject } from "../../lib/config/project.ts";
import * as h from "../helpers.ts";
import { announced } from "../helpers.ts";

Deno.test("an export names a local base without its path", () => {
  assert.equal(withoutPath({ id: "/home/me/base" }).id, "base");
  assert.equal(withoutPath({ id: "owner/base" }).id, "owner/base");
});

Deno.test("a card never takes an ONNX export's scores for the tuned model's", async () => {
  const scored = (model, right) => ({ model, job: "j", metrics: { right } });
  const cardOf = (first, ...compared_with) => {
    const file = h.tempFile(JSON.stringify({ format: 1, ...first, compared_with }), "summary.json");
    return evaluationOf({ job: "j", model: { id: "a/b" } }, dirname(file));
  };
  const [tuned, onnx] = [scored("tuned", 0.9), scored("onnx:q4", 0.3)];
  assert.equal((await cardOf(tuned, onnx)).metrics.right, 0.9);
  assert.equal((await cardOf(onnx, tuned)).metrics.right, 0.9);
  assert.match(await h.refusal(() => cardOf(onnx)), /has none/);
});

Deno.test("the check leaves out a row that is too long, unless none would remain", async () => {
  const project = { config: { training: { max_seq_length: 9 }, evaluation: {} } };
  const tokenizer = { render: ([{ content }]) => content, encode: (text) => [...text] };
  const rowOf = (id) => ({ id, context: [h.user(id)], tools: [] });
  const checkOf = (...ids) => new Check(project, {}, ids.map(rowOf), { tokenizer });
  const { rows, leftOut } = checkOf("far too long", "short");
  assert.deepEqual(rows, [rowOf("short")]);
  assert.match(leftOut, /max_seq_length \(9\): far too long\./);
  assert.match(await h.refusal(() => checkOf("far too long")), /^Row far too long: /);
});

Deno.test("an app gets one version of a tool, and is told which tools it lacks", async () => {
  const project = await openProject({ config: h.tempFile("{}", "tooltutor.yaml") });
  const tool = (name, description = "") => ({ type: "function", function: { name, description } });
  const said = await announced(async () => {
    const versions = [tool("refund", "common"), tool("refund", "rare")];
    assert.deepEqual(await toolsForApp(project, versions), [versions[0]]);
    await toolsForApp(project, [tool("get_order"), tool("calculator")]);
  });
  assert.match(said, /several versions of refund,.*lack these of the traces': get_order\./s);
});

Deno.test("llama-server is asked directly where HTTP_PROXY is set", async () => {
  const chunk = { choices: [{ delta: { content: "Hi" }, finish_reason: "stop" }] };
  const script = h.tempFile(
    `Deno.serve({ hostname: "127.0.0.1", port: +Deno.args[Deno.args.indexOf("--port") + 1] }, () =>
      new Response(${JSON.stringify(`data: ${JSON.stringify(chunk)}\n\ndata: [DONE]\n\n`)}));`,
    "server.js",
  );
  const command = `#!/bin/sh\nexec "${Deno.execPath()}" run --no-config -N "${script}" "$@"\n`;
  const program = h.tempFile(command, "llama-server");
  Deno.chmodSync(program, 0o755);
  const loopback = { hostname: "127.0.0.1", port: 0, onListen() {} };
  await using proxy = Deno.serve(loopback, () => new Response("", { status: 502 }));
  const HTTP_PROXY = `http://127.0.0.1:${proxy.addr.port}`;
  await h.withEnv({ HTTP_PROXY, NO_PROXY: "", TOOLTUTOR_LLAMA_CPP: dirname(program) }, async () => {
    const signal = AbortSignal.timeout(20_000);
    await using server = await LlamaServer.start("model.gguf", { contextLength: 8, signal });
    const options = { maxNewTokens: 4, stopWhen: () => false, signal };
    const reply = await server.reply({ context: [h.user("Hello")], tools: [] }, options);
    assert.deepEqual([reply.content, reply.malformed], ["Hi", undefined]);
  });
});
