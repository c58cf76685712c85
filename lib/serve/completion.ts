/** A turn as OpenAI's `chat.completion`, or as a stream of its chunks. */
import { apiCall } from "../traces/formats/openai.ts";
import { eventStream, type RunTurn } from "./event_stream.ts";
import { apiMessage } from "./messages.ts";
import type { ServedTurn } from "./turn.ts";

function heading(turn: ServedTurn, object: string) {
  const created = Math.floor(Date.now() / 1000);
  return { id: `chatcmpl-${crypto.randomUUID()}`, object, created, model: turn.served.name };
}

function usageOf({ usage: { inputTokens, outputTokens } }: ServedTurn) {
  const total_tokens = inputTokens + outputTokens;
  return { prompt_tokens: inputTokens, completion_tokens: outputTokens, total_tokens };
}

export function completion(turn: ServedTurn): object {
  const { content, calls, refusal = null, finish } = turn;
  const message = { ...apiMessage({ role: "assistant", content, tool_calls: calls }), refusal };
  return {
    ...heading(turn, "chat.completion"),
    choices: [{ index: 0, message, logprobs: null, finish_reason: finish }],
    usage: usageOf(turn),
    tooltutor: turn.extension,
  };
}

export function streamedCompletion(
  turn: ServedTurn,
  run: RunTurn,
  includeUsage: boolean,
): Promise<Response> {
  const head = { ...heading(turn, "chat.completion.chunk"), ...includeUsage && { usage: null } };
  let begun = false;
  return eventStream(async (write, cancelled) => {
    const send = (delta: object, rest?: object, finish_reason: string | null = null) => {
      if (!begun) {
        begun = true;
        send({ role: "assistant", content: "" });
      }
      write({ ...head, choices: [{ index: 0, delta, logprobs: null, finish_reason }], ...rest });
    };
    await run({
      onContent: (content) => send({ content }),
      onStep: () => send({}, { tooltutor: turn.extension }),
    }, cancelled);
    if (turn.refusal) send({ refusal: turn.refusal });
    turn.calls.forEach((call, index) => send({ tool_calls: [{ index, ...apiCall(call) }] }));
    send({}, { tooltutor: turn.extension }, turn.finish);
    if (includeUsage) write({ ...head, choices: [], usage: usageOf(turn) });
    write("[DONE]");
  }, (write, error) => write(error.body));
}
