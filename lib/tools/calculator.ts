import jsep from "jsep";
import { z } from "zod";
import { defineTool, type Tool } from "./tool.ts";

const MAX_LENGTH = 500;
const HINT = "Use numbers, + - * / ^, %, mod, brackets and sqrt().";

function divisor(value: number): number {
  if (value === 0) throw new RangeError("Division by zero.");
  return value;
}

/** Twelve digits hide binary rounding: 0.1 + 0.2 reads 0.3. */
const tidy = (value: number) => Number.isSafeInteger(value) ? value : Number(value.toPrecision(12));

/** Rounds at the larger term's last true digit, or 1234.56 - 1234.5 would be 0.0599999999999. */
function add(a: number, b: number): number {
  const places = 14 - Math.floor(Math.log10(Math.max(Math.abs(a), Math.abs(b))));
  return places > 0 && places <= 100 ? Number((a + b).toFixed(places)) : a + b;
}

const OPERATORS: Record<string, (a: number, b: number) => number> = {
  "+": add,
  "-": (a, b) => add(a, -b),
  "*": (a, b) => a * b,
  "/": (a, b) => a / divisor(b),
  mod: (a, b) => {
    if (Number.isSafeInteger(a) && Number.isSafeInteger(b)) return (a % divisor(b) + b) % b;
    throw new RangeError("Use mod with whole numbers.");
  },
  "**": (a, b) => a ** b,
};

jsep.addBinaryOp("mod", jsep.binary_ops["*"]);

function round(x: number, places = 0): number {
  if (!Number.isInteger(places) || Math.abs(places) > 12) {
    throw new RangeError("Round to a whole number of places, at most 12.");
  }
  return Math.round(tidy(x * 10 ** places)) / 10 ** places;
}

const FUNCTIONS = new Map<string, (x: number) => number>([
  ["sqrt", Math.sqrt],
  ["abs", Math.abs],
  ["round", round],
  ["floor", (x) => Math.floor(tidy(x))],
  ["ceil", (x) => Math.ceil(tidy(x))],
  ["percent", (x) => x / 100],
  ["brackets", (x) => x],
]);

type Node = ReturnType<typeof jsep>;

const isSum = ({ type, operator }: Node) =>
  type === "BinaryExpression" && (operator === "+" || operator === "-");
const calls = (node: Node, name: string) => (node.callee as Node)?.name === name;

/** Whether it is a part of a whole, such as 1 - 20%, or an amount. Undefined if it may be either. */
function kindOf(node: Node): "share" | "amount" | undefined {
  if (calls(node, "percent") || node.value === 1) return "share";
  if (node.type === "Literal") return "amount";
  if (calls(node, "brackets")) return kindOf((node.arguments as Node[])[0]);
  if (node.argument) return kindOf(node.argument as Node);
  if (isSum(node)) return kindOf(node.left as Node);
  const factors = node.operator === "*" ? [node.left, node.right] as Node[] : [];
  return factors.length && factors.every((one) => kindOf(one) === "amount") ? "amount" : undefined;
}

function valueOf(node: Node): number {
  const part = (key: string) => node[key] as Node;
  if (node.type === "Literal" && typeof node.value === "number") return node.value;
  if (node.name === "pi" || node.name === "π") return Math.PI;
  if (node.operator === "**" && part("left").operator === "-" && part("left").prefix) {
    // The parser binds a sign first, but in arithmetic -2^2 is -4.
    return -valueOf({ ...node, left: part("left").argument });
  }
  if (isSum(node) && calls(part("right"), "percent") && kindOf(part("left")) !== "share") {
    if (!kindOf(part("left"))) throw new RangeError("A percentage of what? Multiply by it.");
    // As on a pocket calculator, 80 + 15% is 92.
    return valueOf(part("left")) * OPERATORS[String(node.operator)](1, valueOf(part("right")));
  }
  if (node.type === "BinaryExpression" && String(node.operator) in OPERATORS) {
    return OPERATORS[String(node.operator)](valueOf(part("left")), valueOf(part("right")));
  }
  if (node.type === "UnaryExpression" && (node.operator === "-" || node.operator === "+")) {
    return (node.operator === "-" ? -1 : 1) * valueOf(part("argument"));
  }
  if (node.type === "CallExpression") {
    const apply = FUNCTIONS.get(String(part("callee").name));
    const inputs = node.arguments as Node[];
    if (apply && inputs.length === 1) return apply(valueOf(inputs[0]));
    if (apply === round && inputs.length === 2) {
      return round(valueOf(inputs[0]), valueOf(inputs[1]));
    }
  }
  throw new SyntaxError("This is not arithmetic.");
}

/** Rewrites what people type as what the parser reads. */
function toJavaScriptNotation(expression: string): string {
  return expression
    .replace(/(?<![\d.,])\d{1,3}(,\d{3})+(?!,?\d)/g, (number) => number.replaceAll(",", ""))
    .replaceAll("×", "*").replaceAll("÷", "/").replaceAll("−", "-").replaceAll("^", "**")
    .replace(/[$£€]/g, "").replace(/(?<=[\d)%]) (x|of) (?=[\d(])/g, "*")
    .replace(/(?<=[\d)%])(?<!(?<![\d.])0)x(?=\d)/g, "*") // but 0x10 may be hexadecimal
    .replace(/([\d.]+)\s*%/g, "percent($1)")
    .replace(/(?<!\w\s*)\(|(?<=\bmod\s*)\(/g, "brackets("); // or the parser drops them, and (-2)^2 reads as -2^2
}

export function calculate(expression: string): number {
  if (expression.length > MAX_LENGTH) throw new RangeError(`Use at most ${MAX_LENGTH} characters.`);
  let value: number;
  try {
    const notation = toJavaScriptNotation(expression);
    if (/round\(-?\d+,\d+\)/.test(notation)) throw new SyntaxError("This may be a decimal comma.");
    value = valueOf(jsep(notation));
  } catch (error) {
    if (error instanceof RangeError) throw error;
    throw new SyntaxError(`"${expression}" can't be worked out. ${HINT}`);
  }
  if (!Number.isFinite(value)) throw new RangeError("The result is too large or not a number.");
  return tidy(value);
}

export const calculator: Tool = defineTool({
  name: "calculator",
  description: "Work out arithmetic.",
  parameters: z.object({ expression: z.string() }),
  run: ({ expression }) => calculate(expression),
});
