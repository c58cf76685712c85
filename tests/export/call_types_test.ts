import assert from "node:assert/strict";
import { join } from "node:path";
import { callTypes } from "../../lib/export/call_types.ts";
import { run, tempDir } from "../helpers.ts";

const tool = (name, properties, more) => ({
  function: {
    name,
    description: "Ends */ early.",
    parameters: { type: "object", properties, ...more },
  },
});
const item = { $ref: "#/$defs/Item" };
const TOOLS = [
  tool("lights.set", { level: { enum: ["low", "high"] }, "room name": { type: "string" } }, {
    required: ["level"],
  }),
  // As Pydantic writes them, with one name for two types.
  tool("order", { items: { type: "array", items: item } }, {
    title: "Call",
    required: ["items"],
    $defs: {
      Item: {
        title: "Item",
        type: "object",
        properties: { count: { type: "integer" }, inside: item },
      },
    },
  }),
  tool("find", { item }, {
    $id: "urn:find",
    required: ["item"],
    $defs: { Item: { title: "Item", type: ["string", "null"] } },
  }),
  tool("now", {}),
  tool("log", { fields: { type: "object" }, tag: { $ref: "#tag" } }, {
    $defs: { tag: { $anchor: "tag" } },
  }),
];
const USE = `import type { Call } from "./calls.d.ts";
export function use(call: Call): number | string | null | undefined {
  if (call.name === "order") return call.arguments.items[0].inside?.count;
  if (call.name === "find") return call.arguments.item;
  if (call.name === "now") return;
  if (call.name === "log") return void (call.arguments = { fields: { any: 1 }, tag: 2 });
  // @ts-expect-error: not one of the enum's
  if (call.arguments.level === "off") return;
  // @ts-expect-error: it is optional
  return call.arguments["room name"].length;
}`;

Deno.test("a call's type narrows by its tool's name, through references and enums", async () => {
  const cwd = tempDir();
  Deno.writeTextFileSync(join(cwd, "calls.d.ts"), await callTypes(TOOLS));
  Deno.writeTextFileSync(join(cwd, "use.ts"), USE);
  const { code, stderr } = await run(Deno.execPath(), ["check", "use.ts"], { cwd });
  assert.equal(code, 0, stderr);
});
