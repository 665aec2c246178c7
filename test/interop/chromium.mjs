// Starts the chromium that is installed: the one that $CHROMIUM names, or else one on PATH.
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

function findChromium() {
  const names = process.env.CHROMIUM ? [process.env.CHROMIUM] : ["chromium", "chromium-browser", "google-chrome"];
  const folders = (process.env.PATH ?? "").split(delimiter);
  const found = names.flatMap((name) => (/[\\/]/.test(name) ? name : folders.map((folder) => join(folder, name)))).find(existsSync);
  if (!found) throw new Error(`found no ${names.join(" or ")}: install chromium, or set CHROMIUM to its path`);
  return found;
}

// launch starts a headless browser that can reach only loopback.
export function launch() {
  return chromium.launch({
    executablePath: findChromium(),
    args: [
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-sync",
      "--disable-quic",
      "--disable-gpu",
      "--no-first-run",
      "--no-proxy-server",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
    ],
  });
}

// withPage opens url in a new headless browser, returns what use(page) does, and closes the browser.
// The page's console goes to stderr, since that is the only place where a browser explains a CORS failure.
export async function withPage(url, use) {
  const browser = await launch();
  try {
    const page = await browser.newPage();
    page.on("console", (message) => console.error("page:", message.text()));
    page.on("pageerror", (error) => console.error("page:", error));
    await page.goto(url);
    return await use(page);
  } finally {
    await browser.close();
  }
}
