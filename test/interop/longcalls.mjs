// Makes one long call with @modelcontextprotocol/client under revision 2026-07-28, and prints
// what happened as JSON. longcalls_test.go runs it as: node longcalls.mjs MODE URL TOOL ARGUMENTS
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { TasksClientExtension } from '@modelcontextprotocol/client/ext/tasks';

const [mode, url, name, args] = process.argv.slice(2);
const params = { name, arguments: JSON.parse(args) };
const seen = { questions: [], steps: [] };

function answer({ params: { message } }) {
  seen.questions.push(message);
  return { action: 'accept', content: { name: `${message} answer` } };
}

async function connect(...extensions) {
  const client = new Client({ name: 'longcalls', version: '1' }, {
    capabilities: { elicitation: {} }, versionNegotiation: { mode: 'auto' }, extensions,
  });
  client.setRequestHandler('elicitation/create', answer);
  await client.connect(new StreamableHTTPClientTransport(new URL(url)));
  seen.revision = client.getNegotiatedProtocolVersion();
  return client;
}

const modes = {
  async call() {
    const client = await connect();
    // The client reports each of its own rounds as progress too, with a message.
    return client.callTool(params, { onprogress: ({ progress, message }) => message || seen.steps.push(progress) });
  },
  async task() {
    const tasks = new TasksClientExtension();
    await connect(tasks);
    const { taskId } = (await tasks.callTool(params)).task;
    const onUpdate = ({ inputRequests }) => inputRequests &&
      tasks.update(taskId, Object.fromEntries(Object.entries(inputRequests).map(([key, request]) => [key, answer(request)])));
    // waitFor gives up if the cut meets one of its polls. The id is all that it needs to go on.
    const wait = () => tasks.waitFor(taskId, { onUpdate });
    return (await wait().catch(wait)).result;
  },
};

seen.text = (await modes[mode]()).content[0].text;
process.stdout.write(JSON.stringify(seen), () => process.exit());
