/** A connection to an MCP server. Only tool_host.ts loads this file, and so the SDK. */
import { Client, ProtocolError, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import pTimeout, { TimeoutError } from "p-timeout";
import denoConfig from "../../deno.json" with { type: "json" };
import { messageOf } from "../base/errors.ts";
import { contentText } from "./content.ts";
import { resultText, type Tool, TOOL_SECONDS } from "./tool.ts";
import { listedTools } from "./tool_list.ts";
import { commandWords, isUrl } from "./tool_source.ts";

const MAX_PAGES = 1000;
const LOG_KEPT = 100_000;
const LOG_SHOWN = 1000;
/** Anything shorter is no secret, and hiding it would garble ordinary text. */
const SHORTEST_KEY = 6;

export interface McpSettings {
  /** A URL or a command line. */
  source: string;
  /** Where the command runs. */
  folder: string;
  /** The command's variables, or the one that holds the URL's bearer token. */
  keys: Record<string, string>;
  /** The names of the tools that are wanted, or null for all. */
  only: string[] | null;
  /** How long the server has to start and list its tools. */
  seconds: number;
}

export class McpConnection {
  #client?: Promise<Client>;
  /** The end of what the server wrote to standard error. */
  #log = "";

  constructor(readonly settings: McpSettings) {}

  /** A server may repeat a key, and what it says ends up in traces and reports. */
  #withoutKeys(text: string): string {
    for (const [name, key] of Object.entries(this.settings.keys)) {
      const forms = [JSON.stringify(key).slice(1, -1), key].filter((f) => f.length >= SHORTEST_KEY);
      for (const form of forms) text = text.replaceAll(form, `[${name}]`);
    }
    return text;
  }

  #transport(): StreamableHTTPClientTransport | StdioClientTransport {
    const { source, folder, keys } = this.settings;
    if (isUrl(source)) {
      const headers = Object.values(keys).map((token) => ["Authorization", `Bearer ${token}`]);
      const requestInit = { headers: Object.fromEntries(headers) };
      return new StreamableHTTPClientTransport(new URL(source), { requestInit });
    }
    const [command, ...args] = commandWords(source);
    // The SDK adds only a few harmless variables, such as PATH and HOME.
    const stdio = new StdioClientTransport({
      command,
      args,
      cwd: folder,
      env: keys,
      stderr: "pipe",
    });
    this.#log = "";
    stdio.stderr!.on("data", (chunk) => this.#log = (this.#log + chunk).slice(-LOG_KEPT));
    return stdio;
  }

  async #connect(): Promise<Client> {
    const { source, seconds } = this.settings;
    // Asking a command which protocol it speaks would start it twice.
    const versionNegotiation = { mode: isUrl(source) ? "auto" : "legacy" } as const;
    const client = new Client(
      { name: "tooltutor", version: denoConfig.version },
      { listMaxPages: MAX_PAGES, versionNegotiation },
    );
    await client.connect(this.#transport(), { timeout: 2000 * seconds });
    return client;
  }

  /** Connects if need be. A connection that fails is dropped, so the next use makes another. */
  async #use<T>(work: (client: Client) => Promise<T>): Promise<T> {
    const old = this.#client;
    const connecting = this.#client ??= this.#connect();
    const drop = () => {
      if (this.#client === connecting) this.#client = undefined;
    };
    const client = await connecting.catch((error) => (drop(), Promise.reject(error)));
    // A server that ended while idle, or that forgot our session, never saw this request.
    const again = () => (drop(), this.#use(work));
    if (old && !client.transport) return await again();
    try {
      return await work(client);
    } catch (error) {
      if (old && Object(error).status === 404) return await again();
      if ([400, 404].includes(Object(error).status)) drop();
      throw error;
    }
  }

  #failure(error: unknown): Error {
    const { source, seconds } = this.settings;
    const { status, code, cause } = Object(error);
    const log = this.#withoutKeys(this.#log).trim().slice(-LOG_SHOWN);
    let cure = isUrl(source)
      ? "Check that it runs, and that tool.mcp is its streamable HTTP address, which often ends in /mcp."
      : "Run the command in tool.mcp yourself to see why. It must speak MCP over stdio, and gets " +
        "only the variables named in tool.mcp_keys.";
    let what = `failed (${this.#withoutKeys(messageOf(error)).slice(0, LOG_SHOWN)})`;
    if (error instanceof TimeoutError) {
      what = `listed no tools within ${seconds} s`;
      cure += " If it is only slow, raise tool.timeout_seconds.";
    } else if (code === "ENOENT" || code === "EACCES") {
      what = "can't be started";
      cure = "Install that program, or correct tool.mcp.";
    } else if (code === "CONNECTION_CLOSED") what = "ended";
    else if ([401, 403].includes(status)) {
      what = `refused access (${status})`;
      cure = "Put a valid token in a variable, and name that in tool.mcp_keys.";
    } else if (status) what = `answered with status ${status}`;
    else if (error instanceof TypeError || cause instanceof TypeError) what = "can't be reached";
    // A URL's path and query, and a command's arguments, may hold a secret.
    const name = isUrl(source) ? new URL(source).origin : commandWords(source)[0];
    return new Error(`The MCP server (${name}) ${what}. ${cure}${log && ` It last said:\n${log}`}`);
  }

  async #call(name: string, args: Record<string, unknown>, seconds: number): Promise<string> {
    // The caller has given up just before this, and the SDK then tells the server to stop.
    const timeout = 1000 * seconds + 500;
    const { content, structuredContent, isError } = await this.#use((client) =>
      client.callTool({ name, arguments: args }, { timeout })
    ).catch((error) => {
      if (!(error instanceof ProtocolError)) throw this.#failure(error);
      throw new Error(this.#withoutKeys(error.message));
    });
    const hasText = content.some((part) => part.type === "text");
    const data = hasText || structuredContent === undefined ? "" : resultText(structuredContent);
    const text = this.#withoutKeys([data, contentText(content)].filter(Boolean).join("\n"));
    if (isError) throw new Error(text.replace(/^Error: /, "") || "the tool failed");
    return text || "[The tool gave no content]";
  }

  async tools(): Promise<Tool[]> {
    const { only, seconds } = this.settings;
    const listing = this.#use((client) => client.listTools(undefined, { timeout: 2000 * seconds }));
    const { tools } = await pTimeout(listing, { milliseconds: 1000 * seconds })
      .catch((error) => Promise.reject(this.#failure(error)));
    if (!tools.length) throw new Error("The MCP server has no tools. Name another in tool.mcp.");
    // The user can't mend another's server, so a faulty tool that is not wanted does no harm.
    const isUsable = (tool: unknown) =>
      Promise.try(listedTools, [tool], "").then(Boolean, () => false);
    const kept = [];
    for (const tool of tools) {
      if (!only || only.includes(tool.name) || await isUsable(tool)) kept.push(tool);
    }
    const described = JSON.parse(this.#withoutKeys(JSON.stringify(kept)));
    return listedTools(described, "The MCP server's list, from which tool.only can choose,")
      .map(({ spec }, at) => ({
        spec,
        mayAct: !described[at].annotations?.readOnlyHint,
        run: (args) => this.#call(spec.function.name, args, TOOL_SECONDS),
        runWithin: (args, seconds) => this.#call(spec.function.name, args, seconds),
      }));
  }

  /** Returns once the server gives any answer, even a refusal. */
  async ping(): Promise<void> {
    await this.#client?.then((client) => client.ping()).catch(() => {});
  }

  async close(): Promise<void> {
    const client = await this.#client;
    const transport = client?.transport;
    if (transport instanceof StreamableHTTPClientTransport) await transport.terminateSession();
    await client?.close();
  }
}
