import assert from "node:assert/strict";
import { httpSSE, pageTest, stateless, streamable, withSessions } from "./page.mjs";

const progressRows = (ui) =>
  ui.page.locator("#log tr.event", { hasText: "notifications/progress" }).evaluateAll((rows) =>
    rows.map(({ cells: [kind, id, data] }) => ({ step: JSON.parse(data.textContent).params.progress, id: id.title, replayed: kind.textContent === "replayed" })),
  );

// serverCounts resolves when the server has made a count of its own. Reading the page's stream instead would add a priming event to it.
async function serverCounts(server, args) {
  const _meta = { "io.modelcontextprotocol/protocolVersion": stateless, "io.modelcontextprotocol/clientCapabilities": {} };
  const response = await fetch(`${server.url}mcp`, {
    method: "POST",
    headers: { "Content-Type": "application/json", "MCP-Protocol-Version": stateless, "Mcp-Method": "tools/call", "Mcp-Name": "count" },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "count", arguments: args, _meta } }),
  });
  assert.match(await response.text(), /counted/);
}

for (const revision of withSessions) {
  pageTest("a cut count is resumed with no step lost or repeated", { revision }, async (ui, server) => {
    await ui.connect();
    const card = await ui.call("count", { n: 9000, interval_ms: 150 });
    await card.sees(".steps");
    await ui.pressFor("Cut", "cut");
    await card.state("disconnected");
    await ui.sees("#log tr.note", "dropped its connections");
    const before = await progressRows(ui);
    await serverCounts(server, { n: 6, interval_ms: 150 }); // The cut count keeps pace with this one.

    await ui.pressFor("Resume", "connected");
    await card.state("running");
    await ui.sees("#log tr.replayed ~ tr.event:not(.replayed)", "notifications/progress");
    const rows = await progressRows(ui);
    assert.deepEqual(rows.map((row) => row.step), rows.map((_, i) => i + 1));
    for (const row of rows) assert.match(row.id, /^session_.+_\d+$/);
    assert.equal(rows.findIndex((row) => row.replayed), before.length, "the replay begins at the cut");
    assert.match(rows.map((row) => (row.replayed ? "r" : "l")).join(""), /^l+r+l+$/, "live, replayed, and live again");

    await ui.pressFor("End session", "ended");
    await card.outcome();
    await (await ui.call("echo")).ends("failed", /The session is gone\. \(HTTP 404: .*session/);
  });

  pageTest("an answer during a cut is delivered, and Resume brings the result", { revision }, async (ui) => {
    await ui.connect();
    const card = await ui.call("confirm");
    await ui.sees(".question");
    await ui.pressFor("Cut", "cut");
    await ui.press("Accept");
    await ui.page.locator(".question").waitFor({ state: "detached" });
    await card.state("disconnected");
    await ui.press("Resume");
    assert.equal(await card.result(), "accept");
  });
}

pageTest("Resume says so when more was sent during a cut than the server keeps", { revision: httpSSE }, async (ui, server) => {
  await ui.connect();
  const session = await ui.page.textContent("#session");
  await ui.pressFor("Cut", "cut");
  const params = { name: "echo", arguments: { text: "x".repeat(1 << 20) } };
  for (let i = 0; i < 40; i++) { // A stream keeps 8 MiB. The margin is for the last calls, which may still be running.
    const response = await fetch(`${server.url}mcp?sessionId=${session}`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ jsonrpc: "2.0", id: `other ${i}`, method: "tools/call", params }),
    });
    assert.equal(response.status, 202, await response.text());
  }
  await ui.pressFor("Resume", "connected");
  await ui.sees("#problem", /could not send everything.*lost \d+ events/);
  assert.equal(await ui.result("echo"), "Hello");
});

pageTest("a call that is cut before its first event says that it cannot be resumed", { revision: streamable }, async (ui, server) => {
  await ui.connect();
  server.signal("SIGSTOP"); // This holds the call in its first 250 ms, however slow the browser is.
  const card = await ui.call("count");
  await ui.pressFor("Cut", "cut");
  server.signal("SIGCONT");
  await ui.pressFor("Resume", "connected");
  await card.ends("failed", /cannot be resumed/);
  assert.equal(await ui.result("echo"), "Hello");
});

pageTest("a cut withdraws a question, and no answer is sent", { revision: stateless }, async (ui) => {
  await ui.connect();
  const card = await ui.call("confirm");
  await card.state("asking");
  await ui.pressFor("Cut", "cut");
  await card.sees(".withdrawn", "The question was withdrawn: Go ahead?");
  await card.ends("cancelled", /cut/);
  assert.equal(await ui.button("Accept").count(), 0);
  await ui.sees("#log tr.note");
  assert.equal(await ui.count("#log tr", "inputResponses"), 0);
});

for (const [revision, args] of [[stateless, []], [streamable, ["-sessionless"]]]) {
  pageTest("without a session a cut cancels the call, and the page says why", { revision, args }, async (ui) => {
    await ui.connect();
    const card = await ui.call("count", { n: 9000, interval_ms: 100 });
    await card.sees(".steps");
    await ui.pressFor("Cut", "cut");
    await card.ends("cancelled", /has no session/);
    await ui.sees("#about", "no sessions and no event ids");
    assert.equal(await ui.button(/Resume|End session/).count(), 0);
    await ui.pressFor("Reconnect", "connected");
    assert.equal(await ui.result("echo"), "Hello");
  });
}
