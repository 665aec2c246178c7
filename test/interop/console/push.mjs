import assert from "node:assert/strict";
import { pageTest } from "./page.mjs";

pageTest("after a restart the page says so, and counts down in a new session", { program: process.env.PUSH }, async (ui, server) => {
  await ui.button("Count down").waitFor();
  await server.stop("SIGINT");
  await ui.sees("[role=status]", "Not connected");
  assert.equal(await ui.button("Count down").count(), 0, "the button is disabled");

  await server.start();
  await ui.sees("pre", "the session is gone");
  await ui.press("Count down");
  await ui.sees("pre", /\)\s+3\s/);
});
