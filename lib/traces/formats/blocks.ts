/** Content as a list of typed parts: OpenAI's parts and Anthropic's blocks. */
import { isRecord } from "../../base/json.ts";
import type { Raw } from "../row.ts";
import { callsOf } from "../trace.ts";
import type { Draft } from "./draft.ts";

export const THINKING_DROPPED = "Thinking is dropped";
const MEDIA = /image|audio|video|file|document|upload/;

const typeOf = (block: unknown) =>
  isRecord(block) && typeof block.type === "string" ? block.type : "";

/** A tool's own result may be a list of objects with a `type` too, such as a folder's files. */
function isBlock(block: unknown): boolean {
  const type = typeOf(block);
  const has = (...keys: string[]) => keys.some((key) => key in Object(block));
  return /^tool_|_result$|_tool_use$|thinking$/.test(type) ||
    (/text$|^refusal$/.test(type) && has("text", "refusal")) ||
    (MEDIA.test(type) && has("source", type, "image_url", "file_id"));
}

export function isBlockList(content: unknown): content is unknown[] {
  return Array.isArray(content) && content.length > 0 && content.every(isBlock);
}

/** A result that is not text, as JSON. A server's ciphertext means nothing to another model. */
export function resultJson(value: unknown, { log }: Draft): string {
  return JSON.stringify(value, (key, part) => {
    if (!/^encrypted_(content|index|stdout)$/.test(key)) return part;
    log.note("Encrypted content is dropped");
  });
}

function blockText(block: unknown, draft: Draft, inResult: boolean): string {
  if (typeof block === "string") return block;
  const type = typeOf(block);
  const { text, refusal, source, citations } = Object(block) as Raw;
  if (Array.isArray(citations) && citations.length) draft.log.note("Citations are dropped");
  if (/thinking|reasoning/.test(type)) return draft.log.note(THINKING_DROPPED) ?? "";
  if (typeof (text ?? refusal) === "string") return String(text ?? refusal);
  if (isRecord(source) && source.type === "text") return String(source.data);
  if (MEDIA.test(type) && !type.endsWith("_result")) {
    const kind = type.match(MEDIA)![0];
    draft.log.note("What is not text is replaced by its kind in brackets", `[${kind}]`);
    return `[${kind}]`;
  }
  if (inResult || type === "search_result") return resultJson(block, draft);
  if (!type) return draft.fault('a part of its content has no "type"; give it one') ?? "";
  return draft.log.note("A kind of block that is not read is dropped", type) ?? "";
}

/** Anthropic cuts a reply into pieces in mid-sentence, where it cites; other parts stand apart. */
export function textOfBlocks(blocks: unknown[], draft: Draft, inResult = false): string {
  const cited = blocks.some((block) => Object(block).citations?.length);
  return blocks.map((block) => blockText(block, draft, inResult)).filter(Boolean)
    .join(cited ? "" : "\n");
}

export function resultText(content: unknown, draft: Draft): string {
  if (typeof content === "string") return content;
  return isBlockList(content) ? textOfBlocks(content, draft, true) : resultJson(content, draft);
}

function readResult(block: Raw, draft: Draft): void {
  const { content, tool_use_id: id } = block;
  if (block.is_error) draft.log.note("A result's is_error flag is dropped, and its text kept");
  // Only the provider's tool search answers so, and it may be replayed under an undeclared name.
  if (Array.isArray(content) && content.some((part) => typeOf(part) === "tool_reference")) {
    const asking = draft.messages.findLast(({ role }) => role === "assistant");
    const call = callsOf(asking).find((call) => call.id === id);
    if (call) draft.providerTools.add(call.function.name);
  }
  draft.answer(resultText(content ?? "", draft), undefined, id);
}

/**
 * Adds the calls and results among a turn's blocks, and has `speak` add the text between them. A
 * server's tool is called and answered within one turn, which so becomes several.
 */
export function readBlocks(blocks: unknown[], draft: Draft, speak: (text: string) => void): void {
  let prose: unknown[] = [];
  const flush = () => {
    const text = textOfBlocks(prose, draft);
    if (text.trim()) speak(text);
    prose = [];
  };
  let calling = false;
  for (const block of blocks) {
    const type = typeOf(block);
    if (type.endsWith("tool_use")) {
      if (!calling) flush();
      const calls = draft.calls(block);
      if (type !== "tool_use") calls.forEach((call) => draft.providerTools.add(call.function.name));
      draft.say("", calls);
      calling = true;
    } else if (type.endsWith("tool_result")) {
      if (calling) flush();
      readResult(block as Raw, draft);
      calling = false;
    } else prose.push(block);
  }
  flush();
}
