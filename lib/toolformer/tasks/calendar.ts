import { calendar } from "../../tools/calendar.ts";
import type { Task } from "../task.ts";

export default {
  name: "Calendar",
  description: "something that depends on today's date",
  examples: [
    "Today is [Calendar()] the first Monday of the month.",
    "There are only [Calendar()] 12 days left until New Year.",
    "The shop is shut today, because it is [Calendar()] Sunday.",
    "Tomorrow will be [Calendar()] the 9th of March.",
  ],
  run: (date, { project }) =>
    calendar({ today: project?.config.project.today }).run(date ? { date } : {}),
} satisfies Task as Task;
