// @ts-check
/**
 * @typedef {{ id: string, function: { name: string, arguments: string } }} Call
 * @typedef {{ role: string, content: string | null, tool_calls?: Call[], tool_call_id?: string, weight?: number }} Message
 * @typedef {{ title: string, url: string, snippet: string, tool_call_id: string }} Source
 * @typedef {{ title: string, url: string, parts: { text: string, marked: boolean }[] }} Quote
 * @typedef {{ name: string, parameters: { required?: string[] } }} Tool
 *
 * @typedef {object} Turn The `tooltutor` field of a reply.
 * @property {Message[]} messages
 * @property {Source[]} sources
 * @property {{ quotes: Quote[], unsupported?: string }} [grounding]
 * @property {number} [call_probability]
 * @property {number} [threshold]
 * @property {string} [problem]
 * @property {string} [raw]
 */

/** Not in localStorage, which any later server on the same port could read. */
export const access = { token: "" };

/**
 * A GET, or with a body a POST. An HTTP error is thrown, with its status as the cause.
 * @param {string} path
 * @param {object} [body]
 * @param {RequestInit} [options]
 */
export async function request(path, body, options) {
  const headers = new Headers({ "content-type": "application/json" });
  if (access.token) headers.set("authorization", `Bearer ${access.token}`);
  const sent = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(path, { headers, ...sent, ...options }).catch(() => {
    throw new Error("The server does not answer. Is it still running?");
  });
  if (response.ok) return response;
  throw new Error((await response.json()).error.message, { cause: response.status });
}

/**
 * Yields the turn as it grows, with the text that is being written.
 * @param {{ model: string, messages: Message[], tooltutor?: object }} body
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<{ turn: Turn, draft: string }>}
 */
export async function* streamTurn(body, signal) {
  const response = await request("v1/chat/completions", { ...body, stream: true }, { signal });
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let state = { turn: { messages: [], sources: [] }, draft: "" };
  for (let unread = "";;) {
    const part = await reader?.read().catch(() => undefined);
    if (!part?.value) throw new Error("The reply broke off. Is the server still running?");
    const events = (unread + part.value).split("\n\n");
    unread = events.pop() ?? "";
    for (const data of events.map((event) => event.slice("data: ".length))) {
      if (data === "[DONE]") return;
      const { error, tooltutor, choices } = JSON.parse(data);
      if (error) throw new Error(error.message);
      const draft = state.draft + (choices[0].delta.content ?? "");
      yield state = tooltutor ? { turn: tooltutor, draft: "" } : { ...state, draft };
    }
  }
}
