/** Small talk beside questions for live data. README.md gives the notation of everyday.txt. */
import { topicsIn } from "./placeholders.ts";
import { reply, type Row, searching, user } from "./turns.ts";

export function everydayTraces(): Row[] {
  return topicsIn("everyday.txt").flatMap(({ name, lines }) =>
    lines.map((line, at) => {
      const [isLive, [message, response]] = [line[0] === ">", line.slice(2).split(" | ")];
      const kind = isLive ? "changing" : "chat";
      return {
        id: `everyday-${name}-${at + 1}`,
        messages: [user(message), isLive ? searching(response) : reply(response)],
        metadata: { topic: `everyday/${name}`, skill: "everyday", kind },
      };
    })
  );
}
