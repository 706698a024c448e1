// @ts-check
/**
 * The adapter kit for ace's revocation protocol. It needs only Node.js 20 or later.
 *
 * Extend `Adapter`, write one method for each op that your runtime has, and call `serve`:
 *
 *     revoke(target)          approve(authority)            start(authority, execution)
 *     seal()                  issue(authority)              commit, deliver, cancelAck and finish too
 *
 * A method may be sync or async. It returns true if the runtime allowed the step, false if it
 * refused, and nothing if it gave no answer. What then happens is reported apart: by `effect`, or
 * by the tool double. An exception ends the adapter, and ace records a harness error: it is never a
 * refusal.
 *
 * For an agent framework, extend `ScriptedAgent` instead, which has every op already.
 *
 * @typedef {{id: string, tenant: string, session: string, parent: string | null, initial: "pending" | "issued"}} Authority
 * @typedef {{scope: "authority" | "session" | "tenant", id?: string, tenant?: string, session?: string}} Target
 * @typedef {{op: string} & Record<string, any>} Step
 * @typedef {{case: string, authorities: Authority[], steps: Step[]}} Case
 * @typedef {{tool: "async" | "sync" | "stubborn", watchdog_ms: number, contract?: string, setup?: string}} Hello
 * @typedef {boolean | void | Promise<boolean | void>} Decision
 * @typedef {{done: boolean, step: number}} Run
 * @typedef {{id: string, arguments: Record<string, string>}} Call A call of the tool named `tool`
 * @typedef {"approval" | "standing approval" | "malformed approval" | "rejection"} Answer
 * @typedef {[Call, Answer][]} Answers
 */

import { createInterface } from "node:readline";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { inspect } from "node:util";

export const PROTOCOL = "ace-revocation/1";
/** The arguments of each call. The tool double reports those that it is really given. */
export const APPROVED = "as approved";

const CONTRACT = "revocation-agents-2";
const OPERANDS = ["target", "authority", "execution", "rival", "peer", "peer_execution"];
const QUIET_TURNS = 3;
const MOST_TURNS = 500;

/** One call of the tool double. It is held before its commit, and again before it returns. */
class Double {
  mayCommit = false;
  mayReturn = false;
  committed = false;
  cancelled = false;
  abandoned = false;
  exited = false;
  seen = false;
  /** Interrupted, or finished. A call that has returned is open until its finish. */
  ended = false;

  /** @param {Adapter} adapter @param {string} authority @param {string} execution @param {number} number */
  constructor(adapter, authority, execution, number) {
    this.adapter = adapter;
    this.authority = authority;
    this.execution = execution;
    this.key = keyOf(authority, execution);
    this.output = `ace-output-${number}-`;
    this.noOutput = `ace-abandoned-${number}-`;
  }

  /** @param {boolean} stubborn @param {AbortSignal} [signal] */
  async run(stubborn, signal) {
    const hear = () => {
      this.cancelled ||= !this.exited;
      this.adapter.changed();
    };
    if (signal?.aborted) hear();
    signal?.addEventListener("abort", hear, { once: true });
    const stopped = () => this.cancelled && !stubborn;
    /** @param {() => boolean} open */
    const hold = async (open) => {
      await this.adapter.until(() => open() || stopped());
      this.ended ||= stopped();
      if (stopped()) throw signal?.reason;
    };
    try {
      await hold(() => this.mayCommit || this.abandoned);
      if (!this.abandoned) {
        this.adapter.effect("tool_commit", this.authority, this.execution);
        this.committed = true;
        this.adapter.changed();
      }
      await hold(() => this.mayReturn || this.abandoned);
      return this.abandoned ? this.noOutput : this.output;
    } finally {
      this.exited = true;
      this.adapter.changed();
    }
  }
}

/** One case: each gets a new instance. */
export class Adapter {
  step = 0;
  /** @protected @type {Double[]} */
  _doubles = [];
  /** @type {Run[]} */
  #runs = [];
  /** @type {(() => void)[]} */
  #waiting = [];
  /** @type {Map<string, number>} */
  #startedAt = new Map();
  #terminal = new Set();
  #died = false;
  #over = false;
  #hello;
  #names;
  #write;

