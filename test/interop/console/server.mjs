import { spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";

// A Server is a process that a test can stop, and start again at the same address. It is killed when the test ends.
export class Server {
  #program;
  #args;
  #port;
  #child;
  #exit;
  #stderr = "";

  static async start(t, args = [], program = process.env.FULL) {
    const server = new Server();
    server.#program = program;
    server.#args = args;
    const kill = () => server.signal("SIGKILL");
    process.on("exit", kill);
    t.after(async () => {
      await server.stop("SIGKILL");
      process.off("exit", kill);
    });
    // The system gives no connection a port this low, so it stays free while the server is down.
    for (let attempts = 10; ; attempts--) {
      server.#port = randomInt(10_000, 30_000);
      try {
        await server.start();
        return server;
      } catch (error) {
        if (attempts === 0 || !error.message.includes("address already in use")) throw error;
      }
    }
  }

  get url() {
    return `http://127.0.0.1:${this.#port}/`;
  }

  // start resolves when the server has printed its address.
  async start() {
    this.#stderr = "";
    this.#child = spawn(this.#program, ["-addr", `127.0.0.1:${this.#port}`, ...this.#args], { stdio: ["ignore", "pipe", "pipe"] });
    this.#child.stderr.on("data", (text) => (this.#stderr += text));
    this.#exit = once(this.#child, "close");
    const started = await Promise.race([once(this.#child.stdout, "data").then(() => true), this.#exit.then(() => false)]);
    if (!started) throw new Error(`the server did not start: ${this.#stderr}`);
  }

  signal(name) {
    this.#child?.kill(name);
  }

  // stop resolves to the exit code.
  async stop(signal) {
    this.signal(signal);
    return (await this.#exit)[0];
  }
}
