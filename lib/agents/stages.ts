import { TooltutorError } from "../base/errors.ts";
import { type Filled, readForm } from "../models/form.ts";
import type { Ask, Form, Reply } from "../models/model.ts";

const MAX_QUOTED = 200;

/** The model replied, but with nothing that can be used. */
export class UnusableReply extends TooltutorError {}

/** Throws if the reply was refused or cut off, so that it is not mistaken for a complete one. */
export function completeReply(reply: Reply, stage: string): Reply {
  if (reply.refusal) throw new UnusableReply(`the ${stage} declined: ${reply.refusal}`);
  if (reply.finish !== "length") return reply;
  throw new UnusableReply(`the ${stage}'s reply was cut off; raise teacher.max_new_tokens`);
}

export async function askText(ask: Ask, stage: string, content: string): Promise<string> {
  return completeReply(await ask({ messages: [{ role: "user", content }] }), stage).content;
}

/** Asks for JSON with the form's fields. If it is wrong, asks once more and then throws. */
export async function askForm<const F extends Form>(
  ask: Ask,
  stage: string,
  prompt: string,
  form: F,
): Promise<Filled<F>> {
  const fields = Object.entries(form).map(([name, kind]) =>
    `"${name}"${typeof kind === "object" ? ` (${kind.join(" or ")})` : ""}`
  ).join(" and ");
  let said = "";
  for (const reminder of ["", `\n\nReply with one JSON object and nothing else, with ${fields}.`]) {
    const reply = await ask({ messages: [{ role: "user", content: prompt + reminder }], form });
    const filled = readForm(reply.text, form);
    if (filled) return filled;
    said = completeReply(reply, stage).text;
  }
  throw new UnusableReply(
    `the ${stage} twice gave no JSON with ${fields}; check prompts/${stage}.txt, or choose a ` +
      `stronger teacher. It said: ${JSON.stringify(said.slice(0, MAX_QUOTED))}`,
  );
}
