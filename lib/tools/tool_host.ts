/** The program that runs a user's module, in a process of its own. */
import { on } from "node:events";
import process from "node:process";
import { messageOf } from "../base/errors.ts";
import type { ToolCall, ToolSpec } from "../traces/trace.ts";
import { readOwnTools } from "./own_tools.ts";

/** With no call, it asks for the tools' specs. */
export interface HostRequest {
  id: number;
  call?: ToolCall["function"];
}

/** A request gets two replies: one with `begun`, and then one with its value or its error. */
export interface HostReply {
  id: number;
  begun?: true;
  value?: string | ToolSpec[];
  error?: string;
}

const send = (reply: HostReply) => new Promise((sent) => process.send!(reply, sent));

// Ctrl-C reaches this process too, but Stop must not cost the module its state.
Deno.addSignalListener("SIGINT", () => {});
process.on("disconnect", () => Deno.exit());
// A tool that loops would never hear of the parent's death, so another thread watches for it.
const watchdog = `setInterval(() => Deno.ppid === ${Deno.ppid} || Deno.kill(Deno.pid, 9), 500)`;
new Worker(`data:text/javascript,${watchdog}`, { type: "module" });

const requests = on(process, "message") as AsyncIterable<[HostRequest]>;
const loading = readOwnTools(Deno.args[0]);
await loading.catch(() => {}); // each request is answered with this error

async function answer(call: HostRequest["call"]): Promise<HostReply["value"]> {
  const tools = await loading;
  if (!call) return tools.map((tool) => tool.spec);
  const tool = tools.find(({ spec }) => spec.function.name === call.name);
  if (!tool) throw new Error(`${Deno.args[0]} no longer exports ${call.name}`);
  return await tool.run(call.arguments);
}

for await (const [{ id, call }] of requests) {
  await send({ id, begun: true });
  answer(call).then((value) => send({ id, value }), (why) => send({ id, error: messageOf(why) }));
}
