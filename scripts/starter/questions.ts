/** Short messages that teach when to search. README.md gives the notation of questions/*.txt. */
import { filesIn, nowAndThenHurried } from "./placeholders.ts";
import { queryFor, reply, type Row, searching, user } from "./turns.ts";

const KINDS: Record<string, string> = {
  ">": "obscure",
  "~": "changing",
  "=": "known",
  ":": "chat",
};

/** A search is not run, since no page of the corpus has the true answer. */
function rowOf(line: string, skill: string, subject: string, number: number): Row {
  const kind = KINDS[line[0]];
  const [written, ...rest] = line.slice(2).split(" | ");
  const message = nowAndThenHurried(written);
  const [response = queryFor(message), answer] = rest;
  const searches = kind === "obscure" || kind === "changing";
  return {
    id: `${skill}-${subject}-${number}`,
    messages: [user(message), searches ? searching(response) : reply(response)],
    metadata: { topic: `${skill}/${subject}`, skill, kind, ...answer && { answer } },
  };
}

export function questionTraces(): Row[] {
  return filesIn("questions").flatMap(({ name: skill, text }) =>
    text.split(/^# /m).slice(1).flatMap((topic) => {
      const [title, ...lines] = topic.trim().split("\n");
      const subject = title.toLowerCase().replaceAll(" ", "-");
      return lines.map((line, at) => rowOf(line, skill, subject, at + 1));
    })
  );
}
