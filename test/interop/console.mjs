// node console.mjs PAGE SCENARIO REVISION [TEXT] works the console of examples/full, and prints what it saw as JSON.
import { withPage } from "./chromium.mjs";

const [url, scenario, revision, text] = process.argv.slice(2);

async function use(page) {
  const seen = { requests: [], faults: [] };
  page.setDefaultTimeout(30_000);
  page.on("request", (request) => seen.requests.push(request.url()));
  page.on("pageerror", (error) => seen.faults.push(error.message));
  page.on("console", (message) => /Content.Security.Policy|Trusted/.test(message.text()) && seen.faults.push(message.text()));
  await page.reload(); // so that the listeners see the page load

  const press = (name) => page.getByRole("button", { name, exact: true, disabled: false }).press("Enter");
  const state = (name) => page.locator(`#state[data-state="${name}"]`).waitFor();
  const row = (hasText) => page.locator("#log tr", { hasText }).first().waitFor();
  const filled = (selector) => page.locator(`${selector}:not(:empty)`).textContent();
  const call = async (name) => (await press(name), filled("#result"));
  const connect = async () => (await press("Connect"), state("connected"));
  const countAndCut = async () => {
    await page.fill("#n", "12");
    await page.fill("#interval", "400");
    await press("count");
    await row('"progress":2,');
    await press("Cut");
    await state("cut");
  };
  const progress = () =>
    page.locator("#log tr.event", { hasText: "notifications/progress" }).evaluateAll((rows) =>
      rows.map(({ cells: [kind, id, data] }) => ({ step: JSON.parse(data.textContent).params.progress, id: id.title, replayed: kind.textContent === "replayed" })),
    );

  const scenarios = {
    async tools() {
      await connect();
      await page.fill("#text", text);
      seen.results = [await call("echo")];
      seen.elements = await page.locator("#result *, #log td *").count();
      await page.fill("#n", "3");
      await page.fill("#interval", "1");
      seen.results.push(await call("count"));
      seen.bar = await page.locator("#progress").evaluate((bar) => bar.position);
      for (const answer of ["Accept", "Decline"]) {
        await press("confirm");
        seen.question = await filled(".question span");
        seen.results.push(await call(answer));
      }
      seen.results.push(await call("announce"));
      await row("notifications/tools/list_changed");
      await row("keep-alive");
      seen.kinds = await page.locator("#log td:first-child").allTextContents();
    },

    async resume() {
      await connect();
      await countAndCut();
      seen.beforeCut = (await progress()).length;
      await page.waitForTimeout(1000); // the gap in which the server counts on unheard
      seen.results = [await call("Resume")];
      seen.progress = await progress();
      await press("End session");
      await state("ended");
      await press("echo");
      seen.problem = await filled("#problem");
    },

    async cut() {
      await connect();
      await countAndCut();
      seen.disabled = await page.locator("button:disabled").allTextContents();
      seen.about = await filled("#about");
      await connect();
      seen.results = [await call("echo")];
    },

    async refused() {
      await press("Connect");
      seen.problem = await filled("#problem");
    },
  };
  await page.selectOption("#generation", revision);
  try {
    await scenarios[scenario]();
  } catch (error) {
    console.error(await page.locator("body").innerText());
    throw error;
  }
  return seen;
}

console.log(JSON.stringify(await withPage(url, use)));
