import { type Context, Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { cors } from "hono/cors";
import PQueue from "p-queue";
import { packagePath } from "../base/files.ts";
import type { Project } from "../config/project.ts";
import type { Tool } from "../tools/tool.ts";
import { completion, streamedCompletion } from "./completion.ts";
import { Corrections, correctionSchema } from "./corrections.ts";
import { ApiError, apiErrorOf, readBody } from "./errors.ts";
import type { RunTurn } from "./event_stream.ts";
import {
  ANNOTATE_PATH,
  checkHost,
  checkOrigin,
  checkToken,
  type Exposure,
  EXTENSION_ORIGIN,
} from "./guard.ts";
import type { Catalogue, ServedModel } from "./models.ts";
import { chatRequestSchema, turnRequestOf } from "./request.ts";
import { keptReplies, ResponseWriter } from "./response.ts";
import { responseRequestSchema, turnRequestOfResponse } from "./response_request.ts";
import { annotateSelection, selectionSchema } from "./selection.ts";
import { ServedTurn } from "./turn.ts";

const MAX_BODY_BYTES = 1e6;
const PAGE_FILES = [
  ["/", "index.html", "text/html"],
  ["/style.css", "style.css", "text/css"],
  ...["chat", "api", "dom", "history", "card", "reply", "correct", "saved"]
    .map((name) => [`/${name}.js`, `${name}.js`, "text/javascript"]),
];
const HEADERS = {
  "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; " +
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; " +
    "require-trusted-types-for 'script'; " +
    // For a notebook on this machine.
    "frame-ancestors http://localhost:* http://127.0.0.1:* https://localhost:* https://127.0.0.1:*",
  "x-content-type-options": "nosniff",
  "referrer-policy": "same-origin",
  "cache-control": "no-store",
};

export interface Service extends Exposure {
  project: Project;
  catalogue: Catalogue;
  annotator: ServedModel;
  tools: Tool[];
  token?: string;
  concurrency: number;
  queue: number;
  /** Aborts when the server closes. */
  closing: AbortSignal;
}

/** Runs `concurrency` tasks at once and lets `queue` more wait. Aborted tasks are dropped. */
function boundedQueue({ concurrency, queue }: Pick<Service, "concurrency" | "queue">) {
  const waiting = new PQueue({ concurrency });
  return async <T>(signal: AbortSignal, work: (signal: AbortSignal) => Promise<T>): Promise<T> => {
    if (waiting.pending + waiting.size >= concurrency + queue) {
      const message = `The server is full: ${waiting.pending} running, ${waiting.size} waiting.`;
      throw new ApiError(429, "queue_full", `${message} Try again shortly.`);
    }
    return await waiting.add(() => work(signal), { signal });
  };
}

function guardedApp(service: Service): Hono {
  const app = new Hono();
  app.onError((error, c) => {
    const { body, status } = apiErrorOf(error);
    return c.json(body, status, status === 429 ? { "retry-after": "1" } : {});
  });
  app.use(async (c, next) => {
    await next();
    for (const [name, value] of Object.entries(HEADERS)) c.res.headers.set(name, value);
  });
  app.use(checkHost(service), checkOrigin);
  // A preflight carries no token, and the page must load in order to ask for one.
  app.use(ANNOTATE_PATH, cors({ origin: EXTENSION_ORIGIN, allowMethods: ["POST"] }));
  for (const [path, file, type] of PAGE_FILES) {
    const headers = { "content-type": `${type}; charset=utf-8` };
    const source = packagePath(`lib/serve/page/${file}`);
    app.get(path, async (c) => c.body(await Deno.readTextFile(source), 200, headers));
  }
  if (service.token !== undefined) app.use(checkToken(service.token));
  return app.use(bodyLimit({
    maxSize: MAX_BODY_BYTES,
    onError() {
      const message = `The body is over the limit of ${MAX_BODY_BYTES / 1e6} MB. Send less.`;
      throw new ApiError(413, "body_too_large", message);
    },
  }));
}

export function routes(service: Service): Hono {
  const { project, catalogue, annotator, tools, closing } = service;
  const app = guardedApp(service);
  const generating = boundedQueue(service);
  const saving = boundedQueue({ concurrency: 1, queue: 64 });
  const signalOf = (c: Context, ...more: AbortSignal[]) => {
    const own = new AbortController();
    // The request's abort reason is a plain string, which would be reported as a server error.
    c.req.raw.signal.addEventListener("abort", () => own.abort());
    if (c.req.raw.signal.aborted) own.abort();
    return AbortSignal.any([own.signal, closing, ...more]);
  };
  const streaming = (c: Context, turn: ServedTurn): RunTurn => (listener, cancelled) =>
    generating(signalOf(c, cancelled), (signal) => turn.run(signal, listener));
  const kept = keptReplies();
  const created = Math.floor(Date.now() / 1000);
  const listed = ({ name }: ServedModel) => (
    { id: name, object: "model", created, owned_by: "tooltutor" }
  );
  const specs = tools.map((tool) => tool.spec);
  const corrections = new Corrections(project, specs);

  app.get("/v1/models", (c) => c.json({ object: "list", data: catalogue.models.map(listed) }));
  app.get("/v1/models/:id{.+}", (c) => c.json(listed(catalogue.find(c.req.param("id")))));

  app.post("/v1/chat/completions", async (c) => {
    const request = await readBody(c.req.raw, chatRequestSchema);
    const served = catalogue.find(request.model);
    const turn = new ServedTurn(served, turnRequestOf(request, tools), project.config);
    if (request.stream) {
      const includeUsage = request.stream_options?.include_usage ?? false;
      return await streamedCompletion(turn, streaming(c, turn), includeUsage);
    }
    await generating(signalOf(c), (signal) => turn.run(signal));
    return c.json(completion(turn));
  });

  app.post("/v1/responses", async (c) => {
    const request = await readBody(c.req.raw, responseRequestSchema);
    const served = catalogue.find(request.model);
    const turn = new ServedTurn(
      served,
      turnRequestOfResponse(request, tools, kept),
      project.config,
    );
    const writer = new ResponseWriter(turn, request, kept);
    if (request.stream) return await writer.stream(streaming(c, turn));
    await generating(signalOf(c), (signal) => turn.run(signal));
    return c.json(writer.finish());
  });

  app.get("/tooltutor/tools", (c) => c.json({ tools: specs }));

  app.get("/tooltutor/corrections", async (c) => c.json(await corrections.list()));
  app.post("/tooltutor/corrections", async (c) => {
    const correction = await readBody(c.req.raw, correctionSchema);
    return c.json(await saving(closing, () => corrections.save(correction)));
  });
  app.delete("/tooltutor/corrections/:id{.+}", async (c) => {
    return c.json(await saving(closing, () => corrections.remove(c.req.param("id"))));
  });

  app.post(ANNOTATE_PATH, async (c) => {
    const { text } = await readBody(c.req.raw, selectionSchema);
    const work = (signal: AbortSignal) =>
      annotator.use(
        ({ model }) => annotateSelection(model, text, project, signal),
        () => !signal.aborted,
      );
    return c.json(await generating(signalOf(c), work));
  });

  return app.all("*", ({ req }) => {
    const known = "POST /v1/chat/completions, POST /v1/responses or GET /v1/models";
    throw new ApiError(404, "unknown_url", `There is no ${req.method} ${req.path}. Use ${known}.`);
  });
}
