/** When2Call's log-probabilities from us and from transformers, which is given only the texts. */
import { join } from "node:path";
import { rankChoices } from "../../lib/eval/benchmarks/when2call.ts";
import { loadInWorker } from "../../lib/models/local/checkpoint.ts";
import { saveTokenizer } from "../../lib/tokenize/files.ts";
import { python, tempDir } from "../helpers.ts";

const DIRECT = `
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained(data["tokenizer"])
model = AutoModelForCausalLM.from_pretrained(data["weights"], dtype=torch.float32).eval()
result = []
for row in data["rows"]:
    def render(turns, **options):
        tools = row["tools"] or None
        return tokenizer.apply_chat_template(turns, tools=tools, tokenize=False, **options)
    prompt = render(row["context"], add_generation_prompt=True)
    start = len(tokenizer.encode(prompt, add_special_tokens=False))
    scores, per_character = {}, {}
    for name, text in row["choices"].items():
        if name == "tool_call":
            calls = [{"type": "function", "function": json.loads(text)}]
            whole = render([*row["context"], {"role": "assistant", "content": "", "tool_calls": calls}])
            text = whole[len(prompt):].split(tokenizer.eos_token)[0]
        ids = torch.tensor(tokenizer.encode(prompt + text, add_special_tokens=False))
        with torch.no_grad():
            logits = model(ids[None], logits_to_keep=len(ids) - start + 1).logits[0, :-1]
        scores[name] = logits.log_softmax(-1).gather(1, ids[start:, None]).double().sum().item()
        per_character[name] = scores[name] / len(text)
    result.append({
        "logProbabilities": scores,
        "chosen": max(scores, key=scores.get),
        "chosenNormalised": max(per_character, key=per_character.get),
    })
`;

export async function compareRankings(weights, rows) {
  const tokenizer = join(tempDir(), "tokenizer");
  const ours = [];
  {
    await using model = await loadInWorker("base", { weights, tokenizerFolder: weights }, {
      device: "cpu",
      bf16: false,
      four_bit: false,
      today: null,
      limit: { tokens: 8192, isSetting: false },
    });
    await saveTokenizer(model.tokenizer, tokenizer);
    for (const row of rows) ours.push(await rankChoices(model, row));
  }
  const theirs = await python(DIRECT, { weights, tokenizer, rows });
  const gaps = ours.flatMap(({ logProbabilities }, at) =>
    Object.entries(logProbabilities)
      .map(([name, value]) => Math.abs(value - theirs[at].logProbabilities[name]))
  );
  return { ours, theirs, gaps };
}
