import { messageOf } from "../../base/errors.ts";
import { isRecord, parseArguments } from "../../base/json.ts";
import { CLOSER, HERMES, OPENER } from "../../tokenize/call_format.ts";
import type { ToolCall } from "../../traces/trace.ts";
import type { Reply } from "../model.ts";
import { beforeStop } from "../stop.ts";
import type { RawCall, RawReply } from "./backend.ts";

/** The call, or why it is malformed. */
function readCall({ id, name, json }: RawCall): ToolCall | string {
  try {
    const args = parseArguments(json.trim() || "{}"); // a tool with no parameters may get no text
    if (!name || !isRecord(args)) return 'the call needs a "name" and an object of "arguments"';
    return { ...id && { id }, type: "function", function: { name, arguments: args } };
  } catch (error) {
    return `the call is not JSON (${messageOf(error)})`;
  }
}

/** A service returns a call's parts and not its text, so the text is made in the Hermes format. */
function callText({ name, json }: RawCall): string {
  return `${OPENER}${HERMES.lead(name)} "arguments": ${json.trim() || "{}"}}\n${CLOSER}`;
}

/** Parses a reply's calls, and cuts it at the first stop string if the server has not. */
export function hostedReply(raw: RawReply, stops: string[]): Reply {
  const { refusal, usage } = raw;
  const kept = beforeStop(raw.text, stops);
  const prose = kept ?? raw.text;
  const finish = kept === undefined ? raw.finish ?? "end" : "stop";
  const written = kept === undefined ? raw.calls : []; // calls follow the text, so are cut too
  const read = written.map(readCall);
  // A service may close the braces of a call that ran out of tokens, so that it still parses.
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
