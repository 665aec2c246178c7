// node browser.mjs PAGE SCENARIO ENDPOINT [SESSION] runs a scenario in that page, and prints what it saw as JSON.
import { withPage } from "./chromium.mjs";

// inPage runs in the browser, so it can use nothing else in this file.
function inPage([scenario, endpoint, knownSession]) {
  const request = (method, params) => JSON.stringify({ jsonrpc: "2.0", id: 1, method, params });
  const initialize = request("initialize", { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "page", version: "1" } });
  const echo = { name: "echo", arguments: { text: "from a page" } };
  const post = (body, headers) =>
    fetch(endpoint, { method: "POST", body, headers: { "Content-Type": "application/json", Accept: "application/json, text/event-stream", ...headers } });
  const outcome = (response) => response.then((r) => r.type, (error) => error.name);

  const scenarios = {
    async session() {
      const opened = await post(initialize);
      const session = opened.headers.get("Mcp-Session-Id");
      const revision = opened.headers.get("MCP-Protocol-Version");
      const headers = { "Mcp-Session-Id": session, "MCP-Protocol-Version": revision };
      const initialized = await post(JSON.stringify({ jsonrpc: "2.0", method: "notifications/initialized" }), headers);
      // Clients listen, and a stream that is open at the same URL involves the browser's cache.
      const listen = () => fetch(endpoint, { headers: { ...headers, Accept: "text/event-stream" } });
      const replaced = await listen();
      const listening = await listen();
      await replaced.text();
      const result = await (await post(request("tools/call", echo), headers)).text();
      const deleted = await fetch(endpoint, { method: "DELETE", headers });
      await listening.text();
      const after = await post(request("ping"), headers);
      return { session, revision, result, statuses: [opened, initialized, replaced, listening, deleted, after].map((r) => r.status) };
    },

    async stateless() {
      const _meta = { "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {} };
      const headers = { "MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": "echo", "Mcp-Param-Region": "eu" };
      return (await post(request("tools/call", { ...echo, _meta }), headers)).text();
    },

    async foreign() {
      const source = new EventSource(endpoint);
      return {
        eventSource: await new Promise((resolve) => (source.onopen = source.onerror = (event) => resolve(event.type))),
        initialize: await outcome(post(initialize)),
        delete: await outcome(fetch(endpoint, { method: "DELETE", headers: { "Mcp-Session-Id": knownSession } })),
        withoutPreflight: await outcome(fetch(endpoint, { method: "POST", mode: "no-cors", body: initialize })),
      };
    },

    // The page's own server cuts the connection at /cut, and has events sent while there is none.
    async reconnect() {
      const seen = { opens: 0, endpoints: 0, progress: [] };
      const source = new EventSource(endpoint);
      let target, accepted;
      const send = (body) => fetch(target, { method: "POST", body, headers: { "Content-Type": "application/json" } });
      source.onopen = () => seen.opens++;
      source.addEventListener("endpoint", (event) => {
        seen.endpoints++;
        target = new URL(event.data, endpoint);
        accepted = send(initialize);
      });
      await new Promise((resolve, reject) => {
        const afterEachResponse = [
          () => accepted.then(() => fetch("/cut" + target.search, { method: "POST" })), // or the browser would repeat the POST
          () => send(request("tools/call", echo)),
          (message) => resolve((seen.result = JSON.stringify(message))),
        ];
        source.onerror = () => source.readyState === EventSource.CLOSED && reject(new Error("EventSource gave up"));
        source.onmessage = (event) => {
          const message = JSON.parse(event.data);
          if (message.method) seen.progress.push(message.params.progress);
          else afterEachResponse.shift()(message);
        };
      });
      source.close();
      return seen;
    },

    async challenge() {
      const refused = await post(initialize, { Authorization: "Bearer expired" });
      const admitted = await post(initialize, { Authorization: "Bearer fresh" });
      return { challenge: refused.headers.get("WWW-Authenticate"), statuses: [refused.status, admitted.status] };
    },

    async discover() {
      const refused = await post(initialize);
      const [, url] = refused.headers.get("WWW-Authenticate").match(/resource_metadata="([^"]+)"/);
      const metadata = await fetch(url, { headers: { "MCP-Protocol-Version": "2025-11-25" } }); // the header causes a preflight
      return { status: refused.status, metadata: await metadata.json() };
    },
  };
  const late = new Promise((_, reject) => setTimeout(reject, 30_000, new Error(`${scenario} did not finish`)));
  return Promise.race([scenarios[scenario](), late]);
}

const [url, ...args] = process.argv.slice(2);
console.log(JSON.stringify(await withPage(url, (page) => page.evaluate(inPage, args))));
