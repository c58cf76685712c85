/** A project whose model, judge and search are loopback stand-ins. */
import { evaluate } from "../../lib/mod.ts";
import { pierTeacher, school, stageOf } from "../generate/services.ts";

export const isJudging = ({ messages }) => /^Grade an answer/.test(messages[0].content);

export function fairJudge({ messages: [{ content }] }) {
  const [gold, answer] = ["Gold answer", "Answer to grade"]
    .map((label) => JSON.parse(content.match(new RegExp(`^${label}: (.*)`, "m"))[1]));
  const wrong = /not find/.test(answer) ? "NOT_ATTEMPTED" : "INCORRECT";
  return JSON.stringify({ judgment: answer.includes(gold) ? "CORRECT" : wrong, reason: "So." });
}

/** It searches for what mentions a pier. The model "shy" never does. */
export function pierModel(body) {
  if (isJudging(body)) return fairJudge(body);
  if (stageOf(body).stage) return pierTeacher(body);
  const { role, content } = body.messages.at(-1);
  if (role === "tool") return JSON.parse(content).results[0]?.snippet ?? "I could not find that.";
  if (!/pier/.test(content) || body.model === "shy") return "Hello.";
  return { calls: [{ name: "web_search", arguments: { query: content } }] };
}

/** By `pierModel`: right, right, not attempted, a missed search, a needless one, and ungraded. */
export const QUESTIONS = [
  ["How long is pier 1?", "8 metres", true],
  ["Greet the guest.", "Hello", false],
  ["How long is hidden pier 2?", "9 metres", true],
  ["How long is the quay?", "40 metres", true],
  ["Spell pier.", "p-i-e-r", false],
  ["Say something."],
].map(([question, answer, requires_search], at) => (
  { id: `q${at}`, question, answer, metadata: { requires_search } }
));

export function exam({ model = pierModel, questions = QUESTIONS, ...rest } = {}) {
  const at = school({ teacher: model, questions, ...rest });
  const defaults = {
    models: ["openai:keen"],
    benchmark: `local:${at.path("questions.jsonl")}`,
    output: at.path("scores"),
    judge: "openai:judge",
  };
  return { ...at, evaluate: (options) => at.step(evaluate)({ ...defaults, ...options }) };
}
