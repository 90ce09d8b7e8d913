// A server on the official TypeScript SDK whose ids, times, durations and paths vary.

import { randomBytes } from "node:crypto";
import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const server = new Server({ name: "tickets", version: "1.0.0" }, { capabilities: { tools: {}, logging: {} } });
/** @type {Record<string, object>} */
const tickets = {};

/** @type {Record<string, (args: any) => Promise<unknown>>} */
const tools = {
  async create({ title }) {
    const id = `tkt_${randomBytes(9).toString("base64url")}`;
    const status = process.env.FIRST_STATUS ?? "open";
    await server.sendLoggingMessage({ level: "info", data: `${new Date().toUTCString()} made ${id}` });
    return (tickets[id] = { id, title, status, due: "2020-03-01", createdAt: Date.now() });
  },
  get: async ({ ticket }) => tickets[ticket],
  async export() {
    const started = Date.now();
    const path = join(mkdtempSync(join(tmpdir(), "export-")), "tickets.json");
    writeFileSync(path, JSON.stringify(tickets));
    return `Took ${Date.now() - started} ms on ${new Date().toLocaleString("en-US")} for ${path}`;
  },
  read: async ({ path }) => readFileSync(path, "utf8"),
};

server.setRequestHandler(ListToolsRequestSchema, () => ({
  tools: Object.keys(tools).map((name) => ({ name, description: name, inputSchema: { type: "object" } })),
}));
server.setRequestHandler(CallToolRequestSchema, async ({ params }) => {
  const result = await tools[params.name](params.arguments);
  return { content: [{ type: "text", text: typeof result === "string" ? result : JSON.stringify(result, null, 2) }] };
});
await server.connect(new StdioServerTransport());
