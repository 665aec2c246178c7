import assert from "node:assert/strict";
import { generations, httpSSE, pageTest, stateless, streamable } from "./page.mjs";

const markup = `<img src="/x" onerror="alert(1)"><b>bold</b> &amp;\nand a second line`;

for (const [revision, kind] of [[httpSSE, "endpoint"], [streamable, "priming"], [stateless, "JSON"]]) {
  pageTest("every demo tool works", { revision, args: ["-keepalive", "300ms"] }, async (ui) => {
    await ui.connect();
    assert.deepEqual(await ui.tools(), ["announce", "confirm", "count", "echo", "order"]);
    assert.equal(await ui.result("echo"), "Hello");
    assert.equal(await ui.result("echo", { text: markup }), markup);
    for (const [tool, button, want] of [["confirm", "Accept", "accept"], ["confirm", "Decline", "decline"], ["order", "Dismiss", "order 1: cancel"]]) {
      const card = await ui.call(tool);
      await ui.sees(".question", /Go ahead\?|Place order 1\?/);
      await ui.press(button);
      assert.equal(await card.result(), want);
      await ui.page.locator(".question").waitFor({ state: "detached" });
    }
    assert.equal(await ui.result("announce"), "announced");
    for (const text of ["notifications/tools/list_changed", "keep-alive", kind]) await ui.sees("#log tr", text);
    assert.equal(await ui.count("b, img"), 0, "markup stays text");
    assert.equal(await ui.count("#log .replayed, #log .refused, .withdrawn"), 0);
  });
}

for (const revision of generations) {
  pageTest("each call has its own progress and result, and can be cancelled", { revision, args: ["-grace", "1h"] }, async (ui, server) => {
    await ui.connect();
    const long = await ui.call("count", { n: 9000, interval_ms: 100 });
    const short = await ui.call("count", { n: 3, interval_ms: 1 });
    assert.equal(await short.result(), "counted 3");
    await long.sees(".steps", /^\d+ \/ 9000$/);
    await long.state("running");
    await short.sees(".steps", /^3 \/ 3$/);
    assert.equal(await short.root.locator("progress").evaluate((bar) => bar.position), 1);

    await long.cancel();
    await long.ends("cancelled", /You cancelled/);
    if (revision !== stateless) {
      const asking = await ui.call("order");
      await ui.sees(".question");
      await asking.cancel();
      await ui.sees(".withdrawn", "Place order 1?");
    }
    await ui.state("connected");
    assert.equal(await server.stop("SIGINT"), 0, "the server has no call left to wait for");
  });
}

for (const revision of [httpSSE, stateless]) {
  pageTest("seven open questions can be answered", { revision }, async (ui) => {
    await ui.connect();
    const cards = [];
    for (let i = 0; i < 7; i++) {
      cards.push(await ui.call("confirm"));
      await ui.page.locator(".question").nth(i).waitFor();
    }
    for (let i = 0; i < 7; i++) await ui.press("Accept");
    for (const card of cards) assert.equal(await card.result(), "accept");
  });
}

pageTest("a fifth open question is refused with the reason, and the four can be answered", { revision: streamable }, async (ui) => {
  await ui.connect();
  const cards = [];
  for (let i = 0; i < 4; i++) {
    cards.push(await ui.call("confirm"));
    await cards[i].state("asking");
  }
  await ui.submit("confirm");
  await ui.sees("#call-problem", /4 calls are running.*only six/);
  assert.equal(await ui.count(".call"), 4);
  for (const card of cards) {
    await card.press("Accept");
    assert.equal(await card.result(), "accept");
  }
  assert.equal(await ui.result("echo"), "Hello");
});

pageTest("count refuses an interval past time.Duration", {}, async (ui) => {
  await ui.connect();
  await (await ui.call("count", { n: 1, interval_ms: "9223372036855" })).ends("failed", /interval_ms must be at most 9223372036854/);
  await ui.submit("count", { interval_ms: "9223372036854775807" });
  await ui.sees("#call-problem", /interval_ms: 9223372036854775807 is too large/);
});
