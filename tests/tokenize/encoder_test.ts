import assert from "node:assert/strict";
import { join } from "node:path";
import { PreTrainedTokenizer } from "@huggingface/transformers";
import { digest } from "../../lib/base/digest.ts";
import { fetchModel } from "../../lib/runtime/hub.ts";
import { cachingEncoder } from "../../lib/tokenize/encoder.ts";
import { SMOL } from "../helpers.ts";

const { folder } = await fetchModel(SMOL, { weights: false });
const PARTS = "<|im_start|>,<|im_end|>,<left>,<right>,<|im_end|>!,!, ,  ,\n,a,word,7,é".split(",");
const PRE_TOKENIZERS = {
  "bytes": undefined,
  "a space before the first piece": {
    type: "Metaspace",
    replacement: "Ġ",
    prepend_scheme: "first",
  },
};

for (const [name, pre_tokenizer] of Object.entries(PRE_TOKENIZERS)) {
  Deno.test(`encoding turn by turn gives the whole text's ids, with ${name}`, () => {
    const file = JSON.parse(Deno.readTextFileSync(join(folder, "tokenizer.json")));
    file.pre_tokenizer = pre_tokenizer ?? file.pre_tokenizer;
    file.added_tokens.push(
      { id: 50000, content: "<left>", special: true, lstrip: true, normalized: false },
      { id: 50001, content: "<right>", special: true, rstrip: true, normalized: false },
      { id: 50002, content: "<|im_end|>!", special: false, normalized: false },
    );
    const tokenizer = new PreTrainedTokenizer(structuredClone(file), {});
    const whole = (text) => tokenizer.encode(text, { add_special_tokens: false });
    const asked = [];
    const encode = cachingEncoder((text) => (asked.push(text), whole(text)), file.added_tokens);
    for (let seed = 0; seed < 500; seed++) {
      const text = [...digest(seed)].map((hex) => PARTS[parseInt(hex, 16) % PARTS.length]).join("");
      assert.deepEqual(encode(text), whole(text), JSON.stringify(text));
    }
    assert.equal(new Set(asked).size, asked.length, "no turn is encoded twice");
  });
}
