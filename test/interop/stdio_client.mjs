// Connects a real client that has sampling, elicitation and roots, and makes the calls that
// stdio_test.go asks for. It prints one JSON line for each progress event and each result.
const { sdk, url, sse, revision, negotiation, root, calls } = JSON.parse(process.argv[2]);
const say = (event) => console.log(JSON.stringify(event));

const info = { name: 'stdio-test', version: '1' };
const capabilities = { sampling: {}, elicitation: {}, roots: {} };
const reconnectionOptions = { initialReconnectionDelay: 50, maxReconnectionDelay: 1000, reconnectionDelayGrowFactor: 1.5, maxRetries: 5 };
const sample = () => ({ role: 'assistant', model: 'small', content: { type: 'text', text: 'a sampled answer' } });
const elicit = () => ({ action: 'accept', content: { name: 'Ada Lovelace' } });
const roots = () => ({ roots: [{ uri: root }] });
// onprogress misses the notifications that the client reads together with the result; a handler does not.
const progress = ({ params }) => say({ step: params.progress });

async function connectSDK1() {
  const { Client } = await import('@modelcontextprotocol/sdk/client/index.js');
  const { SSEClientTransport } = await import('@modelcontextprotocol/sdk/client/sse.js');
  const { StreamableHTTPClientTransport } = await import('@modelcontextprotocol/sdk/client/streamableHttp.js');
  const types = await import('@modelcontextprotocol/sdk/types.js');
  const client = new Client(info, { capabilities });
  client.setRequestHandler(types.CreateMessageRequestSchema, sample);
  client.setRequestHandler(types.ElicitRequestSchema, elicit);
  client.setRequestHandler(types.ListRootsRequestSchema, roots);
  client.setNotificationHandler(types.ProgressNotificationSchema, progress);
  const transport = sse ? new SSEClientTransport(new URL(url)) : new StreamableHTTPClientTransport(new URL(url), { reconnectionOptions });
  await client.connect(transport);
  return [transport._protocolVersion, (params) => client.callTool(params, undefined, { onprogress() {} })];
}

async function connectSDK2() {
  const { Client, StreamableHTTPClientTransport } = await import('@modelcontextprotocol/client');
  const client = new Client(info, {
    capabilities,
    supportedProtocolVersions: revision && [revision],
    versionNegotiation: negotiation && { mode: negotiation },
  });
  client.setRequestHandler('sampling/createMessage', sample);
  client.setRequestHandler('elicitation/create', elicit);
  client.setRequestHandler('roots/list', roots);
  client.setNotificationHandler('notifications/progress', progress);
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { reconnectionOptions }));
  return [client.getNegotiatedProtocolVersion(), (params) => client.callTool(params, { onprogress() {} })];
}

const [negotiated, callTool] = await (sdk === 1 ? connectSDK1() : connectSDK2());
say({ text: negotiated });
for (const { name, arguments: args, repeatWhileError } of calls) {
  let result;
  const deadline = Date.now() + 20000;
  do result = await callTool({ name, arguments: args });
  while (repeatWhileError && result.isError && Date.now() < deadline);
  say({ text: result.content.map((part) => part.text).join('\n') });
}
process.stdout.write('', () => process.exit());
