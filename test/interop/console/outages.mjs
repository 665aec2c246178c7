import assert from "node:assert/strict";
import { generations, pageTest, stateless, streamable, withSessions } from "./page.mjs";

for (const signal of ["SIGINT", "SIGKILL"]) {
  pageTest(`after ${signal} and a start, there is a notice, and Reconnect hears broadcasts again`, { revision: stateless }, async (ui, server) => {
    await ui.connect();
    await server.stop(signal);
    await ui.state("interrupted");
    await ui.sees("#notice", /Broadcasts may be missed until you press Reconnect/);
    await ui.press("Reconnect");
    await ui.sees("#problem", "cannot be reached");

    await server.start();
    await ui.pressFor("Reconnect", "connected");
    assert.equal(await ui.count("#notice:visible, #problem:visible"), 0);
    await ui.result("announce");
    await ui.sees("#log tr.event", "notifications/tools/list_changed");
  });
}

for (const revision of withSessions) {
  for (const signal of ["SIGINT", "SIGKILL"]) {
    pageTest(`after ${signal} and a start, Resume says that the session is gone`, { revision }, async (ui, server) => {
      await ui.connect();
      const card = signal === "SIGKILL" && (await ui.call("confirm"));
      if (card) await ui.sees(".question");
      await server.stop(signal);
      await ui.state("interrupted");
      await ui.press("Resume");
      await ui.sees("#problem", "cannot be reached");

      await server.start();
      await ui.pressFor("Resume", "gone");
      await ui.sees("#problem", /The session is gone.*Press Connect/);
      if (card) await card.ends("failed", /The session is gone/);
      assert.equal(await ui.button(/Resume|Accept/).count(), 0);
      await ui.connect();
      assert.equal(await ui.result("echo"), "Hello");
    });
  }

  pageTest("a session in Redis is resumed after a restart", { revision, args: ["-redis", process.env.REDIS] }, async (ui, server) => {
    await ui.connect();
    const session = await ui.page.textContent("#session");
    await server.stop("SIGINT");
    await ui.state("interrupted");
    await server.start();
    await ui.pressFor("Resume", "connected");
    await ui.result("announce");
    await ui.sees("#log tr.event", "notifications/tools/list_changed");
    assert.equal(await ui.page.textContent("#session"), session);
  });
}

for (const revision of generations) {
  pageTest("a count gets its result although the server is told to stop", { revision }, async (ui, server) => {
    await ui.connect();
    const card = await ui.call("count", { n: 8, interval_ms: 150 });
    await card.sees(".steps");
    assert.equal(await server.stop("SIGINT"), 0);
    assert.equal(await card.result(), "counted 8");
    await ui.state("interrupted");
  });

  pageTest("a Connect that is never answered can be cancelled", { revision }, async (ui, server) => {
    server.signal("SIGSTOP");
    await ui.pressFor("Connect", "connecting");
    await ui.pressFor("Cancel", "not connected");
    server.signal("SIGCONT");
    await ui.connect();
    assert.equal(await ui.result("echo"), "Hello");

    await ui.pressFor("Cut", "cut");
    server.signal("SIGSTOP");
    await ui.pressFor(/Resume|Reconnect/, "resuming");
    await ui.pressFor("Cancel", "cut");
    server.signal("SIGCONT");
    await ui.pressFor(/Resume|Reconnect/, "connected");
    assert.equal(await ui.result("echo"), "Hello");
  });
}

// A question holds the call open until the listening stream has certainly ended.
pageTest("a call keeps its stream when a stopping server ends the listening one", { revision: streamable }, async (ui, server) => {
  await ui.connect();
  const card = await ui.call("order");
  await card.state("asking");
  const stopped = server.stop("SIGINT");
  await ui.state("interrupted");
  await card.press("Accept");
  assert.equal(await card.result(), "order 1: accept");
  assert.equal(await stopped, 0);
});

pageTest("an answer that does not arrive is not taken for sent", { revision: streamable }, async (ui, server) => {
  await ui.connect();
  const card = await ui.call("confirm");
  await card.state("asking");
  await server.stop("SIGKILL");
  await card.press("Accept");
  await card.sees(".question", "The answer was not delivered. The server cannot be reached.");
});
