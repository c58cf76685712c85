/** The program that runs a user's module, or talks to an MCP server, in a process of its own. */
import { on } from "node:events";
import process from "node:process";
import { messageOf } from "../base/errors.ts";
import type { ToolCall } from "../traces/trace.ts";
import { readOwnTools } from "./own_tools.ts";
import { nameOf, type Tool } from "./tool.ts";

export type ToolFacts = Pick<Tool, "spec" | "hasNoFunction" | "mayAct">;

/** With no call, it asks for the tools' facts. */
export interface HostRequest {
  id: number;
  call?: ToolCall["function"];
  seconds?: number;
  /** Holds back this request and all later ones until an MCP server shows that it is not stuck. */
  ping?: true;
}

/** A request gets two replies: one with `begun`, and then one with its value or its error. */
export interface HostReply {
  id: number;
  begun?: true;
  value?: string | ToolFacts[];
  error?: string;
}

const send = (reply: HostReply) => new Promise((sent) => process.send!(reply, sent));

/** How long an MCP server has to end by itself. */
const GRACE_MS = 1000;

const requests = on(process, "message") as AsyncIterable<[HostRequest]>;
const mcp = Deno.args.length ? undefined : await import("./mcp_client.ts");
const server = mcp && new mcp.McpConnection(JSON.parse(Deno.env.get("TOOLTUTOR_MCP")!));
// With a server this process leads a group, which also holds all that the server started.
const killed = server ? -Deno.pid : Deno.pid;

// Ctrl-C reaches this process too, but Stop must not cost the module its state.
Deno.addSignalListener("SIGINT", () => {});
process.on("disconnect", async () => {
  if (!server) Deno.exit();
  await server.close().finally(() => Deno.kill(killed, "SIGKILL"));
});
// A tool that loops would never hear of the parent's death, so another thread watches for it.
const kill = `setTimeout(() => Deno.kill(${killed}, 9), ${server ? GRACE_MS : 0})`;
const watchdog = `setInterval(() => Deno.ppid === ${
  Deno.env.get("TOOLTUTOR_PARENT")
} || ${kill}, 500)`;
new Worker(`data:text/javascript,${watchdog}`, { type: "module" });

const loading = server ? server.tools() : readOwnTools(Deno.args[0]);
await loading.catch(() => {}); // each request is answered with this error

async function answer({ call, seconds }: HostRequest): Promise<HostReply["value"]> {
  const tools = await loading;
  if (!call) {
    return tools.map(({ spec, hasNoFunction, mayAct }) => ({ spec, hasNoFunction, mayAct }));
  }
  const tool = tools.find((tool) => nameOf(tool) === call.name);
  if (!tool) throw new Error(`${Deno.args[0] ?? "the MCP server"} no longer has ${call.name}`);
  return await (tool.runWithin?.(call.arguments, seconds!) ?? tool.run(call.arguments));
}

for await (const [request] of requests) {
  const { id } = request;
  if (request.ping) await server?.ping();
  await send({ id, begun: true });
  answer(request).then(
    (value) => send({ id, value }),
    (why) => send({ id, error: messageOf(why) }),
  );
}
