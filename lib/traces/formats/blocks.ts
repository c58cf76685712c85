/** Content as a list of typed parts: OpenAI's parts and Anthropic's blocks. */
import { isRecord } from "../../base/json.ts";
import { asWritten } from "../changed_values.ts";
import type { Raw } from "../row.ts";
import { callsOf } from "../trace.ts";
import type { TraceBuilder } from "./builder.ts";

export const THINKING_DROPPED = "Thinking is dropped";
export const CITATIONS_DROPPED = "Citations are dropped";
/** Parts that are for the app or the provider, and say nothing to the model. */
const UNSAID = /^(data-|tool-approval-|tool_addition$)/;
const MEDIA = /image|audio|video|file|document|upload/;

const typeOf = (block: unknown) =>
  isRecord(block) && typeof block.type === "string" ? block.type : "";

/** LLaMA-Factory's parts are a `type` and a `value`, and nothing else. */
function valueOfPart(block: unknown, type: string): unknown {
  if (typeOf(block) === type && Object.keys(block as Raw).length === 2) return (block as Raw).value;
}

/** A tool's own result may be a list of objects with a `type` too, such as a folder's files. */
function isBlock(block: unknown): boolean {
  const type = typeOf(block);
  const has = (...keys: string[]) => keys.some((key) => key in Object(block));
  return /^tool_|_result$|_tool_use$|thinking$/.test(type) ||
    typeof valueOfPart(block, "text") === "string" ||
    (/text$|^refusal$/.test(type) && has("text", "refusal")) ||
    (MEDIA.test(type) && has("source", type, "image_url", "file_id"));
}

export function isBlockList(content: unknown): content is unknown[] {
  return Array.isArray(content) && content.length > 0 && content.every(isBlock);
}

/**
 * A result that is not text, as JSON. Encrypted fields are dropped: only the provider can read
 * them.
 */
function resultJson(value: unknown, { log }: TraceBuilder): string {
  return JSON.stringify(asWritten(value), (key, part) => {
    if (!/^encrypted_(content|index|stdout)$/.test(key)) return part;
    log.note("Encrypted content is dropped");
  });
}

function blockText(block: unknown, builder: TraceBuilder, inResult: boolean): string {
  if (typeof block === "string") return block;
  const type = typeOf(block);
  const { text = valueOfPart(block, "text"), refusal, source, citations } = Object(block) as Raw;
  if (Array.isArray(citations) && citations.length) builder.log.note(CITATIONS_DROPPED);
  if (/thinking|reasoning/.test(type)) return builder.log.note(THINKING_DROPPED) ?? "";
  if (!inResult && UNSAID.test(type)) {
    return builder.log.note("A part that is not for the model is dropped", type) ?? "";
  }
  const isProse = inResult || /^$|text$|^refusal$/.test(type);
  if (isProse && typeof (text ?? refusal) === "string") return String(text ?? refusal);
  if (isRecord(source) && source.type === "text") return String(source.data);
  if (MEDIA.test(type) && !/_(result|call)$/.test(type)) {
    const kind = type.match(MEDIA)![0];
    builder.log.note("What is not text is replaced by its kind in brackets", `[${kind}]`);
    return `[${kind}]`;
  }
  if (inResult || type === "search_result") return resultJson(block, builder);
  const part = type
    ? `of the type "${type}"`
    : `with the keys [${Object.keys(Object(block)).slice(0, 8)}]`;
  builder.fault(`a part ${part} is not read; write it as text, a call or a result, or remove it`);
  return "";
}

/** Anthropic splits a reply in mid-sentence at each citation, so those blocks get no line break. */
export function textOfBlocks(
  blocks: unknown[],
  builder: TraceBuilder,
  inResult = false,
): string {
  const cited = blocks.some((block) => Object(block).citations?.length);
  return blocks.map((block) => blockText(block, builder, inResult)).filter(Boolean)
    .join(cited ? "" : "\n");
}

export function resultText(content: unknown, builder: TraceBuilder): string {
  if (typeof content === "string") return content;
  return isBlockList(content) ? textOfBlocks(content, builder, true) : resultJson(content, builder);
}

function readResult(block: Raw, builder: TraceBuilder): void {
  const { content, name, tool_use_id: id } = block;
  if (block.is_error) builder.log.note("A result's is_error flag is dropped, and its text kept");
  // Only Anthropic's own tool search returns tool references, and requests need not declare it.
  if (Array.isArray(content) && content.some((part) => typeOf(part) === "tool_reference")) {
    const asking = builder.messages.findLast(({ role }) => role === "assistant");
    const call = callsOf(asking).find((call) => call.id === id);
    if (call) builder.providerTools.add(call.function.name);
  }
  builder.addResult(resultText(content ?? "", builder), name, id);
}

/**
 * Adds the calls and results among a turn's blocks, and passes the text between them to `addText`.
 * A tool that the provider runs is called and answered within one turn, which becomes several here.
 */
export function readBlocks(
  blocks: unknown[],
  builder: TraceBuilder,
  addText: (text: string) => void,
): void {
  let prose: unknown[] = [];
  const flush = () => {
    const text = textOfBlocks(prose, builder);
    if (text.trim()) addText(text);
    prose = [];
  };
  let calling = false;
  for (const block of blocks) {
    const type = typeOf(block);
    const written = type.endsWith("tool_use") ? block : valueOfPart(block, "tool_call");
    if (written) {
      if (!calling) flush();
      const calls = builder.calls(written);
      if (type.endsWith("_tool_use")) {
        calls.forEach((call) => builder.providerTools.add(call.function.name));
      }
      builder.addReply("", calls);
      calling = true;
    } else if (type.endsWith("tool_result")) {
      if (calling) flush();
      readResult(block as Raw, builder);
      calling = false;
    } else prose.push(block);
  }
  flush();
}
