/** Has the teacher turn one question into one trace. */
import { relative } from "node:path";
import { loadPrompts, type PromptName, type Prompts } from "../agents/prompts.ts";
import { answerInStages, routeQuestion, type Stages } from "../agents/staged_search.ts";
import { UnusableReply } from "../agents/stages.ts";
import { digest, sha256 } from "../base/digest.ts";
import { TooltutorError } from "../base/errors.ts";
import { parseConfig } from "../config/parse.ts";
import type { Project } from "../config/project.ts";
import { settingOf } from "../config/tool_trainer.ts";
import { announce } from "../display/output.ts";
import { CachedModel, teacherSettings } from "../models/cached.ts";
import { isHosted } from "../models/spec.ts";
import type { RequestClient } from "../requests/client.ts";
import { CacheMiss, Recording, ToolFailure } from "../requests/recorder.ts";
import {
  cachedToolbox,
  openSearcher,
  type Searcher,
  type SearcherOptions,
} from "../tools/cached_search.ts";
import { SEARCH_SPEC, type ToolSet, unattendedToolSet } from "../tools/project.ts";
import { numbersIn } from "../tools/support.ts";
import { reportsError } from "../tools/tool.ts";
import type { Toolbox } from "../tools/toolbox.ts";
import { SEARCH_TOOL } from "../tools/web_search.ts";
import { callFault } from "../traces/check.ts";
import type { Question } from "../traces/questions.ts";
import { toolNamed } from "../traces/sheet_calls.ts";
import {
  callsOf,
  type Message,
  type ToolCall,
  type ToolSpec,
  type Trace,
} from "../traces/trace.ts";
import { writtenKind } from "./filters.ts";
import { answerGuided } from "./guided.ts";
import { metadataOf } from "./input.ts";
import { answerForStudent, canMatchAnswer, routingFor, studentSettings } from "./student.ts";
import { answerWithTools, type TeacherLoop } from "./teacher_loop.ts";

