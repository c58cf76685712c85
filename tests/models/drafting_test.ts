import assert from "node:assert/strict";
import { z } from "zod";
import { decode } from "../../lib/models/local/decode.ts";
import { Drafter } from "../../lib/models/local/drafter.ts";
import { workerEngine } from "../../lib/models/local/engine.ts";
import { fetchModel } from "../../lib/runtime/hub.ts";
import { Worker } from "../../lib/runtime/worker.ts";
import { readTokenizer } from "../../lib/tokenize/files.ts";
import { SMOL } from "../helpers.ts";

const TEXTS = [
  "The bridge at Orby opened in May 1931. Again: The bridge at",
  "2 + 2 = 4, 2 + 3 = 5, 2 + 4 =",
  '{"city": "Oslo", "country": "Norway"}\n{"city": "Lima",',
];

Deno.test("drafting changes no greedy reply of real weights in float32", async () => {
  const { folder } = await fetchModel(SMOL);
  const tokenizer = await readTokenizer(folder);
  await using worker = await Worker.start();
  const write = async (drafter) => {
    // Loaded anew, so that neither run reads the other's KV cache.
    const settings = { weights: folder, device: "cpu", bf16: false, four_bit: false };
    await worker.call("load", settings, z.null());
    let [asked, drafted] = [0, 0];
    const { likeliest } = workerEngine({
      call(method, params, schema) {
        asked += params.sequences.length;
        drafted += params.drafts.flat().length;
        return worker.call(method, params, schema);
      },
    });
    const replies = await Promise.all(TEXTS.map((text) => {
      const request = { prompt: tokenizer.encode(text) };
      return decode(likeliest, tokenizer, request, { maxNewTokens: 14 }, drafter);
    }));
    return { replies, asked, drafted };
  };
  const [plain, quick] = [await write(), await write(new Drafter())];
  assert.deepEqual(quick.replies, plain.replies);
  const accepted = plain.asked - quick.asked;
  assert.ok(accepted >= 10 && accepted < quick.drafted, `${accepted} of ${quick.drafted} accepted`);
});
