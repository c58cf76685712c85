import { messageOf } from "../../base/errors.ts";
import { isRecord, parseBounded } from "../../base/json.ts";
import { CLOSER, HERMES, OPENER } from "../../tokenize/call_format.ts";
import type { ToolCall } from "../../traces/trace.ts";
import type { Reply } from "../model.ts";
import { beforeStop } from "../stop.ts";
import type { Draft, DraftCall } from "./backend.ts";

/** The call, or why it is malformed. */
function readCall({ id, name, json }: DraftCall): ToolCall | string {
  try {
    const args = parseBounded(json.trim() || "{}"); // a tool with no parameters may get no text
    if (!name || !isRecord(args)) return 'the call needs a "name" and an object of "arguments"';
    return { ...id && { id }, type: "function", function: { name, arguments: args } };
  } catch (error) {
    return `the call is not JSON (${messageOf(error)})`;
  }
}

/** A service hides how a call was written, so it is shown as a local model would write it. */
function callText({ name, json }: DraftCall): string {
  return `${OPENER}${HERMES.lead(name)} "arguments": ${json.trim() || "{}"}}\n${CLOSER}`;
}

/** A finished draft as a reply. It ends before any stop string, whatever the server did. */
export function hostedReply(draft: Draft, stops: string[]): Reply {
  const { refusal, usage } = draft;
  const kept = beforeStop(draft.text, stops);
  const prose = kept ?? draft.text;
  const finish = kept === undefined ? draft.finish ?? "end" : "stop";
  const written = kept === undefined ? draft.calls : []; // calls come after the text
  const read = written.map(readCall);
  // A service may close the braces of a call that ran out of tokens, so parsing can't tell.
  if (finish === "length" && read.length) read[read.length - 1] = "the call was cut off";
  const malformed = read.find((call) => typeof call === "string");
  return {
    text: [prose, ...written.map(callText)].filter(Boolean).join("\n"),
    content: prose.trim(),
    calls: read.filter((call) => typeof call !== "string"),
    finish,
    usage,
    ...malformed && { malformed },
    ...refusal && { refusal },
  };
}
