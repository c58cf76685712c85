/** An MCP server from the official SDK: `server.ts stdio` or `server.ts http [PORT]`. */
import { Server, WebStandardStreamableHTTPServerTransport } from "@modelcontextprotocol/server";
import { StdioServerTransport } from "@modelcontextprotocol/server/stdio";

const text = (text) => ({ content: [{ type: "text", text }] });
const token = Deno.env.get("SHOP_TOKEN");
const sent = [];
const CALLS = {
  stock: ({ item }) => text(`7 of ${item}`),
  send: ({ item }) => text(`Sent ${sent.push(item)}`),
  pid: () => text(String(Deno.pid)),
  env: () => text(JSON.stringify(Deno.env.toObject())),
  refuse: () => ({ ...text("Out of stock."), isError: true }),
  crash: () => Promise.reject(new Error("No database.")),
  count: () => ({ content: [], structuredContent: { count: 7 } }),
  photo: () => ({
    content: [
      { type: "text", text: "A bolt." },
      { type: "image", data: "AAAA", mimeType: "image/png" },
      { type: "resource", resource: { uri: "shop://bolt", text: "M6" } },
      { type: "resource_link", uri: "shop://nut", name: "nut" },
    ],
  }),
  die: () => (console.error(`Lost the database, with ${token}`), Deno.exit(1)),
  wait: () => new Promise(() => {}),
  block: () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0),
};
const inputSchema = { type: "object", properties: { item: { type: "string" } } };
const tools = [...Object.keys(CALLS), ...Deno.args.includes("odd") ? ["odd name"] : []]
  .map((name) => ({
    name,
    inputSchema,
    annotations: name === "send" ? {} : { readOnlyHint: true },
  }));

async function serve(transport) {
  const server = new Server({ name: "shop", version: "1" }, { capabilities: { tools: {} } });
  server.setRequestHandler("tools/list", ({ params }) => {
    const at = Number(params?.cursor ?? 0);
    const nextCursor = at + 4 < tools.length ? String(at + 4) : undefined;
    return { tools: tools.slice(at, at + 4), nextCursor };
  });
  server.setRequestHandler("tools/call", ({ params }) => CALLS[params.name](params.arguments));
  await server.connect(transport);
  return transport;
}

const sessions = new Map();
async function answer(request) {
  if (request.headers.get("authorization") !== `Bearer ${token}`) {
    return new Response("Who is it?", { status: 401 });
  }
  const id = request.headers.get("mcp-session-id");
  const transport = id ? sessions.get(id) : await serve(
    new WebStandardStreamableHTTPServerTransport({
      sessionIdGenerator: () => crypto.randomUUID(),
      onsessioninitialized: (id) => void sessions.set(id, transport),
    }),
  );
  return transport?.handleRequest(request) ?? new Response("No such session", { status: 404 });
}

if (Deno.args[0] === "http") {
  const onListen = ({ port }) => console.log(String(port));
  Deno.serve({ hostname: "127.0.0.1", port: Number(Deno.args[1] ?? 0), onListen }, answer);
} else {
  // Like a server with a database open, it does not end when its input does.
  setInterval(() => {}, 60_000);
  await serve(new StdioServerTransport());
}
