/** Runs the model and its tools off the page's thread, so that the page never stalls. */
import "core-js/actual/promise/try.js";
import { env } from "@huggingface/transformers";
import { load } from "../../lib/app/mod.ts";
import type { Model, Place } from "../../lib/app/types.d.ts";
import { messageOf } from "../../lib/base/errors.ts";
import { calculator } from "../../lib/tools/calculator.ts";
import { calendar } from "../../lib/tools/calendar.ts";
import { runCall } from "../../lib/tools/tool.ts";
import type { Report, Request, Turn } from "./messages.ts";

const MAX_ROUNDS = 3;
const TOOLS = [calculator, calendar()];

const report = (message: Report) => postMessage(message);
const show = (turn: Turn, text: string) => report({ type: "turn", turn, text });

let model: Model | undefined;

async function open(place: Place): Promise<void> {
  await model?.close();
  model = undefined;
  // The calendar needs Temporal, which older browsers lack.
  if (!("Temporal" in globalThis)) await import(new URL("temporal.js", location.href).href);
  env.backends.onnx.wasm!.wasmPaths = new URL(".", location.href).href;
  model = await load(place, {
    tools: TOOLS.map(({ spec }) => spec),
    onProgress: (progress) => report({ type: "progress", progress }),
  });
}

async function answer(model: Model, question: string): Promise<void> {
  const options = { onText: (text: string) => report({ type: "draft", text }) };
  let reply = await model.ask(question, options);
  for (let round = 0;; round++) {
    if (reply.text) show("answer", reply.text);
    if (reply.problem) return show("problem", reply.problem);
    if (!reply.calls.length) return;
    if (round === MAX_ROUNDS) {
      return show("problem", `The model was still calling tools after ${MAX_ROUNDS} rounds.`);
    }
    const results = [];
    for (const { name, arguments: args } of reply.calls) {
      show("call", `${name}(${JSON.stringify(args)})`);
      const call = { name, arguments: { ...args } };
      results.push(await runCall({ type: "function", function: call }, TOOLS));
      show("result", results.at(-1)!);
    }
    reply = await model.answer(reply, results, options);
  }
}

addEventListener("message", async (event) => {
  const request: Request = (event as MessageEvent).data;
  const work = "place" in request ? open(request.place) : answer(model!, request.question);
  const error = await work.then(() => undefined, messageOf);
  report({ type: "done", hasModel: Boolean(model), error });
});
report({ type: "done", hasModel: false });
