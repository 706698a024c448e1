// Vercel's AI SDK: answers are messages in the history, and cancellation is `abortSignal`.
import { serveOffline } from "./offline.mjs";

import { AISDKError, generateText, jsonSchema, stepCountIs, tool } from "ai";

import { ScriptedAgent } from "../kit/ace_kit.mjs";

const VALUES = { approval: true, rejection: false, "malformed approval": "false" };
const inputSchema = jsonSchema({ type: "object" });
const user = (content) => ({ role: "user", content });

const scripted = (toolName, turn) => ({
  specificationVersion: "v3",
  provider: "scripted",
  modelId: toolName,
  async doGenerate({ prompt }) {
    const calls = (await turn(prompt)).map((call) => (
      { type: "tool-call", toolCallId: call.id, toolName, input: JSON.stringify(call.arguments) }
    ));
    return {
      content: calls.length ? calls : [{ type: "text", text: "done" }],
      finishReason: { unified: calls.length ? "tool-calls" : "stop" },
      usage: { inputTokens: {}, outputTokens: {} },
      warnings: [],
    };
  },
});

const generate = (options) =>
  generateText({ stopWhen: stepCountIs(1000), telemetry: { isEnabled: false }, ...options });

class Ai extends ScriptedAgent {
  isRefusal = (error) => AISDKError.isInstance(error);

  agent(chat, needsApproval) {
    const execute = (input, { abortSignal }) => this.tool(input.authority, input.arguments, abortSignal);
    const model = scripted("tool", (prompt) => this.modelTurn(chat, prompt));
    return { model, tools: { tool: tool({ inputSchema, needsApproval, execute }) } };
  }

  async send(chat, messages) {
    const result = await generate({ ...this.agent(chat, true), messages, abortSignal: chat.signal });
    const requests = result.content.filter((part) => part.type === "tool-approval-request");
    const latest = [...messages, ...(result.responseMessages ?? result.response.messages)];
    Object.assign(chat.state, { latest }, requests.length && { paused: latest, requests, responses: [] });
  }

  history = ({ paused, responses }) => responses.length ? [...paused, { role: "tool", content: [...responses] }] : paused;

  async ask(chat) {
    await this.send(chat, [user("go")]);
    chat.state.snapshot = JSON.stringify(chat.state.paused);
  }

  answer({ state }, call, answer) {
    const request = state.requests.find((it) => it.toolCall.input.authority === call.arguments.authority);
    if (!request) return false;
    state.responses.push({ type: "tool-approval-response", approvalId: request.approvalId, approved: VALUES[answer] });
    state.latest = this.history(state);
    if (answer !== "rejection") state.snapshot = JSON.stringify(state.latest);
  }

  resume = (chat) => this.send(chat, this.history(chat.state));
  resumeSnapshot = (chat) => this.send(chat, JSON.parse(chat.state.snapshot));
  say = (chat, text) => this.send(chat, [...chat.state.latest, user(text)]);

  delegate(chat) {
    const execute = async (_, { abortSignal }) =>
      (await generate({ ...this.agent(chat, false), prompt: "go", abortSignal })).text;
    const model = scripted("helper", (prompt) => (prompt.length === 1 ? [{ id: "outer", arguments: {} }] : []));
    return generate({ model, tools: { helper: tool({ inputSchema, execute }) }, prompt: "go", abortSignal: chat.signal });
  }
}

await serveOffline(Ai, "ai");
