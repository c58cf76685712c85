import { z } from "zod";
import { digest } from "../base/digest.ts";
import { TooltutorError } from "../base/errors.ts";
import { packagePath } from "../base/files.ts";
import { interruptible } from "../display/interrupt.ts";
import { homePath } from "./home.ts";
import { ensurePython } from "./python.ts";

const PROTOCOL_VERSION = 5;
const replySchema = z.object({
  result: z.unknown().optional(),
  error: z.string().optional(),
  out_of_memory: z.boolean().optional(),
});

/**
 * Makes glibc reuse a freed tensor's memory. By default it returns the pages to the system and
 * faults in new ones, which is slow, and its caches of small blocks fragment the heap. Huge pages
 * make the first use of memory quicker too.
 */
const GLIBC_TUNABLES = Object.entries({
  mmap_threshold: 2 ** 25,
  trim_threshold: 2 ** 31,
  tcache_count: 0,
  mxfast: 0,
  hugetlb: 1,
}).map(([name, value]) => `glibc.malloc.${name}=${value}`).join(":");

export const workerEnv = (): Record<string, string> => ({
  // The model is already downloaded. Online, bitsandbytes would fetch and run code from the Hub.
  HF_HUB_OFFLINE: "1",
  GLIBC_TUNABLES,
  // An idle OpenMP thread spins for 300,000 turns by default. If another program is busy, that
  // takes the core which the thread that it waits for needs, and a step can be ten times slower.
  GOMP_SPINCOUNT: Deno.env.get("GOMP_SPINCOUNT") ?? "2000",
});

/** Starts a script of the worker in its own process group, where a notebook's Stop can't reach. */
export async function spawnWorker(
  script: string,
  args: string[],
  io: "piped" | "null",
): Promise<Deno.ChildProcess> {
  return new Deno.Command(await ensurePython("worker"), {
    args: [packagePath(`kernels/worker/${script}`), ...args],
    env: workerEnv(),
    stdin: io,
    stdout: io,
    stderr: io,
    detached: true,
  }).spawn();
}

/** The worker is gone, so its model must be opened again. */
export class WorkerEnded extends TooltutorError {}

/** The worker is still there, and may manage a smaller batch. */
export class OutOfMemory extends TooltutorError {}

type WhyItDied = (lastLines: string, status: Deno.CommandStatus) => string;

const whyItDiedHere: WhyItDied = (lastLines, { signal }) =>
  signal === "SIGKILL"
    ? "The worker was killed, most likely for want of memory. Close other notebooks' " +
      "kernels or choose a smaller model; `tt doctor` says which presets fit."
    : `The worker crashed:\n${lastLines}\n` +
      `See ${homePath("worker.log")}. Removing ${homePath("python")} reinstalls its packages.`;

const CLOSED = "This model was closed. Open it again.";

/** The folder and environment that a new process inherits. A spare must have the same. */
const surroundings = () => digest([Deno.cwd(), Object.entries(Deno.env.toObject()).sort()]);

/**
 * The Python process that holds a model. Starting one takes seconds, so when it is closed it frees
 * the model and waits briefly, as a spare, to be used again. It never outlives this process.
 */
export class Worker {
  static readonly #spares: Worker[] = [];
  readonly #child: Deno.ChildProcess;
  readonly #requests: WritableStreamDefaultWriter<Uint8Array>;
  readonly #replies: ReadableStreamDefaultReader<Uint8Array>;
  #queue: Promise<unknown> = Promise.resolve();
  #ending?: Promise<string>;
  readonly #whyItDied: WhyItDied;
  /** Set only while the process may be used again: it is on this machine, and has had no error. */
  #startedIn?: string;

  /** `child` is serve.py, or a connection to it. */
  constructor(child: Deno.ChildProcess, whyItDied: WhyItDied) {
    this.#child = child;
    this.#whyItDied = whyItDied;
    this.#requests = child.stdin.getWriter();
    this.#replies = child.stdout.getReader();
    child.unref();
  }

  static async start(): Promise<Worker> {
    const here = surroundings();
    for (let spare; (spare = Worker.#spares.pop());) {
      if (spare.#startedIn === here && await spare.#answers("wake")) return spare;
      await (spare.#ending ??= spare.#end());
    }
    const child = await spawnWorker("serve.py", [homePath("worker.log")], "piped");
    const worker = new Worker(child, whyItDiedHere);
    worker.#startedIn = here;
    return worker;
  }

  /** Ends the processes that wait for another model. */
  static async endSpares(): Promise<void> {
    await Promise.all(Worker.#spares.splice(0).map((spare) => spare.#end()));
  }

  call<T>(method: string, params: object, schema: z.ZodType<T>): Promise<T> {
    const result = this.#queue.then(async () => {
      if (this.#ending) throw new WorkerEnded(await this.#ending);
      const request = JSON.stringify({ version: PROTOCOL_VERSION, method, params }) + "\n";
      this.#child.ref(); // an idle worker must not keep a script alive, but a busy one must
      const line = await this.#exchange(request).finally(() => this.#child.unref());
      const reply = replySchema.parse(JSON.parse(line));
      if (reply.out_of_memory) throw new OutOfMemory(reply.error!);
      if (reply.error !== undefined) throw new TooltutorError(reply.error);
      return schema.parse(reply.result);
    });
    this.#queue = result.catch(() => this.#startedIn = undefined);
    return result;
  }

  /** For a long call, such as a load. Python can't be asked to stop, so Stop ends the process. */
  callUntilStopped<T>(method: string, params: object, schema: z.ZodType<T>): Promise<T> {
    return interruptible((signal) => {
      signal.addEventListener("abort", () => this.#child[Symbol.asyncDispose]());
      return this.call(method, params, schema).finally(() => signal.throwIfAborted());
    });
  }

  #answers(method: string): Promise<boolean> {
    return this.call(method, {}, z.null()).then(() => true, () => false);
  }

  async #exchange(request: string): Promise<string> {
    // If the worker has died, the read below says so.
    await this.#requests.write(new TextEncoder().encode(request)).catch(() => {});
    let line = "";
    while (!line.endsWith("\n")) {
      const { value, done } = await this.#replies.read();
      if (done) throw new WorkerEnded(await (this.#ending ??= this.#end()));
      line += new TextDecoder().decode(value); // replies are ASCII, so no character is split
    }
    return line;
  }

  /** Waits for the process to end, and says why it did. */
  async #end(): Promise<string> {
    this.#child.ref();
    await this.#requests.close().catch(() => {});
    const log = await new Response(this.#child.stderr).text();
    const status = await this.#child.status;
    await this.#replies.cancel();
    if (status.success) return CLOSED;
    return this.#whyItDied(log.trim().split("\n").slice(-5).join("\n"), status);
  }

  /** Hands the process to a new Worker, so that this closed one can't be used on the next model. */
  async #retire(): Promise<string> {
    this.#requests.releaseLock();
    this.#replies.releaseLock();
    const spare = new Worker(this.#child, this.#whyItDied);
    spare.#startedIn = this.#startedIn;
    await spare.#answers("rest");
    Worker.#spares.push(spare);
    return CLOSED;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    const close = () => this.#ending ??= this.#startedIn ? this.#retire() : this.#end();
    await (this.#queue = this.#queue.then(close));
  }
}
