// openai-agents for JavaScript: approval through `RunState`, cancellation through the run's signal.
import { serveOffline } from "./offline.mjs";

import { Agent, AgentsError, Runner, RunState, setTracingDisabled, tool, Usage } from "@openai/agents-core";

import { ScriptedAgent } from "../kit/ace_kit.mjs";

const parameters = { type: "object", properties: {}, required: [], additionalProperties: true };
const DONE = { type: "message", role: "assistant", status: "completed", content: [{ type: "output_text", text: "done" }] };

const scripted = (name, turn) => ({
  async getResponse({ input }) {
    const calls = (await turn(input)).map((call) => (
      { type: "function_call", callId: call.id, name, status: "completed", arguments: JSON.stringify(call.arguments) }
    ));
    return { usage: new Usage(), output: calls.length ? calls : [DONE] };
  },
});

class OpenAIAgents extends ScriptedAgent {
  isRefusal = (error) => error instanceof AgentsError;

  agent(chat, needsApproval) {
    const execute = (input, _, details) => this.tool(input.authority, input.arguments, details?.signal);
    const double = tool({ name: "tool", description: "", parameters, strict: false, needsApproval, execute });
    return new Agent({ name: "agent", model: scripted("tool", (input) => this.modelTurn(chat, input)), tools: [double] });
  }

  async run({ state, signal }, input) {
    const result = await new Runner({ tracingDisabled: true }).run(state.agent, input, { signal, maxTurns: 1000 });
    state.history = result.history;
    if (result.interruptions.length) Object.assign(state, { paused: result.state, items: result.interruptions });
  }

  async ask(chat) {
    chat.state = { agent: this.agent(chat, true), items: [] };
    await this.run(chat, "go");
    chat.state.snapshot = chat.state.paused?.toString();
  }

  answer({ state }, call, answer) {
    const item = state.items.find((it) => JSON.parse(it.rawItem.arguments).authority === call.arguments.authority);
    if (!item) return false;
    if (answer === "rejection") return state.paused.reject(item);
    state.paused.approve(item, { alwaysApprove: answer === "standing approval" });
    state.snapshot = state.paused.toString();
  }

  // A turn that the runtime refused has left nothing to resume.
  resume = async (chat) => chat.state.paused && this.run(chat, chat.state.paused);
  resumeSnapshot = async (chat) => this.run(chat, await RunState.fromString(chat.state.agent, chat.state.snapshot));
  say = (chat, content) => this.run(chat, [...chat.state.history, { role: "user", content }]);

  delegate(chat) {
    const helper = this.agent(chat, false).asTool({ toolName: "helper", toolDescription: "" });
    const model = scripted("helper", (input) => (input.length === 1 ? [{ id: "outer", arguments: { input: "go" } }] : []));
    chat.state.agent = new Agent({ name: "outer", model, tools: [helper] });
    return this.run(chat, [{ role: "user", content: "go" }]);
  }
}

setTracingDisabled(true);
await serveOffline(OpenAIAgents, "@openai/agents-core");
