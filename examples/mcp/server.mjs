// Three refund tools on the TypeScript SDK. Only the first stops when it is cancelled.
// Each refund is a line in the file that the first argument names.
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z } from "zod";

const refunds = process.argv[2];
appendFileSync(refunds, "");
const server = new McpServer({ name: "refunds", version: "1.0.0" });

function tool(name, work) {
  server.registerTool(name, { inputSchema: { order: z.string() } }, async ({ order }, extra) => {
    await work(order, extra.signal);
    return { content: [{ type: "text", text: "refunded" }] };
  });
}

tool("refund", async (order, signal) => {
  await sleep(500, undefined, { signal });
  appendFileSync(refunds, `${order}\n`);
});

tool("refund_in_thread", async (order, signal) => {
  const code = `const { refunds, line } = require("node:worker_threads").workerData;
    setTimeout(() => require("node:fs").appendFileSync(refunds, line), 500);`;
  const workerData = { refunds, line: `${order}\n` };
  await once(new Worker(code, { eval: true, workerData }), "exit", { signal });
});

tool("refund_shielded", async (order) => {
  await sleep(500);
  appendFileSync(refunds, `${order}\n`);
});

await server.connect(new StdioServerTransport());
// The SDK does not abort running tools by itself when its input ends.
process.stdin.on("end", () => server.close());
