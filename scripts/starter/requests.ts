/** Tools, each with requests that it serves and near misses. README.md gives the notation. */
import { calling } from "../../lib/data/made/maker.ts";
import { filesIn, nowAndThenHurried } from "./placeholders.ts";
import { reply, type Row, user } from "./turns.ts";

const KINDS: Record<string, string> = {
  ">": "call",
  "!": "cannot",
  "?": "missing_argument",
  "=": "no_tool",
};

export function requestTraces(): Row[] {
  return filesIn("requests").flatMap(({ name, text }) =>
    text.split("\n\n").flatMap((block, number) => {
      const [spec, ...lines] = block.split("\n");
      const tool = { type: "function" as const, function: JSON.parse(spec) };
      return lines.map((line, at) => {
        const [kind, [request, response]] = [KINDS[line[0]], line.slice(2).split(" | ")];
        const turn = kind === "call"
          ? calling({ name: tool.function.name, arguments: JSON.parse(response) })
          : reply(response);
        return {
          id: `requests-${name}-${number + 1}-${at + 1}`,
          messages: [user(nowAndThenHurried(request)), turn],
          tools: [tool],
          metadata: { topic: `requests/${name}`, skill: "requests", kind },
        };
      });
    })
  );
}
