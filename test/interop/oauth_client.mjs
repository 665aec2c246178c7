// node oauth_client.mjs CLIENT ENDPOINT BROWSER calls two tools with a client that knows only ENDPOINT, and prints
// their results as JSON. BROWSER stands for the user: it takes an authorization URL, and answers with the callback's query.
import * as v2 from "@modelcontextprotocol/client";
import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [name, endpoint, browser] = process.argv.slice(2);
const sdk = name === "sdk1" ? { Client, StreamableHTTPClientTransport, UnauthorizedError } : v2;

const saved = {};
const authProvider = {
  redirectUrl: `${browser}/callback`,
  clientMetadata: { redirect_uris: [`${browser}/callback`], token_endpoint_auth_method: "none", application_type: "native" },
  async redirectToAuthorization(url) {
    const response = await fetch(browser, { method: "POST", body: url.href });
    saved.callback = new URLSearchParams(await response.text());
  },
};
for (const key of ["clientInformation", "tokens", "codeVerifier", "discoveryState"]) {
  authProvider[key] = () => saved[key];
  authProvider[`save${key[0].toUpperCase()}${key.slice(1)}`] = (value) => void (saved[key] = value);
}

let client, transport;

// authorized runs step, and runs it once more if the user had to be asked first.
async function authorized(step) {
  try {
    return await step();
  } catch (error) {
    if (!(error instanceof sdk.UnauthorizedError)) throw error;
    await transport.finishAuth(name === "sdk1" ? saved.callback.get("code") : saved.callback);
    return step();
  }
}

await authorized(() => {
  client = new sdk.Client({ name, version: "1" }, name === "sdk2-negotiating" ? { versionNegotiation: { mode: "auto" } } : {});
  transport = new sdk.StreamableHTTPClientTransport(new URL(endpoint), { authProvider });
  return client.connect(transport);
});
const echo = await client.callTool({ name: "echo", arguments: { text: "signed in" } });
const count = await authorized(() => client.callTool({ name: "count", arguments: { n: 2 } }));
console.log(JSON.stringify({ revision: transport.protocolVersion, results: [echo.content[0].text, count.content[0].text] }));
await client.close();
