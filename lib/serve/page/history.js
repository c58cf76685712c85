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
  const answered = (/** @type {Run | undefined} */ one) => {
    const last = one?.turn.messages.at(-1);
    // A tool with no function gives no result, and no question can follow a call without one.
    return one?.state === "done" && last?.content && !last.tool_calls && one.turn.messages;
  };
  if (!correction) return answered(run) || [];
  if (correction.kind !== "call") return correction.messages;
  const [calling, result] = correction.run?.turn.messages ?? [];
  if (result?.role !== "tool") return [];
  // The user's call has run, so it is kept, with an ending if the model gave none.
  const ending = { role: "assistant", content: "I have no answer." };
  return answered(correction.run) || [calling, result, ending];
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
