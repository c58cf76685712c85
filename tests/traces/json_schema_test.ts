import assert from "node:assert/strict";
import { callFault } from "../../lib/traces/check.ts";
import { withDefaults } from "../../lib/traces/json_schema.ts";

const faultOf = (parameters, args) =>
  callFault({ function: { name: "f", arguments: args } }, [{
    function: { name: "f", parameters },
  }]);
const withX = (x, more) => ({ type: "object", properties: { x }, ...more });
const [text, number] = [{ type: "string" }, { type: "number" }];

Deno.test("schemas of every draft take a right value and refuse a wrong one", () => {
  const draft7 = { $schema: "http://json-schema.org/draft-07/schema#" };
  const cases = [
    [withX({ $ref: "#/definitions/A" }, { ...draft7, definitions: { A: number } }), 1, "1"],
    [withX({ $ref: "#/$defs/A" }, { $defs: { A: text } }), "1", 1],
    [withX(number, { if: withX({ const: 2 }), then: { required: ["y"] } }), 1, 2],
    [withX({ ...text, not: { enum: ["misc"] } }), "maps", "misc"],
    [withX({ ...text, nullable: true }), null, 1],
    [withX({ ...text, enum: ["a"], nullable: true }), null, "b"],
    [withX({ allOf: [text], nullable: true }), null, 1],
    [withX({ ...text, format: "uri-reference" }), "/a/b", "\\"],
    [withX({ ...text, format: "date" }), "2027-02-28", "2027-02-30"],
    [withX({ ...text, format: "colour", "x-order": 1, required: true, id: "x" }), "red", 1],
    [withX({ type: "array", items: [text, number] }, draft7), ["a", 1], [1, "a"]],
    [withX({ type: "array", prefixItems: [text], items: false }), ["a"], ["a", "b"]],
    [withX({ ...number, minimum: 0, exclusiveMinimum: true }), 1, 0],
    [withX({ ...number, multipleOf: 0.01 }), 19.99, 19.995],
    [withX({ ...text, pattern: "^\\d\\-\\d$" }), "1-2", "12"],
    [withX({ ...text, pattern: "^\\p{L}+$" }), "Åse", "1"],
    [withX(text, { $id: "tool", $async: true }), "1", 1],
    [withX(number, { $id: "tool" }), 1, "1"],
  ];
  for (const [schema, right, wrong] of cases) {
    const shown = JSON.stringify(schema);
    assert.equal(faultOf(schema, { x: right }), undefined, shown);
    assert.match(faultOf(schema, { x: wrong }) ?? "", /^wrong arguments for f/, shown);
    assert.equal(JSON.stringify(schema), shown);
  }
});

Deno.test("a fault names each argument, what was expected and what came", () => {
  const schema = {
    type: "object",
    properties: { city: text, unit: { enum: ["C", "F"] }, days: { type: "array", items: number } },
    required: ["city", "toString"],
    additionalProperties: false,
  };
  assert.equal(
    faultOf(schema, { unit: "K", days: [1, "2"], town: "Oslo" }),
    "wrong arguments for f (city: expected string, received undefined; toString: expected a " +
      'value, received undefined; Unrecognized key: "town"; unit: Invalid option: expected one of ' +
      '"C"|"F"; days[1]: expected number, received string)',
  );
});

Deno.test("a schema that can't be used is named, and not thrown", () => {
  const schemas = [
    withX({ type: "dict" }),
    withX({ $ref: "other.json" }),
    withX({ ...text, pattern: "(" }),
    { $ref: "#" },
  ];
  for (const schema of schemas) {
    assert.match(faultOf(schema, { x: "a" }), /parameters of f are not usable JSON Schema/);
  }
});

Deno.test("defaults are filled into a copy, and a check leaves the call as it was", () => {
  const [schema, args] = [withX({ ...text, default: null }), {}];
  assert.deepEqual(withDefaults(schema, args), { x: null });
  assert.equal(faultOf(schema, args), undefined);
  assert.deepEqual(args, {});
});
