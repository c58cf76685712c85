/** From one question to one trace. */
import { loadPrompts, type PromptName, type Prompts } from "../agents/prompts.ts";
import { answerInStages, routeQuestion, type Stages } from "../agents/staged_search.ts";
import { digest } from "../base/digest.ts";
import { TooltutorError } from "../base/errors.ts";
import type { Project } from "../config/project.ts";
import { settingOf } from "../config/tool_trainer.ts";
import { announce } from "../display/output.ts";
import { Role, teacherSettings } from "../models/cached.ts";
import { isLocal } from "../models/named.ts";
import { sha256 } from "../requests/cache.ts";
import type { RequestClient } from "../requests/client.ts";
import { openSearcher, type Searcher, type SearcherOptions } from "../tools/cached_search.ts";
import { SEARCH_SPEC, type ToolSet, toolSetOf } from "../tools/project.ts";
import { runCall, TOOL_SECONDS } from "../tools/tool.ts";
import { SEARCH_TOOL } from "../tools/web_search.ts";
import type { Question } from "../traces/questions.ts";
import { callsOf, type Message, type ToolCall, type Trace } from "../traces/trace.ts";
import { writtenKind } from "./filters.ts";
import { answerGuided } from "./guided.ts";
import { answerNatively, type NativeLoop } from "./native.ts";
import { answerForStudent, routingFor, studentSettings } from "./student.ts";

/** Settings that change a trace. The others change only how fast it comes, or at what price. */
const SHAPING_SETTINGS = [
  "teacher.temperature",
  "teacher.max_new_tokens",
  "generation.labels",
  "generation.skip_filters",
  "tool.provider",
  "tool.max_results",
  "tool.max_result_tokens",
  "tool.search_depth",
  "tool.include_raw_content",
  "tool.language",
  "project.today",
];
const STAGE_PROMPTS: PromptName[] = ["router", "query_writer", "critique", "answerer"];
const NATIVE_PROMPTS: PromptName[] = ["tool_user", "arguments", "answerer"];

interface Draft {
  messages: Message[];
  reason?: string;
  metadata?: Record<string, unknown>;
}

export class Tracer implements AsyncDisposable {
  readonly teacher: Role;
  readonly student?: Role;
  /** With tools of the user's, the teacher calls them itself. Otherwise it goes by stages. */
  readonly isNative: boolean;

  private constructor(
    readonly project: Project,
    readonly client: RequestClient,
    readonly prompts: Prompts,
    readonly tools: ToolSet,
    readonly searcher?: Searcher,
  ) {
    const { config } = project;
    this.isNative = config.tool.module !== null || !tools.searches;
    if (this.isNative && config.generation.labels !== "teacher") {
      throw new TooltutorError(
        `generation.labels is ${config.generation.labels}, which decides only whether to search. ` +
          "With tools of your own, set it to teacher.",
      );
    }
    this.teacher = new Role(teacherSettings(config), client);
    if (config.generation.labels === "student") {
      this.student = new Role(studentSettings(project), client);
    }
  }

  static async open(
    project: Project,
    client: RequestClient,
    options: SearcherOptions,
  ): Promise<Tracer> {
    const [prompts, tools] = [await loadPrompts(project.path("prompts")), await toolSetOf(project)];
    const searcher = tools.searches ? await openSearcher(project, client, options) : undefined;
    return new Tracer(project, client, prompts, tools, searcher);
  }

  /** Checks the keys, and says which settings will not do what they seem to. */
  async prepare(): Promise<void> {
    await this.teacher.prepare();
    await this.student?.prepare();
    const { config, given } = this.project;
    const { spec } = this.teacher.settings;
    if (given.includes("teacher.temperature") && /^(hf|anthropic):/.test(spec)) {
      await announce(`teacher.temperature has no effect on ${spec}.`);
    }
    if (this.isNative && given.includes("generation.max_search_steps")) {
      await announce(
        "generation.max_search_steps has no effect with tools of your own. chat.max_tool_rounds " +
          "limits the teacher's calls.",
      );
    } else if (config.generation.max_search_steps === 0) {
      await announce("generation.max_search_steps is 0, which acts as 1.");
    }
  }

