// @ts-check
/** @import { Message, Source, Turn } from "./api.js" */
import { make } from "./dom.js";

/** @param {Source} source */
function sourceItem({ title, url, snippet }) {
  const name = /^https?:\/\//i.test(url)
    ? make("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, title || url)
    : make("b", {}, title);
  const origin = make("span", { className: "origin" }, url);
  return make("li", {}, make("p", {}, name, " ", origin), make("p", {}, snippet));
}

/**
 * @param {Message} message
 * @param {Source[]} sources
 * @returns {HTMLElement[]}
 */
export function messageParts({ role, content, tool_calls = [], tool_call_id }, sources = []) {
  if (role !== "tool") {
    const calls = tool_calls.map(({ function: call }) =>
      make("code", { className: "call" }, `${call.name}(${call.arguments})`)
    );
    return [make("p", { className: "answer" }, content ?? ""), ...calls];
  }
  const found = sources.filter((source) => source.tool_call_id === tool_call_id);
  return [
    found.length
      ? make("ul", { className: "result", ariaLabel: "Sources" }, ...found.map(sourceItem))
      : make("code", { className: "result" }, content ?? ""),
  ];
}

/** @param {Turn} turn */
function decision({ call_probability: chance, threshold }) {
  if (chance === undefined) return [];
  const meter = make("meter", { value: chance, ariaLabel: "Chance of a call" });
  const bar = threshold === undefined ? "" : ` · threshold ${threshold.toFixed(2)}`;
  return [
    make("p", { className: "decision" }, meter, `chance of a call ${chance.toFixed(2)}${bar}`),
  ];
}

/**
 * The decision, each call with its result, the answer, and what went wrong.
 * @param {Turn} turn
 * @param {string} draft
 */
export function turnParts(turn, draft) {
  const { messages, sources, problem, raw } = turn;
  const showsRaw = raw && raw.trim() !== messages.at(-1)?.content;
  return [
    ...decision(turn),
    ...messages.flatMap((message) => messageParts(message, sources)),
    make("p", { className: "answer" }, draft.trimStart()),
    make("p", { className: "problem" }, problem ?? ""),
    ...showsRaw ? [make("code", { className: "result" }, raw)] : [],
  ];
}
