// Lets a Go test drive a TypeScript client, by one JSON message a line on stdin
// and stdout. client_driver_test.go has the other end, and the types of the messages.
import { createInterface } from 'node:readline';

const say = (message) => process.stdout.write(JSON.stringify(message) + '\n');
const aborts = new Map();
let client, question;

const user = {
  progress: ({ progress }) => void say({ op: 'progress', step: progress }),
  toolsChanged: () => void say({ op: 'toolsChanged' }),
  elicit: () => new Promise((resolve, reject) => {
    question = { resolve, reject };
    say({ op: 'elicit' });
  }),
};

const requests = {
  async connect({ setup }) {
    const { connect } = await import(`./${setup.script}`);
    // Streams older than 2025-11-25 give no retry hint, and the default of 1 s would hide a loop.
    const reconnectionOptions = { initialReconnectionDelay: setup.retryMS, maxReconnectionDelay: 30000, reconnectionDelayGrowFactor: 1.5, maxRetries: 2 };
    client = await connect({ ...setup, url: new URL(setup.url), reconnectionOptions }, user);
    return { text: client.revision };
  },
  async tools() {
    return { tools: (await client.listTools()).tools.map((tool) => tool.name) };
  },
  async call({ id, tool, args }) {
    const abort = new AbortController();
    aborts.set(id, abort);
    const result = await client.callTool({ name: tool, arguments: args }, { signal: abort.signal, onprogress: user.progress });
    return { text: result.content[0].text };
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const message = JSON.parse(line);
  const { op, id, text, error } = message;
  if (op === 'cancel') aborts.get(id)?.abort();
  else if (op === 'answer' && error) question.reject(new Error(error));
  else if (op === 'answer') question.resolve({ action: text });
  else requests[op](message).catch((error) => ({ error: String(error) })).then((reply) => say({ op: 'reply', id, ...reply }));
}
process.exit();