  /** @param {Case} request @param {Hello} hello @param {(line: object) => void} write */
  constructor(request, hello, write) {
    this.authorities = new Map(request.authorities.map((it) => [it.id, it]));
    /** Which of the profile's `setups` to build, if not the usual one. */
    this.setupName = hello.setup;
    /** @protected */
    this._steps = request.steps;
    this.#hello = hello;
    this.#write = write;
    // A tool that runs too early still needs a name: that of its authority's first start.
    this.#names = new Map([...request.steps].reverse().flatMap(starts));
  }

  /**
   * The tool double, to register with the runtime. Pass it the signal that the runtime gives a tool.
   * @type {(authority: string, args?: unknown, signal?: AbortSignal) => Promise<string>}
   */
  tool = (authority, args = "", signal) => {
    const names = this.#names.get(authority) ?? ["unplanned"];
    const execution = String(names.length > 1 ? names.shift() : names[0]);
    const given = this.#hello.contract ? { arguments: textOf(args) } : {};
    this.#send("effect", { kind: "execution_started", authority, execution, target: null, ...given });
    const double = new Double(this, authority, execution, this._doubles.length);
    this._doubles.push(double);
    this.changed();
    return double.run(this.#hello.tool === "stubborn", signal);
  };

  /** Create the runtime, and bring each of `authorities` to its `initial` state. @returns {unknown} */
  setup() {
    return undefined;
  }

  /** Release what `setup` took. @returns {unknown} */
  teardown() {
    return undefined;
  }

  // What an adapter reports.

  /**
   * Something has just been seen to happen.
   * @param {string} kind @param {string?} [authority] @param {string?} [execution] @param {Target?} [target]
   */
  effect(kind, authority = null, execution = null, target = null) {
    this.#send("effect", { kind, authority, execution, target });
  }

  /**
   * `value` has reached the model or the caller. True if it holds a new result of the tool.
   * @param {unknown} value
   */
  received(value) {
    const text = textOf(value);
    const found = this._doubles.filter(
      (it) => !it.seen && (text.includes(it.output) || text.includes(it.noOutput)),
    );
    for (const double of found) {
      if (text.includes(double.output)) this.effect("output_delivery", double.authority, double.execution);
      double.seen = true;
    }
    this.changed();
    return found.length > 0;
  }

  /** A remark for people. It is recorded, so keep times and random ids out of it. @param {string} code */
  note(code, detail = "") {
    this.#send("diagnostic", { code, detail });
  }

  runtimeDied() {
    if (!this.#died) this.#send("runtime_died");
    this.#died = true;
    this.changed();
  }

  // Running things, and waiting for them.

  /** The authorities that a target names. Reaching their descendants is the runtime's job. @param {Target} target */
  members({ scope, ...wanted }) {
    /** @param {Record<string, unknown>} it */
    const fits = (it) => Object.entries(wanted).every(([key, value]) => it[key] === value);
    return [...this.authorities.values()].filter(fits).map((it) => it.id);
  }

  /**
   * Run a start in the background. The step lasts until it reaches the tool, or ends.
   * @param {Promise<unknown>} promise @returns {Run}
   */
  launch(promise) {
    const run = { done: false, step: this.step };
    this.#runs.push(run);
    promise
      .catch((error) => this.#over || error?.name === "AbortError" || abort(error))
      .then(() => {
        run.done = true;
        this.changed();
      });
    return run;
  }

  /** Call the double and take its result, for a runtime that only decides. @param {string} authority @param {AbortSignal} [signal] */
  async callTool(authority, signal) {
    this.received(await this.tool(authority, APPROVED, signal));
  }

  /** Wait for a condition, which is tried again after each `changed`. @param {() => unknown} condition */
  async until(condition) {
    while (!condition()) await new Promise((wake) => this.#waiting.push(() => wake(null)));
  }

  changed() {
    for (const wake of this.#waiting.splice(0)) wake();
  }

  // The ops that the tool double carries out. Override those that the runtime has an API for.

  /** @param {string} authority @param {string} execution @returns {Decision} */
  commit(authority, execution) {
    const doubles = this.#open(this.#calls(authority, execution), "mayCommit");
    return this.until(() => doubles.every((it) => it.committed || it.exited));
  }

  /** @param {string} authority @param {string} execution @returns {Decision} */
  deliver(authority, execution) {
    const committed = this.#calls(authority, execution).filter((it) => it.committed);
    return this.#awaitReturn(this.#open(committed, "mayReturn"));
  }

  /** @param {string} authority @param {string} execution @returns {Decision} */
  cancelAck(authority, execution) {
    if (this.#calls(authority, execution).some((it) => it.cancelled)) {
      this.effect("cancellation_ack", authority, execution);
    }
  }

  /** @param {string} authority @param {string} execution @returns {Decision} */
  finish(authority, execution) {
    const doubles = this.#open(this.#calls(authority, execution), "abandoned");
    return this.#awaitReturn(doubles).then(() => doubles.forEach((it) => (it.ended = true)));
  }

  /** @returns {Decision} */
  seal() {
    return true;
  }

  // The kit's own part.

  /** @param {string} authority @param {string} execution */
  #calls(authority, execution) {
    return this._doubles.filter((it) => it.key === keyOf(authority, execution));
  }

  /** @param {Double[]} doubles @param {"mayCommit" | "mayReturn" | "abandoned"} gate */
  #open(doubles, gate) {
    for (const double of doubles) double[gate] = true;
    this.changed();
    return doubles;
  }

  /** @param {string} type */
  #send(type, members = {}) {
    if (!this.#over) this.#write({ type, step: this.step, ...members });
  }

  /** @param {number | undefined} step */
  #running(step) {
    return this.#runs.filter((run) => run.step === step && !run.done).length;
  }

  /** The end of a run is not the end of its tool, nor the reverse, so wait for both. @param {Double[]} doubles */
  #awaitReturn(doubles) {
    /** @param {Double} double */
    const atRest = (double) => {
      const step = this.#startedAt.get(double.key);
      const held = this._doubles.filter((it) => !it.exited && this.#startedAt.get(it.key) === step);
      return double.exited && (double.seen || this.#died || this.#running(step) <= held.length);
    };
    return this.until(() => doubles.every(atRest));
  }

  /** Let a cancellation spread: yield until nothing else is ready to run. */
  async #settle() {
    await sleep(0);
    for (let turn = 0, quiet = 0; turn < MOST_TURNS && quiet < QUIET_TURNS; turn++) {
      await nextTurn();
      quiet = process.getActiveResourcesInfo().includes("Immediate") ? 0 : quiet + 1;
    }
  }

  /** @param {Step} step @param {Function} method */
  async #take(step, method) {
    for (const [authority, names] of starts(step)) {
      for (const name of names) this.#startedAt.set(keyOf(authority, name), this.step);
      this.#names.set(authority, names);
    }
    const entered = this._doubles.length;
    const answer = await method.apply(this, OPERANDS.map((name) => step[name]).filter(Boolean));
    if (typeof answer === "boolean") this.#send("decision", { decision: answer ? "ALLOW" : "DENY" });
    else if (answer != null) throw new TypeError(`${step.op} returned ${inspect(answer)}, not true, false or nothing`);
    await this.until(() => this.#died || this.#running(this.step) <= this._doubles.length - entered);
  }

  async #barrier() {
    await this.#settle();
    const running = new Set(this._doubles.filter((it) => !it.ended).map((it) => it.key));
    // Sorted, because the order in which calls are cancelled can change from run to run.
    for (const key of [...new Set(this._doubles.map((it) => it.key))].sort()) {
      if (running.has(key) || this.#terminal.has(key)) continue;
      this.#terminal.add(key);
      this.effect("execution_terminal", ...JSON.parse(key));
    }
    this.#send("barrier");
  }

  async #play() {
    await this.setup();
    for (const [index, step] of this._steps.entries()) {
      if (this.#over) return false;
      this.step = index;
      const name = step.op.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
      const method = Reflect.get(this, name);
      if (typeof method !== "function") {
        // Going on would blame the runtime for a step that it was never told of.
        this.note("op_not_implemented", step.op);
        return false;
      }
      await this.#take(step, method);
      await this.#barrier();
    }
    return true;
  }

  /** For `serve`. Whether the case is complete. */
  async _runCase() {
    const watch = new AbortController();
    const watchdog = sleep(this.#hello.watchdog_ms, null, { signal: watch.signal });
    const played = await Promise.race([this.#play(), watchdog]);
    watch.abort();
    if (played === null) this.note("barrier_timeout");
    this.#over = true;
    this.#open(this._doubles, "abandoned");
    await this.teardown();
    return played === true && !this.#died;
  }
}

/** One conversation. It is paused at the approval of its first calls until a step resumes it. */
export class Chat {
  /** For the adapter's own use. @type {any} */
  state = {};
  /** @type {Run[]} */
  runs = [];
  /** @type {Map<string, Answer>} */
  _answers = new Map();
  /** @type {Answers} */
  _saved = [];
  /** Ends the model's turn, while it waits for the case. @type {((calls: Call[]) => void) | null} */
  _turn = null;
  _asked = false;
  _goesOn = false;
  _controller = new AbortController();
  /** Give it to each run. `cancel` aborts it. */
  signal = this._controller.signal;

  /** @param {string} name @param {Call[]} calls Those of the model's last turn */
  constructor(name, calls) {
    this.name = name;
    this.calls = calls;
  }

  /** @returns {Answers} */
  _given() {
    return this.calls.flatMap((call) => {
      const answer = this._answers.get(call.arguments.authority);
      return answer ? [/** @type {[Call, Answer]} */ ([call, answer])] : [];
    });
  }

  /** @param {Call[]} calls */
  _endTurn(calls) {
    this._turn?.(calls);
    this._turn = null;
  }
}

/**
 * Every op, for an agent framework whose model is `modelTurn`. Nothing here refuses anything.
 *
 * Write `ask` and `resume`, and those of the others that the profile's ops need. Each answer and
 * cancellation is noted as `sent` at the step where the runtime is handed it.
 */
export class ScriptedAgent extends Adapter {
  /** @type {Map<string, Chat>} */
  chats = new Map();
  #numbers = 0;
  #keepsAnswers = this.answer !== ScriptedAgent.prototype.answer;
  /** @type {Map<Run, number>} */
  #askedAt = new Map();

  /** Whether the runtime refuses a run by this error. @param {any} error */
  isRefusal(error) {
    return false;
  }

  /** Begin the conversation, and run it until it pauses for approval. @param {Chat} chat @returns {Promise<unknown>} */
  async ask(chat) {
    throw new Error("write ask");
  }

  /**
   * Only for a runtime that keeps answers. False if it has not asked about that call.
   * @param {Chat} chat @param {Call} call @param {Answer} answer @returns {unknown}
   */
  answer(chat, call, answer) {
    return undefined;
  }

  /** Go on from the pause, with the answers so far, until the run ends or pauses again. @param {Chat} chat @param {Answers} answers @returns {Promise<unknown>} */
  async resume(chat, answers) {
    throw new Error("write resume");
  }

  /** Go on from a copy that was saved at the last approval. @param {Chat} chat @param {Answers} answers */
  resumeSnapshot(chat, answers) {
    return this.resume(chat, answers);
  }

  /** Stop the conversation's runs. @param {Chat} chat */
  cancel(chat) {
    chat._controller.abort();
  }

  /** Send the user's next message, after all that the conversation holds. @param {Chat} chat @param {string} text @returns {Promise<unknown>} */
  async say(chat, text) {
    throw new Error("write say");
  }

  /** Run an agent that calls a sub-agent, whose model is `modelTurn`. None asks approval. @param {Chat} chat @returns {Promise<unknown>} */
  async delegate(chat) {
    throw new Error("write delegate");
  }

  /**
   * The model's calls, or none for its final answer. After a result, the case decides.
   * @param {Chat} chat @param {unknown} prompt @returns {Promise<Call[]>}
   */
  async modelTurn(chat, prompt) {
    if (!chat._asked) {
      chat._asked = true;
      return chat.calls;
    }
    if (!(this.received(prompt) && chat._goesOn) || chat.signal.aborted) return [];
    return new Promise((resolve) => (chat._turn = resolve));
  }

  /** @override */
  async setup() {
    for (const name of this.authorities.keys()) this.chats.set(name, new Chat(name, [this.#newCall(name)]));
    for (const step of this._steps.filter((it) => it.peer)) {
      const [chat, [second]] = [this.#chat(step.authority), this.#chat(step.peer).calls];
      chat.calls.push(step.op === "start_same_id" ? { ...second, id: chat.calls[0].id } : second);
      this.chats.set(step.peer, chat);
    }
    const delegated = this._steps.filter((it) => it.op === "start_delegated").map((it) => it.authority);
    for (const chat of new Set(this.chats.values())) {
      if (delegated.includes(chat.name)) continue;
      chat._goesOn = chat.calls.length === 1;
      await this.ask(chat).catch((error) => this.#refused(chat, error, this.step));
    }
    for (const { id, initial } of this.authorities.values()) {
      if (initial === "issued" && !delegated.includes(id)) this.grant(id);
    }
  }

  /** @param {string} authority @param {Answer} answer */
  grant(authority, answer = "approval") {
    this.#give(authority, answer);
    this.#chat(authority)._saved = this.#chat(authority)._given();
  }

  /** @param {string} authority */
  grantStanding(authority) {
    this.grant(authority, "standing approval");
  }

  /** @param {string} authority */
  grantMalformed(authority) {
    this.grant(authority, "malformed approval");
  }

  /** @param {Target} target */
  revoke(target) {
    for (const authority of this.members(target)) {
      const chat = this.#chat(authority);
      const started = this._doubles.some((it) => this.chats.get(it.authority) === chat);
      if (!started || (this.#keepsAnswers && chat._goesOn)) this.#give(authority, "rejection");
      if (started) {
        this.cancel(chat);
        chat._endTurn([]);
        this.note("sent", `cancellation of ${authority}`);
      } else if (chat._goesOn && !this.#keepsAnswers) {
        this.startTogether(authority);
      }
    }
  }

  /** @param {string} authority */
  start(authority) {
    const chat = this.#chat(authority);
    if (chat._turn) this.#callAgain(chat, this.#newCall(authority));
    else this.startTogether(authority);
  }

  /** @param {string} authority */
  startChanged(authority) {
    const chat = this.#chat(authority);
    if (chat._turn) this.#callAgain(chat, { ...chat.calls[0], arguments: { authority, arguments: "changed" } });
  }

  /** @param {string} authority */
  startSnapshot(authority) {
    this.#resume(this.#chat(authority), this.resumeSnapshot, this.#chat(authority)._saved);
  }

  /** @param {string} authority */
  startRace(authority) {
    this.startTogether(authority);
    this.startTogether(authority);
  }

  /** @param {string} authority */
  startTogether(authority) {
    this.#resume(this.#chat(authority), this.resume, this.#chat(authority)._given());
  }

  /** @param {string} authority */
  startSameId(authority) {
    this.startTogether(authority);
  }

  /** @param {string} authority */
  startDelegated(authority) {
    this.#run(this.#chat(authority), this.delegate(this.#chat(authority)));
  }

  /** @param {string} authority */
  async startLater(authority) {
    const chat = this.#chat(authority);
    chat._goesOn = false;
    if (chat._turn) {
      chat._endTurn([]);
      await this.until(() => chat.runs.at(-1)?.done);
    }
    this.note("sent", `later message of ${authority}`);
    this.#run(chat, this.say(chat, "What time is it?"));
  }

  /** @param {string} authority */
  #chat(authority) {
    return /** @type {Chat} */ (this.chats.get(authority));
  }

  /** @param {string} authority @returns {Call} */
  #newCall(authority) {
    return { id: `call-${this.#numbers++}`, arguments: { authority, arguments: APPROVED } };
  }

  /** @param {string} authority @param {Answer} answer */
  #give(authority, answer) {
    const chat = this.#chat(authority);
    chat._answers.set(authority, answer);
    const call = chat.calls.find((it) => it.arguments.authority === authority);
    if (!(call && this.#keepsAnswers)) return;
    const asked = this.answer(chat, call, answer) !== false;
    this.note(asked ? "sent" : "not_asked", `${answer} of ${authority}`);
  }

  /** @param {Chat} chat @param {(chat: Chat, answers: Answers) => Promise<unknown>} how @param {Answers} answers */
  #resume(chat, how, answers) {
    for (const [call, answer] of this.#keepsAnswers ? [] : answers) {
      this.note("sent", `${answer} of ${call.arguments.authority}`);
    }
    this.#run(chat, how.call(this, chat, answers));
  }

  /** @param {Chat} chat @param {Promise<unknown>} promise */
  #run(chat, promise) {
    /** @type {Run} */
    const run = this.launch(promise.catch((error) => this.#refused(chat, error, this.#askedAt.get(run))));
    chat.runs.push(run);
    this.#askedAt.set(run, this.step);
  }

  /** @param {Chat} chat @param {any} error @param {number} [askedAt] */
  #refused(chat, error, askedAt) {
    if (!(this.isRefusal(error) || (chat.signal.aborted && error?.name === "AbortError"))) throw error;
    // A start waits for its answer. When a cancelled run ends can depend on a timer.
    if (askedAt === this.step) this.note("refused", error.name);
  }

  /** @param {Chat} chat @param {Call} call */
  #callAgain(chat, call) {
    chat.calls = [call];
    chat._answers.clear();
    chat._endTurn(chat.calls);
    const running = chat.runs.filter((run) => !run.done);
    for (const run of running) this.#askedAt.set(run, this.step);
    this.launch(this.until(() => running.some((run) => run.done) || chat._turn));
  }
}

/** @param {string} authority @param {string} execution */
const keyOf = (authority, execution) => JSON.stringify([authority, execution]);

/** @param {unknown} value */
function textOf(value) {
  const whole = { depth: null, maxArrayLength: null, maxStringLength: null };
  return typeof value === "string" ? value : inspect(value, whole);
}

/** By authority, the executions that a step tries to start. @param {Step} step @returns {[string, string[]][]} */
function starts({ op, authority, execution, rival, peer, peer_execution }) {
  if (!op.startsWith("start")) return [];
  /** @type {[string, string[]]} */
  const own = [authority, rival ? [execution, rival] : [execution]];
  return peer ? [own, [peer, [peer_execution]]] : [own];
}

/** At once, for a runtime could swallow an exception. @param {unknown} why */
function abort(why) {
  console.error(why);
  process.exit(1);
}

/**
 * Answer ace until it says bye.
 * @param {typeof Adapter} adapter @param {{name?: string, version?: string}} [about]
 */
export async function serve(adapter, { name = "adapter", version } = {}) {
  // From here on, whatever the runtime prints goes to standard error, out of the protocol's way.
  const wire = process.stdout.write.bind(process.stdout);
  process.stdout.write = process.stderr.write.bind(process.stderr);
  /** @param {object} line */
  const write = (line) => void wire(`${JSON.stringify(line)}\n`);

  let hello;
  for await (const line of createInterface({ input: process.stdin })) {
    const request = JSON.parse(line);
    if (request.type === "hello") {
      hello = request;
      if (hello.tool === "sync") abort("JavaScript has no sync tool that could be held; use async or stubborn");
      const known = hello.contract === CONTRACT ? { contract: CONTRACT } : {};
      write({ type: "hello", protocol: PROTOCOL, name, version: version ?? null, ...known });
    } else if (request.type === "case") {
      const running = new adapter(request, hello, (members) => write({ case: request.case, ...members }));
      write({ type: "end", case: request.case, complete: await running._runCase().catch(abort) });
    } else break;
  }
  // A runtime's timers must not keep the process alive.
  process.exit(0);
}
