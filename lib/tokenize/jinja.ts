/**
 * Jinja as Python runs it. The library prints, trims and compares in JavaScript's way and takes no
 * custom filters, so those operations are replaced in its syntax tree by calls of our functions.
 */
import { Template } from "@huggingface/jinja";
import { dequal } from "dequal";
import { isRecord } from "../base/json.ts";
import { type DumpOptions, dumps, str, strip } from "./python_text.ts";

/** The library exports the types of neither its nodes nor its values. */
// deno-lint-ignore no-explicit-any
type Node = Record<string, any>;
type Value = { type: string; value: unknown };

function plain({ type, value }: Value): unknown {
  if (type === "NullValue") return null;
  if (Array.isArray(value)) return value.map(plain);
  if (!(value instanceof Map)) return value;
  return Object.fromEntries(Array.from(value, ([key, part]) => [key, plain(part)]));
}

/** Takes the library's own value: templates ask for `messages|length` at each turn of a loop. */
function length([operand]: Value[]): number {
  const { type, value } = operand;
  if (typeof value === "string") return [...value].length;
  if (Array.isArray(value)) return value.length;
  if (value instanceof Map) return value.size;
  if (value === undefined && type !== "NullValue") return 0;
  throw new TypeError(`${str(plain(operand))} has no length`);
}

const stripper = (side?: "left" | "right") => ([text, characters]: unknown[]) =>
  strip(str(text), characters as string | undefined, side);

const OPERATIONS: Record<string, (operands: unknown[], options: DumpOptions) => unknown> = {
  tojson: ([value], options) => dumps(value, options),
  string: ([value]) => str(value),
  trim: stripper(),
  strip: stripper(),
  lstrip: stripper("left"),
  rstrip: stripper("right"),
  iterable: ([value]) => value !== null && !["number", "boolean"].includes(typeof value),
  // In Python, indexing by a list or a missing value finds nothing. The library would throw.
  key: ([key]) => typeof key === "string" || typeof key === "number" ? key : "\0",
  "~": ([left, right]) => str(left) + str(right),
  "==": ([left, right]) => dequal(left, right),
  "!=": ([left, right]) => !dequal(left, right),
};
const FILTERS = ["tojson", "string", "length", "trim"];
const METHODS = ["strip", "lstrip", "rstrip"];

/** The names have a space in them, so that no variable of a template can shadow them. */
const GLOBALS = Object.fromEntries(
  Object.entries(OPERATIONS).map(([name, operation]) => [
    `python ${name}`,
    (operands: Value[], options?: Map<string, Value>) =>
      operation(operands.map(plain), plain({ type: "", value: options ?? {} }) as DumpOptions),
  ]),
);

// The library looks for a macro's `caller` and `kwargs` only inside nodes of its own class.
const NODE_CLASS = Object.getPrototypeOf(new Template("").parsed);
const make = (type: string, fields: Node): Node =>
  Object.assign(Object.create(NODE_CLASS), { type }, fields);

/**
 * A call of one of OPERATIONS. Operands go in a list, since the library passes a bare None as
 * undefined.
 */
function call(name: string, args: Node[]): Node {
  const named = args.filter(({ type }) => type === "KeywordArgumentExpression");
  const operands = make("ArrayLiteral", { value: args.filter((arg) => !named.includes(arg)) });
  const callee = make("Identifier", { value: `python ${name}` });
  return make("CallExpression", { callee, args: [operands, ...named] });
}

/** In Python a missing value is an empty one to loop over. */
function orEmpty(operand: Node): Node {
  const callee = make("Identifier", { value: "default" });
  const args = [make("ObjectLiteral", { value: new Map() })];
  return make("FilterExpression", { operand, filter: make("CallExpression", { callee, args }) });
}

const isLiteral = ({ type }: Node): boolean => /^(String|Integer)Literal$/.test(type);

function printed(node: Node): Node {
  const prints = /Expression|Literal|Identifier|Ternary/.test(node.type) && !isLiteral(node);
  return prints ? call("string", [node]) : node;
}

function replaced(node: Node): Node {
  switch (node.type) {
    case "FilterExpression": {
      const name = (node.filter.callee ?? node.filter).value;
      if (name === "items") node.operand = orEmpty(node.operand);
      return FILTERS.includes(name) ? call(name, [node.operand, ...node.filter.args ?? []]) : node;
    }
    case "CallExpression": {
      const { object, property, computed } = node.callee;
      const isOurs = !computed && METHODS.includes(property?.value);
      return isOurs ? call(property.value, [object, ...node.args]) : node;
    }
    case "TestExpression": {
      if (node.test.value !== "iterable") return node;
      const test = make("Identifier", { value: "true" });
      return Object.assign(node, { operand: call("iterable", [node.operand]), test });
    }
    case "BinaryExpression": {
      const { operator: { value: name }, left, right } = node;
      // Most comparisons are with a role's name, which the library gets right, and faster.
      const differs = name === "~" || (["==", "!="].includes(name) && !isLiteral(right));
      return differs ? call(name, [left, right]) : node;
    }
    case "MemberExpression":
      if (node.computed && node.property.type !== "SliceExpression" && !isLiteral(node.property)) {
        node.property = call("key", [node.property]);
      }
      return node;
    case "For":
      if (node.iterable.type === "SelectExpression") {
        node.iterable.lhs = orEmpty(node.iterable.lhs);
      } else node.iterable = orEmpty(node.iterable);
      return node;
    default:
      return node;
  }
}

function rewritten(part: unknown): unknown {
  if (Array.isArray(part)) return part.map(rewritten);
  if (part instanceof Map) return new Map(rewritten([...part]) as [Node, Node][]);
  if (!isRecord(part)) return part;
  const node: Node = part;
  for (const [field, child] of Object.entries(node)) {
    node[field] = rewritten(child);
    if (["body", "alternate", "defaultBlock"].includes(field)) {
      node[field] = node[field].map(printed);
    }
  }
  return replaced(node);
}

export type CompiledTemplate = (variables: Record<string, unknown>) => string;

export function compileTemplate(source: string): CompiledTemplate {
  const template = new Template(source);
  rewritten(template.parsed);
  return (variables) => template.render({ ...GLOBALS, "python length": length, ...variables });
}
