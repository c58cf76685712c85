import { getRequestListener } from "@hono/node-server";
import type { Hono } from "hono";
import { once } from "node:events";
import { createServer, type Server as HttpServer } from "node:http";
import type { AddressInfo } from "node:net";
import { z } from "zod";
import { faultReport, messageOf, TooltutorError } from "../base/errors.ts";
import { issuesOf } from "../base/json.ts";
import { readVariables } from "../config/keys.ts";
import type { Project } from "../config/project.ts";
import { html } from "../display/html.ts";
import { View, Viewable } from "../display/view.ts";
import type { Model } from "../models/model.ts";
import { ANNOTATOR } from "../toolformer/annotate.ts";
import { openTools } from "../tools/project.ts";
import type { Tool } from "../tools/tool.ts";
import { checkExposure, TOKEN_VARIABLE } from "./guard.ts";
import { Catalogue, ServedModel } from "./models.ts";
import { routes } from "./routes.ts";

export const DEFAULTS = { port: 8642, host: "127.0.0.1", concurrency: 16, queue: 64 };

export interface ServeOptions {
  /** 8642 by default. 0 picks a free one. */
  port?: number;
  /** 127.0.0.1 by default. Off loopback a token is required. */
  host?: string;
  /** What clients must send as their API key. TOOLTUTOR_SERVE_TOKEN by default. */
  token?: string;
  /** Further names to answer to, such as a proxy's. A token is then required. */
  allowHosts?: string[];
  /** "tuned", "base", specs or open models. The first two by default. */
  models?: (string | Model)[];
  /** The model that writes the extension's calls. That of `tt annotate` by default. */
  annotator?: string | Model;
  /** The tools that run on the server. The project's by default. */
  tools?: Tool[];
  /** How many requests run at once: 16 by default. */
  concurrency?: number;
  /** How many more may wait: 64 by default. */
  queue?: number;
}

const settingsSchema = z.object({
  port: z.int().min(0).max(65_535).default(DEFAULTS.port),
  host: z.string().min(1).default(DEFAULTS.host),
  allowHosts: z.array(z.string()).default([]),
  concurrency: z.int().min(1).default(DEFAULTS.concurrency),
  queue: z.int().min(0).default(DEFAULTS.queue),
});

/** A running server. In a notebook it shows its chat page. */
export class Server extends Viewable implements AsyncDisposable {
  readonly #shutDown: () => Promise<void>;
  #closed?: Promise<void>;

  constructor(
    /** The chat page. The API is under /v1. */
    readonly url: string,
    /** The names that a request's `model` may have. */
    readonly models: string[],
    shutDown: () => Promise<void>,
  ) {
    super();
    this.#shutDown = shutDown;
  }

  view(): View {
    const { url } = this;
    if (this.#closed) return new View(`The server at ${url} is closed.`);
    const text = `Serving ${this.models.join(" and ")}. Chat page: ${url} · OpenAI API: ${url}/v1`;
    const style = "width:100%;height:560px;border:1px solid #8884;border-radius:8px";
    const frame = html`<iframe src="${url}/" title="Chat" style="${style}"></iframe>`;
    return new View(text, html`${frame}<div>${text}</div>`);
  }

  /** Stops every request, and frees the models that the server opened. */
  close(): Promise<void> {
    return this.#closed ??= this.#shutDown();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/** Uses node:http, since Deno.serve warns when a handler watches the request's signal. */
async function listen(app: Hono, host: string, port: number): Promise<HttpServer> {
  // The adapter's request only imitates a Request, and Hono needs a real one for a chunked body.
  const handle = ({ url, method, headers, body, signal }: Request) =>
    app.fetch(new Request(url, { method, headers, body, signal }));
  const http = createServer(getRequestListener(handle, { overrideGlobalObjects: false }));
  try {
    await once(http.listen(port, host), "listening");
    return http;
  } catch (error) {
    throw new TooltutorError(
      Object(error).code === "EADDRINUSE"
        ? `Port ${port} is taken. Close the server that has it, or choose another; 0 picks a free one.`
        : `Could not listen on ${host}, port ${port} (${messageOf(error)}). Choose an address of ` +
          "this machine, and a port above 1023.",
    );
  }
}

function urlOf({ address, port }: AddressInfo): string {
  // A browser can't open the wildcard address, so loopback is shown instead.
  const reachable = { "0.0.0.0": "127.0.0.1", "::": "::1" }[address] ?? address;
  return `http://${reachable.includes(":") ? `[${reachable}]` : reachable}:${port}`;
}

/** Serves the project's models behind OpenAI's API, with a chat page. Each loads at its first use. */
export async function serve(project: Project, options: ServeOptions = {}): Promise<Server> {
  const { data: settings, error } = settingsSchema.safeParse(options);
  if (error) throw faultReport("The call of serve", issuesOf(error));
  const token = options.token ?? readVariables().get(TOKEN_VARIABLE);
  checkExposure(settings, token);
  const catalogue = await Catalogue.of(project, options.models);
  const tools = options.tools ?? await openTools(project);
  const { annotator: named = ANNOTATOR } = options;
  const annotator = catalogue.models.find(({ name }) => name === named) ??
    new ServedModel(project, named);

  const stop = new AbortController();
  const closing = stop.signal;
  const app = routes({ ...settings, project, catalogue, annotator, tools, token, closing });
  const http = await listen(app, settings.host, settings.port);
  const url = urlOf(http.address() as AddressInfo);
  return new Server(url, catalogue.models.map(({ name }) => name), async () => {
    stop.abort();
    const closed = once(http.close(), "close");
    http.closeAllConnections();
    await closed;
    await Promise.all([...new Set([...catalogue.models, annotator])].map((m) => m.close()));
  });
}