/** Settings that change a trace. The others change only how fast it comes, or at what price. */
const SETTINGS_THAT_CHANGE_TRACES = [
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
const TOOL_LOOP_PROMPTS: PromptName[] = ["tool_user", "arguments", "answerer"];

/** A percentage, or a word for a sum or a date. */
const MAY_NEED_OTHER_TOOL =
  /\d\s*%|\b(root|squared|date|days?|weeks?|weekday|today|tomorrow|yesterday)\b|[今明昨][天日]|星期|曜日|วันนี้/i;

const toolOf = ({ metadata }: Question, specs: ToolSpec[]) =>
  toolNamed(specs, String(metadata.tool ?? ""));

interface Draft {
  messages: Message[];
  /** Those that the teacher could use, if not all of the project's. */
  tools?: ToolSpec[];
  reason?: string;
  metadata?: Record<string, unknown>;
}

export class TraceMaker implements AsyncDisposable {
  /** True if the teacher calls the tools itself. Otherwise it uses the staged search's prompts. */
  readonly usesToolLoop: boolean;

  private constructor(
    readonly project: Project,
    readonly client: RequestClient,
    readonly prompts: Prompts,
    readonly tools: ToolSet,
    readonly searcher: Searcher | undefined,
    readonly teacher: CachedModel,
    readonly student?: CachedModel,
  ) {
    const { config } = project;
    this.usesToolLoop = Boolean(tools.own?.length) || !tools.searches;
    if (this.usesToolLoop && config.generation.labels !== "teacher") {
      throw new TooltutorError(
        `generation.labels is ${config.generation.labels}, which decides only whether to search. ` +
          "With tools of your own, set it to teacher.",
      );
    }
  }

  static async open(
    project: Project,
    client: RequestClient,
    options: SearcherOptions,
  ): Promise<TraceMaker> {
    const [prompts, tools] = [
      await loadPrompts(project.path("prompts")),
      await unattendedToolSet(project),
    ];
    const searcher = tools.searches ? await openSearcher(project, client, options) : undefined;
    const teacher = new CachedModel(await teacherSettings(project), client);
    const student = project.config.generation.labels === "student"
      ? new CachedModel(await studentSettings(project), client)
      : undefined;
    return new TraceMaker(project, client, prompts, tools, searcher, teacher, student);
  }

  /** Checks the API keys, and warns of settings that will have no effect. */
  async prepare(): Promise<void> {
    await this.teacher.prepare();
    await this.student?.prepare();
    const [{ config }, usual] = [this.project, parseConfig("").config];
    const { name, temperature } = this.teacher.settings;
    if (temperature !== usual.teacher.temperature && !/^(openai|hf-api):/.test(name)) {
      await announce(`teacher.temperature has no effect on ${name}.`);
    }
    const steps = config.generation.max_search_steps;
    if (this.usesToolLoop && steps !== usual.generation.max_search_steps) {
      await announce(
        "generation.max_search_steps has no effect with tools of your own. chat.max_tool_rounds " +
          "limits the teacher's calls.",
      );
    } else if (steps === 0) {
      await announce("generation.max_search_steps is 0, which acts as 1.");
    }
  }

  /** As in tool-trainer, 0 acts as 1: the router alone decides on the first search. */
  get maxRounds(): number {
    const { chat, generation } = this.project.config;
    return this.usesToolLoop ? chat.max_tool_rounds : Math.max(1, generation.max_search_steps);
  }

  /** All that a trace depends on, keyed by the setting or file that the user would change. */
  settings(): Record<string, unknown> {
    const { project, prompts, tools } = this;
    const { provider, corpus } = project.config.tool;
    const builtIn = tools.specs.map((spec) => spec.function.name).filter((name) =>
      !tools.own?.includes(name)
    );
    const loopPrompts = tools.ready.length ? TOOL_LOOP_PROMPTS : [];
    return {
      ...this.#firstSettings(),
      "tool.built_in": builtIn.join(" ") || null,
      "tool.corpus": tools.searches && provider === "local"
        ? relative(project.root, project.path(corpus))
        : null,
      ...Object.fromEntries(
        loopPrompts.map((name) => [`prompts/${name}.txt`, digest(prompts[name])]),
      ),
    };
  }

  /** Those that the first release had. Failures are cached under them, so add none here. */
  #firstSettings(): Record<string, unknown> {
    const names: PromptName[] = this.usesToolLoop ? TOOL_LOOP_PROMPTS : STAGE_PROMPTS;
    return Object.fromEntries([
      ["teacher.model", this.teacher.settings.identity],
      ["generation.student", this.student?.settings.identity ?? null],
      [this.usesToolLoop ? "chat.max_tool_rounds" : "generation.max_search_steps", this.maxRounds],
      ...SETTINGS_THAT_CHANGE_TRACES.map((key) => [key, settingOf(this.project.config, key)]),
      ...[...names, ...this.student ? ["agreement" as const] : []]
        .map((name) => [`prompts/${name}.txt`, digest(this.prompts[name])]),
      ["the tools", this.usesToolLoop ? digest(this.tools.specs) : null],
    ]);
  }

  async trace(row: Question): Promise<Trace> {
    const draft = () => this.usesToolLoop ? this.#withToolLoop(row) : this.#inStages(row);
    const identity = [this.#firstSettings(), row.id, row.question];
    const { messages, tools = this.tools.specs, reason, metadata } = await this.client.recorder.row(
      identity,
      draft,
    );
    const searches = messages.flatMap(callsOf).filter((c) => c.function.name === SEARCH_TOOL);
    return {
      id: row.id,
      messages,
      tools,
      labels: {
        search_used: searches.length > 0,
        search_reason: reason,
        num_search_steps: searches.length,
      },
      metadata: {
        ...metadataOf(row),
        teacher: this.teacher.settings.name,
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
    const asksRouter = this.student ? !canMatchAnswer(row) : label === undefined;
    const given = label === undefined ? undefined : routingFor(label);
    const routing = asksRouter ? await routeQuestion(stages, row.question) : given;
    const other = label ? {} : await this.#withOtherTool(row, routing?.reason);
    if (other.messages) return { messages: other.messages };
    const run = this.student
      ? await answerForStudent(stages, this.student.ask, row, routing)
      : await answerInStages(stages, row.question, routing!);
    const metadata = {
      ...run.critiques.length > 0 && { critiques: run.critiques },
      ...reworded.length > 0 && { reworded_queries: reworded },
      ..."reply" in run && { student_reply: run.reply },
    };
    return { messages: run.messages, tools: other.tools, reason: run.reason, metadata };
  }

  /**
   * The stages can only search, and a trace that lists the calculator but does a sum in its head
   * teaches that. So the teacher is offered the tools, and its turns are kept if it needs no search.
   */
  async #withOtherTool(row: Question, reason?: string): Promise<Partial<Draft>> {
    const others = this.tools.ready.map((tool) => tool.spec);
    const mayNeedOne = reason === "arithmetic" || toolOf(row, others) ||
      numbersIn(row.question).length > 1 || MAY_NEED_OTHER_TOOL.test(row.question);
    if (!others.length || !mayNeedOne) return {};
    // This mark tells a reply that is missing from one that was never asked for.
    const key = sha256(JSON.stringify(["offered", this.teacher.settings.identity, row.question]));
    const [offered, { recorder }] = [{ kind: "tool", key } as const, this.client];
    if (recorder instanceof Recording) recorder.cache.put(offered, true);
    const isOther = (call: ToolCall) => call.function.name !== SEARCH_TOOL;
    try {
      const { messages } = await this.#withToolLoop(row, isOther);
      const calls = messages.flatMap(callsOf);
      return calls.length > 0 && calls.every(isOther) ? { messages } : {};
    } catch (error) {
      // The first release's teacher was never offered them, so its trace can't list them.
      if (error instanceof CacheMiss && !recorder.cache.get(offered)) {
        return { tools: [SEARCH_SPEC] };
      }
      if (error instanceof UnusableReply) return {};
      throw error;
    }
  }

  async #withToolLoop(row: Question, canRun: Toolbox["canRun"] = () => true): Promise<Draft> {
    const [kind, { name, maxNewTokens }] = [writtenKind(row.metadata), this.teacher.settings];
    const loop: TeacherLoop = {
      ask: this.teacher.ask,
      prompts: this.prompts,
      toolbox: { ...this.#toolboxFor(row), canRun },
      maxRounds: this.maxRounds,
      replyLimit: { tokens: maxNewTokens, setting: "teacher.max_new_tokens" },
      signal: this.client.signal,
    };
    const tool = kind === "call" ? toolOf(row, this.tools.specs) : undefined;
    if (!kind || isHosted(name) || kind === "call" && !tool) {
      return { messages: await answerWithTools(loop, row.question) };
    }
    return { messages: await answerGuided(loop, row.question, tool) };
  }

  /** Every tool's result is cached, and not only a search's, so that replay runs no tool. */
  #toolboxFor({ id, question }: Question): Toolbox {
    const toolbox = cachedToolbox(this.project, this.tools, this.searcher);
    const version = digest([this.tools.version, this.project.config.project.today]);
    const run: Toolbox["run"] = async (call, context) => {
      const { name } = call.function;
      const work = () => toolbox.run(call, context);
      if (name === SEARCH_TOOL && this.searcher || callFault(call, toolbox.specs)) return work();
      // The calculator and the calendar refuse only bad arguments, and the teacher reads why.
      const hasFailed = (result: string) =>
        Boolean(this.tools.own?.includes(name)) && reportsError(result);
      const checked = (result: string) => {
        if (hasFailed(result)) throw new ToolFailure(`The tool ${name} failed. ${result}`);
        return result;
      };
      const key = sha256(JSON.stringify([[id, question, context.position], call.function]));
      const entry = { kind: "tool", key, version } as const;
      const fetch = () => work().then(checked);
      // A cache of the first release may hold a failure as if it were a result.
      return checked(
        await this.client.recorder.through(entry, `result of ${name}`, fetch, hasFailed),
      );
    };
    return { ...toolbox, run };
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.teacher[Symbol.asyncDispose]();
    await this.student?.[Symbol.asyncDispose]();
  }
}
