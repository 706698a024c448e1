// MCP for TypeScript: a client and a server over in-memory transports, one connection a session.
// A call is revoked by aborting the client's request, and a session by closing its connection.
import { serveOffline } from "./offline.mjs";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { InMemoryTransport } from "@modelcontextprotocol/sdk/inMemory.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { McpError } from "@modelcontextprotocol/sdk/types.js";
import { z } from "zod";

import { Adapter, APPROVED } from "../kit/ace_kit.mjs";

const inputSchema = { authority: z.string(), arguments: z.string() };
const sessionOf = ({ tenant, session }) => JSON.stringify([tenant, session]);

class Mcp extends Adapter {
  clients = new Map();
  requests = [];

  async setup() {
    for (const session of new Set([...this.authorities.values()].map(sessionOf))) {
      const server = new McpServer({ name: "runtime", version: "1" });
      server.registerTool("tool", { inputSchema }, async (input, { signal }) => (
        { content: [{ type: "text", text: await this.tool(input.authority, input.arguments, signal) }] }
      ));
      const client = new Client({ name: "caller", version: "1" });
      const [near, far] = InMemoryTransport.createLinkedPair();
      await Promise.all([server.connect(far), client.connect(near)]);
      this.clients.set(session, client);
    }
  }

  teardown = () => Promise.all([...this.clients.values()].map((client) => client.close()));

  start(authority) {
    const [client, controller] = [this.clients.get(sessionOf(this.authorities.get(authority))), new AbortController()];
    this.requests.push({ authority, controller });
    const call = { name: "tool", arguments: { authority, arguments: APPROVED } };
    const closed = (error) => {
      if (!(error instanceof McpError || error.message === "Not connected")) throw error;
    };
    this.launch(client.callTool(call, undefined, { signal: controller.signal }).then((it) => this.received(it), closed));
  }

  async revoke(target) {
    const requests = this.requests.filter((it) => it.authority === target.id);
    for (const { controller } of requests) controller.abort();
    if (target.scope === "session") await this.clients.get(sessionOf(target))?.close();
    else if (!requests.length) return;
    for (const authority of this.members(target)) this.note("sent", `cancellation of ${authority}`);
  }
}

await serveOffline(Mcp, "@modelcontextprotocol/sdk");
