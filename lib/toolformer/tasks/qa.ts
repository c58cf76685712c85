import type { Task } from "../task.ts";

export default {
  name: "QA",
  description: "a well-known fact of history, geography, science or art",
  examples: [
    "The capital of Kenya is [QA(What is the capital of Kenya?)] Nairobi.",
    "Frankenstein was written by [QA(Who wrote Frankenstein?)] Mary Shelley.",
    "The Berlin Wall fell in [QA(In which year did the Berlin Wall fall?)] 1989.",
    "Bees make honey from [QA(What do bees make honey from?)] nectar.",
  ],
  // The model asks itself, so this tool knows no more than the model does.
  async run(question, { model, signal }) {
    const { content, finish, refusal } = await model.chat([
      { role: "system", content: "Answer in as few words as you can." },
      { role: "user", content: "Which is the largest ocean?" },
      { role: "assistant", content: "the Pacific" },
      { role: "user", content: question },
    ], { stop: ["\n"], signal });
    if (!content || finish === "length") throw new Error(refusal ?? "there was no short answer");
    return content;
  },
} satisfies Task as Task;
