/** Tooltutor's public API. What is not exported here may change in any release. */

export { chart } from "./display/chart.ts";
export { check } from "./display/exercise.ts";
export { table, type TableOptions } from "./display/table.ts";
export type { View } from "./display/view.ts";

export { TooltutorError } from "./base/errors.ts";
export { type InitOptions, initProject, type InitResult } from "./config/init.ts";
export { parseConfig, type ParsedConfig } from "./config/parse.ts";
export { openProject, type OpenProjectOptions, type Project } from "./config/project.ts";
export type { Config, LauncherName, PresetName, Settings } from "./config/schema.ts";

export { type Conversion, type ConvertOptions, convertTraces } from "./traces/convert.ts";
export type { Dataset } from "./data/dataset.ts";
export {
  type Imported,
  type ImportedPairs,
  type ImportOptions,
  importPairs,
  importTraces,
} from "./traces/import.ts";
export type { Pair } from "./traces/pair.ts";
export { type Question, readQuestions } from "./traces/questions.ts";
export { readPairs, readTraces } from "./traces/read.ts";
export type { Message, ToolCall, ToolSpec, Trace } from "./traces/trace.ts";
export type { Grounding } from "./tools/grounding.ts";
export type { Quote } from "./tools/quotes.ts";
export { showPair, showTrace, type Source } from "./traces/view.ts";

export { calculator } from "./tools/calculator.ts";
export { calendar } from "./tools/calendar.ts";
export { openTools } from "./tools/project.ts";
export { loadData } from "./data/load.ts";
export { defineTool, type Tool, type ToolDefinition } from "./tools/tool.ts";
export { localSearch } from "./tools/web_search.ts";

export {
  type Example,
  type ExampleOptions,
  examplesOf,
  promptOf,
  replyOf,
} from "./tokenize/examples.ts";
export { openTokenizer } from "./tokenize/files.ts";
export type { ChatTokenizer } from "./tokenize/tokenizer.ts";
export { showTokens } from "./tokenize/view.ts";

export type { PackedJob } from "./launchers/manual.ts";

export { type Attempt, type AttemptGroup, pairsOf, readAttempts } from "./trainer/attempts.ts";
export { importJob, packJob } from "./trainer/pack.ts";
export { type Checkup, doctor } from "./trainer/doctor.ts";
export type { JobState, JobStatus } from "./jobs/events.ts";
export type { Job } from "./trainer/job.ts";
export { listJobs, openJob } from "./trainer/job.ts";
export { merge, type MergedModel, type MergeRecord } from "./trainer/merge.ts";
export { showTree, timeSharing } from "./trainer/sharing.ts";
export { resumeJob, train } from "./trainer/train.ts";
export { showLora, showNf4 } from "./trainer/weights.ts";

export type { LocalModel } from "./models/local/local.ts";
export { type ModelName, openModel } from "./models/resolve.ts";
export type { ChatOptions, CompleteOptions, Model, Reply } from "./models/model.ts";
export { type HostedModel, type HostedOptions, openHosted } from "./models/hosted/hosted.ts";
export { loadModel, type LoadModelOptions } from "./models/spec.ts";

export {
  type Chat,
  openChat,
  type OpenChatOptions,
  type SayOptions,
  type Turn,
} from "./agents/chat.ts";
export { react, type ReactOptions, type ReactRun } from "./agents/react.ts";
export { reactPrompt } from "./agents/react_format.ts";

export { annotate, type AnnotateOptions, type Annotation } from "./toolformer/annotate.ts";
export { callGain, type CallLosses } from "./toolformer/gain.ts";
export type { InlineCall } from "./toolformer/inline.ts";
export { type Opening, openings, taskPrompt } from "./toolformer/proposals.ts";
export { type Route, route } from "./toolformer/router.ts";
export { sampleCalls, type SampledCalls, type SampleOptions } from "./toolformer/sampling.ts";
export { loadTasks, type Task, type TaskContext } from "./toolformer/task.ts";

export { type Approach, compareTrials, type Trial, tryApproach } from "./eval/approaches.ts";
export { evaluate, type EvaluateOptions } from "./eval/evaluate.ts";
export { compareRuns, type Comparison } from "./eval/compare.ts";
export type { Report } from "./eval/report/report.ts";
export type { RowResult, ScoredRow } from "./eval/scored_row.ts";
export type { Summary } from "./eval/summary.ts";
export type { Verdict } from "./eval/verdict.ts";
export { chooseThreshold, type ThresholdChoice } from "./eval/threshold.ts";

export { type Estimate, estimateGeneration } from "./generate/estimate.ts";
export { type Filtered, filterTraces } from "./generate/filter_file.ts";
export {
  type AttemptOptions,
  generate,
  type GenerateOptions,
  type PairOptions,
  replay,
  type ReplayOptions,
} from "./generate/generate.ts";
export {
  improve,
  type Improvement,
  type ImproveOptions,
  learnFromAttempts,
  type LearnOptions,
} from "./generate/improve.ts";
export type { AttemptGeneration, Generation, PairGeneration } from "./generate/summary.ts";
export { writeQuestions, type WriteQuestionsOptions } from "./generate/write_questions.ts";

export { type ExportFormat, exportModel, type ExportOptions } from "./export/export.ts";
export type { ExportedModel } from "./export/view.ts";

export { serve, type ServeOptions, type Server } from "./serve/server.ts";
