import assert from "node:assert/strict";
import process from "node:process";
import { compileTemplate } from "../../lib/tokenize/jinja.ts";

Deno.test("a template that counts the messages at each turn, as Qwen3's does, is not quadratic", () => {
  const render = compileTemplate("{% for m in messages %}{{ messages|length }} {% endfor %}");
  const messages = Array.from({ length: 10_000 }, () => ({ role: "user", content: "a" }));
  const start = process.cpuUsage();
  assert.equal(render({ messages }), "10000 ".repeat(10_000));
  // Processor time, which other programs don't add to. Copying the list each time takes a minute.
  assert.ok(process.cpuUsage(start).user < 5e6);
});
