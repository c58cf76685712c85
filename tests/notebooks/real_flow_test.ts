import { runLessons } from "./lessons.ts";
import { smallCourse } from "./small_course.ts";

Deno.test("the lessons from config to shipping run on real weights, with their solutions", async (t) => {
  const { root } = await smallCourse();
  await runLessons(t, root, "real_flow", [["rows = 60", "rows = 4"]]);
});
