import { html, preformatted, tag, TINT } from "../display/html.ts";
import { View } from "../display/view.ts";
import { type Example, promptOf, replyOf } from "./examples.ts";
import type { ChatTokenizer } from "./tokenizer.ts";

/** Each token's text. Tokens that split a character are joined, or each would show as U+FFFD. */
function piecesOf(tokenizer: ChatTokenizer, ids: number[]): string[] {
  const pieces: string[] = [];
  let start = 0;
  for (let end = 1; end <= ids.length; end++) {
    const text = tokenizer.decode(ids.slice(start, end));
    if (text.endsWith("\uFFFD") && end < ids.length && end - start < 8) continue;
    pieces.push(text);
    start = end;
  }
  return pieces;
}

/** Every token of an example: green where it is learned, grey where it is only read. */
export function showTokens(tokenizer: ChatTokenizer, example: Example): View {
  const [prompt, reply] = [promptOf(example), replyOf(example)];
  const paint = (ids: number[], element: string, tints: string[]) =>
    piecesOf(tokenizer, ids).map((text, at) =>
      tag(element, `color:inherit;background:${tints[at % 2]}`, text.replaceAll("\n", "↵\n"))
    );
  const caption = `${prompt.length} token${prompt.length === 1 ? " is" : "s are"} read, ` +
    `${reply.length} are learned.`;
  const tokens = preformatted([
    paint(prompt, "span", [TINT.grey, "rgba(128,128,128,.26)"]),
    paint(reply, "mark", ["rgba(40,170,90,.32)", "rgba(40,170,90,.55)"]),
  ]);
  return new View(
    `${caption}\n${tokenizer.decode(prompt)}⟦${tokenizer.decode(reply)}⟧`,
    html`${tag("b", "", caption)}${tokens}`,
  );
}
