// @ts-check
/** @import { Message, Turn } from "./api.js" */
/**
 * @typedef {object} Run One request, as far as it got.
 * @property {Turn} turn
 * @property {string} draft
 * @property {"running" | "done" | "stopped" | "failed"} state
 * @property {string} [error]
 *
 * @typedef {object} Correction
 * @property {string} id
 * @property {"after" | "direct" | "call"} kind
 * @property {Message[]} messages What should have followed the question.
 * @property {boolean} keepsEarlier
 * @property {string} note
 * @property {Run} [run] The turn again, from a corrected call.
 *
 * @typedef {{ model: string, run: Run, correction?: Correction }} Reply
 * @typedef {{ asked: Message, replies: Reply[] }} Exchange
 * @typedef {{ exchanges: Exchange[], typed: string, model?: string, beside?: string }} Chat
 */

const KEY = "tooltutor-chat-1";

/** @returns {Chat} */
function restored() {
  try {
    const stop = (/** @type {string} */ key, /** @type {unknown} */ value) =>
      key === "state" && value === "running" ? "stopped" : value;
    return JSON.parse(sessionStorage.getItem(KEY) ?? "", stop);
  } catch {
    return { exchanges: [], typed: "" };
  }
}

/** All that the page shows. It outlives a reload, and ends with the tab. */
export const chat = restored();

/** False if the browser's storage is full or turned off. */
export function storeChat() {
  try {
    sessionStorage.setItem(KEY, JSON.stringify(chat));
    return true;
  } catch {
    return false;
  }
}

/** @returns {Run} */
export const newRun = () => ({ turn: { messages: [], sources: [] }, draft: "", state: "running" });

/**
 * The turns that follow a question in later prompts. A reply with no answer leaves none.
 * @param {Reply} reply
 * @returns {Message[]}
 */
function turnsOf({ run, correction }) {
  const answered = (/** @type {Run | undefined} */ one) =>
    one?.state === "done" && one.turn.messages.at(-1)?.content && one.turn.messages;
  if (!correction) return answered(run) || [];
  if (correction.kind !== "call") return correction.messages;
  // No question can follow a call, so one that was stopped or failed gets an ending.
  const [calling, result] = correction.run?.turn.messages ?? [];
  const unrun = { role: "tool", content: "Error: it was not run.", tool_call_id: "corrected" };
  return answered(correction.run) || [
    ...result?.role === "tool" ? [calling, result] : [...correction.messages, unrun],
    { role: "assistant", content: "I have no answer." },
  ];
}

/**
 * What a model is sent before this exchange. Each model has a history of its own.
 * @param {string} model
 * @param {Exchange} exchange
 */
export function historyBefore(model, exchange) {
  return chat.exchanges.slice(0, chat.exchanges.indexOf(exchange)).flatMap(({ asked, replies }) => {
    const turns = replies.filter((reply) => reply.model === model).flatMap(turnsOf);
    // Each correction is learned from its own trace, and not again from later ones.
    return turns.length ? [asked, ...turns.map(({ weight: _, ...turn }) => turn)] : [];
  });
}
