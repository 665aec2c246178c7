// @modelcontextprotocol/sdk 1.x, for client_driver.mjs.
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { SSEClientTransport } from '@modelcontextprotocol/sdk/client/sse.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { ElicitRequestSchema, ProgressNotificationSchema, ToolListChangedNotificationSchema } from '@modelcontextprotocol/sdk/types.js';

export async function connect({ url, sse, reconnectionOptions }, user) {
  const client = new Client({ name: 'sdk1', version: '1' }, { capabilities: { elicitation: {} } });
  client.setRequestHandler(ElicitRequestSchema, user.elicit);
  client.setNotificationHandler(ToolListChangedNotificationSchema, user.toolsChanged);
  // Over HTTP+SSE, onprogress misses the notifications that the client reads together with the result.
  if (sse) client.setNotificationHandler(ProgressNotificationSchema, ({ params }) => user.progress(params));
  const transport = sse ? new SSEClientTransport(url) : new StreamableHTTPClientTransport(url, { reconnectionOptions });
  await client.connect(transport);
  return {
    revision: transport._protocolVersion, // SSEClientTransport has no getter
    listTools: () => client.listTools(),
    callTool: (params, options) => client.callTool(params, undefined, options),
  };
}
