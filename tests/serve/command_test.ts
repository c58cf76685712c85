import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { cp } from "node:fs/promises";
import { join } from "node:path";
import OpenAI from "openai";
import { packagePath, writeJson } from "../../lib/base/files.ts";
import { newProject, run, tempDir, tinyModel, until, user } from "../helpers.ts";
import { WEATHER } from "./served.ts";

/** `tt serve --json`, and what it printed. */
async function startServer(config, ...flags) {
  const args = ["run", "-A", packagePath("lib/cli/main.ts"), "serve", "--config", config, "--json"];
  const child = new Deno.Command(Deno.execPath(), { args: [...args, ...flags], stdout: "piped" })
    .spawn();
  let printed = "";
  child.stdout.pipeThrough(new TextDecoderStream())
    .pipeTo(new WritableStream({ write: (text) => void (printed += text) }));
  await until(() => printed.endsWith("}\n"));
  return {
    child,
    ...JSON.parse(printed),
    [Symbol.asyncDispose]: () => child[Symbol.asyncDispose](),
  };
}

Deno.test("tt serve runs real weights, and outlives its worker", async (test) => {
  const folder = join(tempDir(), "model");
  await cp(await tinyModel(), folder, { recursive: true });
  const saved = { format: 1, job: "j", threshold: 0.25, budget: 1, benchmark: "b", rows: "r" };
  await writeJson(join(folder, "threshold.json"), saved);
  const model = `hf:${folder}`;
  const { config } = await newProject({ training: { bf16: false }, chat: { max_new_tokens: 6 } });
  await using server = await startServer(config, "--port", "0", "--model", model);
  assert.ok(existsSync(join(server.extension, "manifest.json")));
  const { completions } = new OpenAI({ baseURL: server.api, apiKey: "none", maxRetries: 0 }).chat;
  const ask = (said, more) => completions.create({ model, messages: [user(said)], ...more });
  const workers = async () =>
    (await run("pgrep", ["-P", String(server.child.pid)])).stdout.match(/\d+/g)?.map(Number) ?? [];
  assert.deepEqual(await workers(), [], "Nothing is loaded before it is asked for.");

  const questions = Array.from({ length: 16 }, (_, n) => `Count${" on".repeat(n)} to ${n}`);
  const gist = ({ choices, usage }) => [choices[0].message.content, usage.prompt_tokens];
  const together = await Promise.all(questions.map((said) => ask(said)));

  await test.step("16 replies at once are those of each alone", async () => {
    assert.equal((await workers()).length, 1);
    assert.ok(new Set(together.map((reply) => gist(reply)[0])).size > 1);
    for (const [n, said] of questions.entries()) {
      assert.deepEqual(gist(together[n]), gist(await ask(said)));
    }
  });

  await test.step("the saved threshold applies, and a call can be forced", async () => {
    const { threshold, call_probability } = together[0].tooltutor;
    assert.ok(threshold === 0.25 && call_probability > 0 && call_probability < 0.25);
    const { tooltutor } = await ask("Hi", { tools: [WEATHER], tool_choice: "required" });
    assert.match(tooltutor.raw, /^<tool_call>/);
  });

  await test.step("a prompt that is too long is refused", async () => {
    const expected = { status: 400, code: "context_length_exceeded" };
    await assert.rejects(ask("word ".repeat(20_000), { stream: true }), expected);
    // Before it is encoded, and yet a text of few, long tokens is taken.
    for (const text of ["word ".repeat(150_000), `a${" ".repeat(900_000)}b`, "=".repeat(100_000)]) {
      await assert.rejects(ask(text), /\d+ characters long, too long for the 2048 tokens/);
    }
    assert.ok((await ask(`${"-".repeat(64)}\n`.repeat(600))).usage.prompt_tokens < 2048);
  });

  await test.step("a reply that the worker dies in fails, and the next is right", async () => {
    const [worker] = await workers();
    const stream = await ask("Go on", { stream: true, max_tokens: 2000 });
    Deno.kill(worker, "SIGKILL");
    await assert.rejects(Array.fromAsync(stream), { code: "worker_died" });
    assert.deepEqual(gist(await ask(questions[3])), gist(together[3]));
  });

  await test.step("a worker that died while idle costs no request", async () => {
    Deno.kill((await workers())[0], "SIGKILL");
    const replies = await Promise.all(questions.slice(0, 3).map((said) => ask(said)));
    assert.deepEqual(replies.map(gist), together.slice(0, 3).map(gist));
  });

  const left = await workers();
  assert.equal(left.length, 1);
  server.child.kill("SIGTERM");
  assert.equal((await server.child.status).code, 0);
  assert.equal((await run("ps", ["-p", String(left[0])])).code, 1, "The worker ended with it.");
});
