/** The part of a JSON Schema that decoding holds a value to: types, enums and the names of keys. */
import { isRecord } from "../../base/json.ts";

/** One form that a value may take. What it holds is a function, since schemas can be recursive. */
export interface Shape {
  /** Any type, if unset. */
  types?: unknown[];
  /** An enum's values. */
  choices?: unknown[];
  /** An object's keys. Any, if unset. */
  keys?: string[];
  required: unknown[];
  member(key: string): Shape[];
  items(): Shape[];
}

type Schema = Record<string, unknown>;

/** A value is left free if its schema takes more steps to flatten, as a loop of `$ref` does. */
const MAX_STEPS = 500;
/** With any of these, an object may have keys that its `properties` don't list. */
const MORE_KEYS =
  "additionalProperties unevaluatedProperties patternProperties dependentSchemas dependencies if"
    .split(" ");

export const ANYTHING: Shape[] = [{ required: [], member: () => ANYTHING, items: () => ANYTHING }];

const listOf = (value: unknown): unknown[] => Array.isArray(value) ? value : [];
const recordOf = (value: unknown): Schema => isRecord(value) ? value : {};

/** Allows all that both allow, and perhaps more. */
function merged(a: Schema, b: Schema): Schema {
  const properties = (a.properties || b.properties) &&
    { ...recordOf(a.properties), ...recordOf(b.properties) };
  return { ...a, ...b, properties, required: [...listOf(a.required), ...listOf(b.required)] };
}

/** A schema's alternatives, with no `$ref`, `allOf`, `anyOf` or `oneOf` left at their top. */
function flattened(schema: unknown, root: unknown): Schema[] {
  const target = (ref: string) =>
    ref.split("/").slice(1).reduce((part, key) => recordOf(part)[key], root);
  const [flat, pending] = [[] as Schema[], [[{}, [schema]] as [Schema, unknown[]]]];
  for (let step = 0; pending.length; step++) {
    if (step > MAX_STEPS || pending.length > MAX_STEPS) return [{}];
    const [done, [next, ...later]] = pending.pop()!;
    const { $ref, allOf, anyOf, oneOf, ...own } = recordOf(next);
    if (own.nullable === true) flat.push({ type: "null" });
    later.push(...listOf(allOf), ...anyOf && oneOf ? [{ oneOf }] : []);
    if (typeof $ref === "string" && /^#(\/|$)/.test($ref)) later.push(target($ref));
    const [both, options] = [merged(done, own), listOf(anyOf ?? oneOf)];
    for (const option of options) pending.push([both, [option, ...later]]);
    if (!options.length && later.length) pending.push([both, later]);
    else if (!options.length) flat.push(both);
  }
  return flat;
}

/**
 * Other keywords, such as `pattern`, are left to the validator. An object that lists its properties
 * gets no others unless it asks for them. With `mayOmit`, any member can be left out or be null, so
 * that a model is never made to invent a value.
 */
export function shapesOf(root: unknown, { mayOmit = false } = {}): Shape[] {
  const known = new Map<unknown, Shape[]>();
  const shapes = (schema: unknown): Shape[] => {
    if (!known.has(schema)) {
      const orNull = mayOmit && schema !== root ? [{ type: "null" }] : [];
      const flat = [...flattened(schema, root), ...orNull];
      known.set(schema, flat.map((one) => shapeOf(one, schema === root)));
    }
    return known.get(schema)!;
  };
  const shapeOf = (schema: Schema, isRoot: boolean): Shape => {
    const [properties, required] = [recordOf(schema.properties), listOf(schema.required)];
    const keys = [...Object.keys(properties), ...required.map(String)];
    // At the root, an empty list is a tool with no arguments. Further in, it means any object.
    const isListed = schema.additionalProperties === false ||
      (isRoot ? schema.properties : Object.keys(properties).length);
    const others = schema.patternProperties ? undefined : schema.additionalProperties;
    return {
      types: schema.type ? [schema.type].flat() : undefined,
      choices: "const" in schema ? [schema.const] : schema.enum ? listOf(schema.enum) : undefined,
      keys: isListed && !MORE_KEYS.some((word) => schema[word]) ? keys : undefined,
      required: mayOmit ? [] : required,
      member: (key) => shapes(Object.hasOwn(properties, key) ? properties[key] : others),
      items: () => shapes(schema.prefixItems ? undefined : schema.items),
    };
  };
  return shapes(root);
}
