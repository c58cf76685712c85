import assert from "node:assert/strict";
import { randomLcg } from "d3-random";
import { packagePath } from "../../lib/base/files.ts";
import { tt, until } from "../helpers.ts";
import {
  flaky,
  openAIError,
  pierQuestions,
  pierResults,
  pierTeacher,
  school,
  tavilyError,
} from "./services.ts";

/** Runs `tt generate` against servers that fail one request in five, and kills it twice. */
export async function killedTwice({ questions, concurrency }) {
  const served = [];
  const random = randomLcg(0.5);
  const counted = (script) => (asked) => (served.push(JSON.stringify(asked)), script(asked));
  await using at = school({
    teacher: flaky(counted(pierTeacher), openAIError, random),
    search: flaky(counted(pierResults), tavilyError, random),
    settings: { generation: { concurrency } },
    questions: pierQuestions(questions),
  });
  const options = { cwd: at.root, env: at.env };
  const args = ["generate", "--input", "questions.jsonl", "--output", "traces.jsonl"];
  const began = Date.now();
  // A question takes nearly five requests, so these fall at about a third and two thirds.
  for (const [requests, more] of [[1.5 * questions, []], [3 * questions, ["--resume"]]]) {
    const child = new Deno.Command(Deno.execPath(), {
      args: ["run", "-A", packagePath("lib/cli/main.ts"), ...args, ...more],
      ...{ ...options, stdout: "null", stderr: "null" },
    }).spawn();
    await until(() => served.length > requests, 600);
    child.kill("SIGKILL");
    assert.equal((await child.status).signal, "SIGKILL");
  }
  const last = await tt(args, options);
  assert.equal(last.code, 0, last.stderr);
  const [seconds, sent] = [Math.round((Date.now() - began) / 1000), at.requests()];
  await tt(["replay", "--input", "questions.jsonl", "--output", "again.jsonl"], options);
  return {
    traces: at.rows().length,
    different: new Set(at.rows().map(({ id }) => id)).size,
    requests: sent,
    failedRequests: sent - served.length,
    paidAgain: served.length - new Set(served).size,
    seconds,
    replayRequests: at.requests() - sent,
    replayIsIdentical: at.text("again.jsonl") === at.text(),
  };
}
