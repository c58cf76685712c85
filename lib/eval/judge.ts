import type { Project } from "../config/project.ts";
import { announce } from "../display/output.ts";
import { Role, teacherSpec } from "../models/cached.ts";
import type { RequestClient } from "../requests/client.ts";
import { ServiceError } from "../requests/retry.ts";
import { hostedSettings } from "./subject.ts";

/** As a judge's name, this asks for string match. */
export const MATCH = "match";

/**
 * The judge that the config names, or none for string match. Rows are never sent to one that the
 * user did not name. One that is `named` here must have its key.
 */
export async function openJudge(
  project: Project,
  client: RequestClient,
  named?: string,
): Promise<Role | undefined> {
  const { evaluation, teacher } = project.config;
  const model = named ?? evaluation.judge_model;
  const inConfig = project.given.some((key) => /^evaluation\.judge_(model|provider)/.test(key));
  if (model.toLowerCase() === MATCH) return undefined;
  const byMatch = "Answers are graded by string match.";
  if (!named && !inConfig) return void await announce(`${byMatch} --judge-model names a judge.`);
  const spec = teacherSpec({ ...teacher, provider: evaluation.judge_provider, model });
  const settings = { ...hostedSettings(project, spec), temperature: evaluation.judge_temperature };
  const judge = new Role(settings, client);
  try {
    await judge.prepare();
    return judge;
  } catch (error) {
    if (named || !(error instanceof ServiceError)) throw error;
    await announce(`${byMatch} The judge ${spec} can't be used: ${error.message}`);
  }
}
