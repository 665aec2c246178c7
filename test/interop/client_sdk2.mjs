// @modelcontextprotocol/client 2.x, for client_driver.mjs.
import { Client, SSEClientTransport, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';

export async function connect({ url, sse, revision, negotiation, reconnectionOptions }, user) {
  const client = new Client({ name: 'sdk2', version: '1' }, {
    capabilities: { elicitation: {} },
    supportedProtocolVersions: revision && [revision],
    versionNegotiation: negotiation && { mode: negotiation },
  });
  client.setRequestHandler('elicitation/create', user.elicit);
  client.setNotificationHandler('notifications/tools/list_changed', user.toolsChanged);
  // Over HTTP+SSE, onprogress misses the notifications that the client reads together with the result.
  if (sse) client.setNotificationHandler('notifications/progress', ({ params }) => user.progress(params));
  await client.connect(sse ? new SSEClientTransport(url) : new StreamableHTTPClientTransport(url, { reconnectionOptions }));
  if (client.getProtocolEra() === 'modern') await client.listen({ toolsListChanged: true });
  return {
    revision: client.getNegotiatedProtocolVersion(),
    listTools: () => client.listTools(),
    callTool: (params, options) => client.callTool(params, options),
  };
}