  /** As in tool-trainer, 0 acts as 1: the router alone decides on the first search. */
  get maxRounds(): number {
    const { chat, generation } = this.project.config;
    return this.isNative ? chat.max_tool_rounds : Math.max(1, generation.max_search_steps);
  }

  /** All that a trace depends on, by the name under which the user would change it. */
  settings(): Record<string, unknown> {
    const names: PromptName[] = this.isNative ? NATIVE_PROMPTS : STAGE_PROMPTS;
    return Object.fromEntries([
      ["teacher.model", this.teacher.settings.spec],
      ["generation.student", this.student?.settings.spec ?? null],
      [this.isNative ? "chat.max_tool_rounds" : "generation.max_search_steps", this.maxRounds],
      ...SHAPING_SETTINGS.map((key) => [key, settingOf(this.project.config, key)]),
      ...[...names, ...this.student ? ["agreement" as const] : []]
        .map((name) => [`prompts/${name}.txt`, digest(this.prompts[name])]),
      ["the tools", this.isNative ? digest(this.tools.specs) : null],
    ]);
  }

  async trace(row: Question): Promise<Trace> {
    const draft = () => this.isNative ? this.#natively(row) : this.#inStages(row);
    const identity = [this.settings(), row.id, row.question];
    const { messages, reason, metadata } = await this.client.recorder.row(identity, draft);
    const searches = messages.flatMap(callsOf).filter((c) => c.function.name === SEARCH_TOOL);
    return {
      id: row.id,
      messages,
      tools: this.isNative ? this.tools.specs : [SEARCH_SPEC],
      labels: {
        search_used: searches.length > 0,
        search_reason: reason,
        num_search_steps: searches.length,
      },
      metadata: {
        ...row.metadata,
        answer: row.answer,
        requires_search: row.requiresSearch,
        teacher: this.teacher.settings.spec,
        ...metadata,
      },
    };
  }

  async #inStages(row: Question): Promise<Draft> {
    const reworded: string[] = [];
    const stages: Stages = {
      ask: this.teacher.ask,
      prompts: this.prompts,
      maxSearches: this.maxRounds,
      search: async (written) => {
        const searched = await this.searcher!.search(written);
        if (searched.query !== written) reworded.push(written);
        return searched;
      },
    };
    const label = this.project.config.generation.labels === "file" ? row.requiresSearch : undefined;
    const routing = () =>
      label === undefined ? routeQuestion(stages, row.question) : routingFor(label);
    const run = this.student
      ? await answerForStudent(stages, this.student.ask, row)
      : await answerInStages(stages, row.question, await routing());
    const metadata = {
      ...run.critiques.length > 0 && { critiques: run.critiques },
      ...reworded.length > 0 && { reworded_queries: reworded },
      ..."reply" in run && { student_reply: run.reply },
    };
    return { messages: run.messages, reason: run.reason, metadata };
  }

  async #natively(row: Question): Promise<Draft> {
    const kind = writtenKind(row.metadata);
    const loop: NativeLoop = {
      ask: this.teacher.ask,
      prompts: this.prompts,
      tools: this.tools.specs,
      run: (call, number) => this.#run(call, [row.id, row.question, number]),
      maxRounds: this.maxRounds,
    };
    if (!kind || !isLocal(this.teacher.settings.spec)) {
      return { messages: await answerNatively(loop, row.question) };
    }
    const tool = loop.tools.find((spec) =>
      kind === "call" && spec.function.name === row.metadata.tool
    );
    return { messages: await answerGuided(loop, row.question, tool) };
  }

  async #run(call: ToolCall, place: unknown): Promise<string> {
    const { name, arguments: args } = call.function;
    if (name === SEARCH_TOOL && this.searcher) {
      return JSON.stringify((await this.searcher.search(String(args.query))).found);
    }
    const key = sha256(JSON.stringify([place, call.function]));
    const version = digest([this.tools.version, this.project.config.project.today]);
    const run = () => runCall(call, this.tools.ready, TOOL_SECONDS);
    return await this.client.recorder.through(
      { kind: "tool", key, version },
      `result of ${name}`,
      run,
    );
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.teacher[Symbol.asyncDispose]();
    await this.student?.[Symbol.asyncDispose]();
  }
}
