// @ts-check
/** @import { Message, Quote, Source, Turn } from "./api.js" */
import { make } from "./dom.js";

/**
 * @param {Source | Quote} source
 * @param {...(Node | string)} text
 */
function sourceItem({ title, url }, ...text) {
  const name = /^https?:\/\//i.test(url)
    ? make("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, title || url)
    : make("b", {}, title);
  const origin = make("span", { className: "origin" }, url);
  return make("li", {}, make("p", {}, name, " ", origin), make("p", {}, ...text));
}

/**
 * Where the answer came from, or that no result supports it.
 * @param {Turn} turn
 */
function groundingParts({ grounding }) {
  if (!grounding) return [];
  const { quotes, unsupported } = grounding;
  if (unsupported) return [make("p", { className: "problem" }, unsupported)];
  const items = quotes.map((quote) =>
    sourceItem(
      quote,
      ...quote.parts.map(({ text, marked }) => marked ? make("mark", {}, text) : text),
    )
  );
  return [make("ul", { className: "quotes", ariaLabel: "Where the answer came from" }, ...items)];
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
  const found = sources.filter((source) => source.tool_call_id === tool_call_id)
    .map((source) => sourceItem(source, source.snippet));
  return [
    found.length
      ? make("ul", { className: "result", ariaLabel: "Sources" }, ...found)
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
    ...groundingParts(turn),
    make("p", { className: "problem" }, problem ?? ""),
    ...showsRaw ? [make("code", { className: "result" }, raw)] : [],
  ];
}
