import { prepareCourse } from "../../lib/cli/course.ts";
import { newProject } from "../helpers.ts";

/** The real small model, with just enough training to learn the form of a call. */
export const smallSettings = (training = {}, { tokens = 48 } = {}) => ({
  training: { max_traces: 56, per_device_batch_size: 4, validation_traces: 1, ...training },
  evaluation: { held_out_rows: 8, max_new_tokens: tokens },
  // So short a run has not learned when to call. A low threshold makes chat show a call anyway.
  chat: { threshold: 0.1, max_new_tokens: tokens, max_tool_rounds: 1 },
});

export async function smallCourse(training, { tokens, oneIn } = {}) {
  const settings = smallSettings(training, { tokens });
  const { project } = await newProject(settings, { skills: null, oneIn });
  await prepareCourse(project.root);
  return project;
}
