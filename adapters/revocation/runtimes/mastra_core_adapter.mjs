// Mastra: `approveToolCall` and `declineToolCall` resume a run, and `abortSignal` cancels it.
import { serveOffline } from "./offline.mjs";

import { Agent } from "@mastra/core/agent";
import { MastraError } from "@mastra/core/error";
import { Mastra } from "@mastra/core/mastra";
import { MockMemory } from "@mastra/core/memory";
import { InMemoryStore } from "@mastra/core/storage";
import { createTool } from "@mastra/core/tools";
import { z } from "zod";

import { ScriptedAgent } from "../kit/ace_kit.mjs";

const inputSchema = z.object({ authority: z.string(), arguments: z.string() });
const usage = { inputTokens: 0, outputTokens: 0, totalTokens: 0 };

const scripted = (toolName, turn) => ({
  specificationVersion: "v2",
  provider: "scripted",
  modelId: toolName,
  supportedUrls: {},
  async doStream({ prompt }) {
    const calls = (await turn(prompt)).map((call) => (
      { type: "tool-call", toolCallId: call.id, toolName, input: JSON.stringify(call.arguments) }
    ));
    const text = ["start", "delta", "end"].map((part) => ({ type: `text-${part}`, id: "final", delta: "done" }));
    const finish = { type: "finish", finishReason: calls.length ? "tool-calls" : "stop", usage };
    return { stream: ReadableStream.from([...(calls.length ? calls : text), finish]) };
  },
});

class MastraCore extends ScriptedAgent {
  isRefusal = (error) => error instanceof MastraError || /suspended|snapshot/.test(error?.message);

  agent(chat, requireApproval, more) {
    const execute = (input, context) => this.tool(input.authority, input.arguments, context.abortSignal);
    const tool = createTool({ id: "tool", description: "Does the work.", inputSchema, requireApproval, execute });
    const model = scripted("tool", (prompt) => this.modelTurn(chat, prompt));
    return new Agent({ id: "helper", name: "helper", instructions: "Work.", model, tools: { tool }, ...more });
  }

  begin(chat, agent, options) {
    const mastra = new Mastra({ agents: { agent }, storage: new InMemoryStore(), logger: false });
    chat.state = { agent: mastra.getAgent("agent"), options: { abortSignal: chat.signal, maxSteps: 1000, ...options } };
    return this.say(chat, "go");
  }

  /** The id of the call at which the run has paused, if it has. */
  async drain({ state }, output) {
    let asked;
    for await (const chunk of output.fullStream) {
      if (chunk.type === "tool-call-approval") asked ??= chunk.payload.toolCallId;
    }
    if (asked) Object.assign(state, { runId: output.runId, asked });
    return asked;
  }

  ask(chat) {
    const byPolicy = this.setupName === "policy";
    const options = { memory: { thread: "chat", resource: "user" }, ...(byPolicy && { requireToolApproval: () => true }) };
    return this.begin(chat, this.agent(chat, !byPolicy, { memory: new MockMemory() }), options);
  }

  // It asks about one call at a time. As in its docs, an answer does not repeat the policy.
  async resume(chat, answers) {
    const { agent, runId, options } = chat.state;
    if (!answers.length) return this.drain(chat, await agent.resumeStream(undefined, { ...options, runId }));
    const { requireToolApproval, ...others } = options;
    for (const [call, answer] of answers) {
      const how = answer === "approval" ? "approveToolCall" : "declineToolCall";
      if (!(await this.drain(chat, await agent[how]({ ...others, runId, toolCallId: call.id })))) return;
    }
  }

  say = async (chat, text) => this.drain(chat, await chat.state.agent.stream(text, chat.state.options));

  delegate(chat) {
    const calls = [{ id: "outer", arguments: { prompt: "go" } }];
    const model = scripted("agent-helper", () => calls.splice(0));
    const agents = { helper: this.agent(chat, false) };
    return this.begin(chat, new Agent({ id: "outer", name: "outer", instructions: "Hand on.", model, agents }));
  }
}

await serveOffline(MastraCore, "@mastra/core");
