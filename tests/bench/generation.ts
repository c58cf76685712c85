import { join, resolve } from "node:path";
import { Command } from "commander";
import { greatest, median, sum } from "d3-array";
import pMap from "p-map";
import { runEpisode } from "../../lib/agents/tool_loop.ts";
import { writeJson } from "../../lib/base/files.ts";
import { scratchFolder } from "../../lib/base/scratch.ts";
import { decisionRows, proportionalSample } from "../../lib/data/decisions.ts";
import { gguf, GGUF_FILE } from "../../lib/export/gguf.ts";
import { librariesFor } from "../../lib/export/llama_cpp.ts";
import { settingsFor } from "../../lib/export/settings.ts";
import { loadData, merge, openModel, openProject, table } from "../../lib/mod.ts";
import { openTools } from "../../lib/tools/project.ts";
import { toolboxOf } from "../../lib/tools/toolbox.ts";
import { SLOTS, startPeer } from "./generation_peer.ts";
import { HARDWARE, runScript } from "./scripts.ts";

const { config, json, alone, together, llama } = new Command("bench:generation")
  .description("Times a trained project's whole tasks against llama.cpp, both in float32.")
  .requiredOption("--config <file>", "the project's config")
  .option("--json <file>", "also write the figures here")
  .option("--alone <count>", "tasks for one user", Number, 6)
  .option("--together <count>", `tasks for ${SLOTS} users at once`, Number, 2 * SLOTS)
  .option("--llama <flags>", "more flags for llama-server", (flags) => flags.split(" "), [])
  .parse(Deno.args, { from: "user" }).opts();

const training = { device: "cpu", bf16: false };
const project = await openProject({ config, overrides: { training } });
const { max_new_tokens: maxNewTokens, max_tool_rounds: maxRounds, constrain } = project.config.chat;
const toolbox = toolboxOf(await openTools(project));

// Each part has its own questions, since both sides draft from replies that they have given.
const { test, validation } = await loadData(project);
let unused = decisionRows([...test, ...validation]).filter(({ context }) => context.length === 1);
const [oneUser, batch, warmUp] = [alone, together, 1].map((count) => {
  if (!(unused.length >= count)) throw new Error("Too few held-out questions. Lower --together.");
  const rows = proportionalSample(unused, count);
  unused = unused.filter((row) => !rows.includes(row));
  return rows;
});

/** Runs `rows` through the tool loop. Each of `users` has a slot, and takes the next row when free. */
async function time(rows, users, reply) {
  const [slots, waits, writing] = [[...Array(users).keys()], [], []];
  const replyLimit = { tokens: maxNewTokens, setting: "chat.max_new_tokens" };
  const began = performance.now();
  const episodes = await pMap(rows, async ({ context }) => {
    const slot = slots.shift();
    const ask = async (request) => {
      const asked = performance.now();
      const made = await reply(request, slot);
      writing.push([made.usage.outputTokens, performance.now() - asked - made.firstTokenMs]);
      if (request.messages.length === context.length) waits.push(made.firstTokenMs);
      return made;
    };
    const episode = await runEpisode(context, { ask, toolbox, maxRounds, replyLimit });
    return slots.push(slot), episode;
  }, { concurrency: users });
  return {
    texts: episodes.map(({ replies }) => replies.map(({ text }) => text).join("\n")),
    tasks_a_second: rows.length / (performance.now() - began) * 1000,
    first_token_ms: median(waits),
    tokens_a_second: sum(writing, ([tokens]) => tokens) / sum(writing, ([, ms]) => ms) * 1000,
  };
}

async function timeOurs() {
  await using model = await openModel(project);
  const reply = async ({ messages, ...request }) => {
    const asked = performance.now();
    let first;
    const onText = () => first ??= performance.now();
    const made = await model.chat(messages, { ...request, constrain, maxNewTokens, onText });
    return { ...made, firstTokenMs: (first ?? performance.now()) - asked };
  };
  await time(warmUp, 1, reply);
  return { batch: await time(batch, SLOTS, reply), one_user: await time(oneUser, 1, reply) };
}

async function timeTheirs() {
  await using peer = await startPeer(file, settings, scratch.path, llama);
  const run = (rows, users, drafts) =>
    time(rows, users, (request, slot) => peer.reply(request, { slot, maxNewTokens, drafts }));
  await run(warmUp, 1, true);
  await peer.saveSlot();
  const faster = async (rows, users) => {
    const tries = [];
    // With drafts first, so that it has not yet seen these replies.
    for (const drafts of [true, false]) {
      await peer.restoreSlots();
      tries.push({ ...await run(rows, users, drafts), drafts });
    }
    return greatest(tries, (tried) => tried.tasks_a_second);
  };
  return { batch: await faster(batch, SLOTS), one_user: await faster(oneUser, 1) };
}

const merged = await merge(project);
const { signal } = new AbortController();
const settings = { ...await settingsFor(project, merged), precision: "f32", signal };
await using scratch = await scratchFolder(resolve(project.output()));
await gguf.write(resolve(merged.folder), scratch.path, settings);
const file = join(scratch.path, GGUF_FILE);
if (!Deno.env.get("TOOLTUTOR_LLAMA_CPP") && !(await librariesFor(file, signal)).length) {
  throw new Error("llama.cpp was not built for this CPU. Name your own in TOOLTUTOR_LLAMA_CPP.");
}

const [theirs, ours] = [await timeTheirs(), await timeOurs()];
const bandwidth = await runScript("generation_bandwidth.py", []);
const { size } = await Deno.stat(file);

function compare(part) {
  const [tooltutor, llama_cpp] = [ours, theirs].map((side) => {
    const { texts: _, tokens_a_second, ...figures } = side[part];
    const bandwidth_share = tokens_a_second * size / bandwidth;
    return { ...figures, ...part === "one_user" && { tokens_a_second, bandwidth_share } };
  });
  const { texts } = ours[part];
  return {
    ratio: tooltutor.tasks_a_second / llama_cpp.tasks_a_second,
    tasks: texts.length,
    same_replies: texts.filter((text, at) => text === theirs[part].texts[at]).length,
    tooltutor,
    llama_cpp,
  };
}

const parts = { one_user: compare("one_user"), batch: compare("batch") };
if (json) await writeJson(json, { hardware: HARDWARE, bytes_a_second: bandwidth, ...parts });
for (const [name, { ratio, tasks, same_replies, ...sides }] of Object.entries(parts)) {
  const title = `${name}: ratio ${
    ratio.toFixed(2)
  }, the same replies in ${same_replies} of ${tasks}`;
  console.log(table(Object.entries(sides).map(([side, row]) => ({ side, ...row })), { title }));
}
console.log(`${HARDWARE}, ${(bandwidth / 1e9).toFixed(1)} GB/s`);
