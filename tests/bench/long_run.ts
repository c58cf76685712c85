/** 2,000 questions, failing servers and two kills: `deno task bench:resume`. */
import { killedTwice } from "../generate/kills.ts";

console.log(JSON.stringify(await killedTwice({ questions: 2000, concurrency: 8 }), null, 2));
