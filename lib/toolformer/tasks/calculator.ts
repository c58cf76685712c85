import { calculate } from "../../tools/calculator.ts";
import type { Task } from "../task.ts";

export default {
  name: "Calculator",
  description: "a number that follows from other numbers in the text",
  examples: [
    "The next term is 18 + 12 x 3 = [Calculator(18 + 12 * 3)] 54.",
    "Of the 340 seats, 215 were sold, which left [Calculator(340 - 215)] 125 empty.",
    "Nine friends shared a bill of 207 euros, so each paid [Calculator(207 / 9)] 23 euros.",
    "A crate holds 24 bottles, so 15 crates hold [Calculator(24 * 15)] 360 bottles.",
    "She ran 14 km on one day and 27 km on the next, [Calculator(14 + 27)] 41 km in all.",
    "The 1,260 members are 4.5% of a town of [Calculator(1,260 / 4.5%)] 28,000 people.",
  ],
  // Two decimals, as in the paper, but a small number keeps two digits.
  run: (input) =>
    calculate(input).toLocaleString("en-US", {
      maximumFractionDigits: 2,
      maximumSignificantDigits: 2,
      roundingPriority: "morePrecision",
    }),
} satisfies Task as Task;
