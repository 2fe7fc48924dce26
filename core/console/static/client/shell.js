// A login shell in a sandbox: its output in, and keys and sizes out, each in order.

import { ApiError, call, get } from "./api.js";
import { stream } from "./sse.js";
import { sleep } from "./waiting.js";

const COMMAND = ["/bin/bash", "-l"];
const RETRY_MS = 1000;
const MAX_UNSENT_BYTES = 2 ** 20;

export class Shell {
  #sandbox;
  #seemsRunning;
  #onConnection; // Called when `isCutOff` may have changed.
  #id = null; // From its start to its end.
  #wasStopped = false; // Its output has said that the sandbox is not running.
  #closed = new AbortController();
  #isListening = false;
  #unsent = []; // Bytes stay here until the server has said that the shell has them.
  #offset = 0; // How many bytes went before those.
  #size = null;
  #isSending = false;

  /** A request can wake a sandbox, so none goes to the guest unless `seemsRunning()`. */
  constructor(sandboxPath, seemsRunning, onConnection) {
    this.#onConnection = onConnection;
    this.#sandbox = sandboxPath;
    this.#seemsRunning = seemsRunning;
  }

  /** Starts it and yields its events up to "exit", resuming after a pause or a lost connection. */
  async *run(size) {
    const { signal } = this.#closed;
    let after;
    while (!signal.aborted) {
      try {
        for await (const event of this.#id ? this.#resume(after) : this.#start(size)) {
          after = event.number;
          if (event.type === "exit") this.#id = null;
          yield event;
          if (event.type === "exit") return;
        }
      } catch (error) {
        if (!signal.aborted && !(this.#id && mayPass(error))) throw error;
        this.#wasStopped ||= error.code === "not_running";
      }
      this.#isListening = false;
      this.#onConnection();
      if (!signal.aborted) await sleep(RETRY_MS);
    }
  }

  /** Returns false if too much is waiting. While the sandbox is stopped, keys are ignored. */
  type(bytes) {
    const waiting = this.#unsent.reduce((sum, each) => sum + each.length, 0);
    if (waiting + bytes.length > MAX_UNSENT_BYTES) return false;
    if (this.#seemsRunning()) this.#unsent.push(bytes);
    this.#send();
    return true;
  }

  /** Whether it has started, and its output cannot be heard just now. */
  get isCutOff() {
    return Boolean(this.#id) && !this.#isListening;
  }

  resize(size) {
    this.#size = size;
    this.#send();
  }

  close() {
    this.#closed.abort();
    if (this.#isReachable) {
      const options = { json: { signal: "SIGHUP" }, keepalive: true };
      call("POST", `${this.#path}/signal`, options).catch(() => {});
    }
    this.#id = null;
  }

  get #path() {
    return `${this.#sandbox}/commands/${this.#id}`;
  }

  get #isReachable() {
    return this.#id && !this.#wasStopped && this.#seemsRunning();
  }

  /** A shell that is closed as it starts can be ended only once its id has come. */
  async *#start(terminal) {
    const connection = new AbortController();
    // A browser slows a hidden tab down, which must not hold up the programs in its terminal.
    const json = { command: COMMAND, terminal, lossless: false };
    const options = { json, signal: connection.signal };
    for await (const event of stream("POST", `${this.#sandbox}/commands`, options)) {
      if (event.type === "started") {
        this.#id = event.id;
        if (this.#closed.signal.aborted) return this.close();
        this.#closed.signal.addEventListener("abort", () => connection.abort());
        this.#listen();
      }
      yield event;
    }
  }

  /** Yields nothing if it is too early. A hidden tab hears of no pause, so this asks. */
  async *#resume(after) {
    const { signal } = this.#closed;
    if (!this.#seemsRunning() || (await get(this.#sandbox, { signal })).state !== "running") return;
    if (this.#wasStopped) {
      const { items } = await get(`${this.#sandbox}/commands`, { signal });
      if (!items.some(({ id }) => id === this.#id)) {
        throw new ApiError({ message: "the sandbox has started again without it" });
      }
    }
    yield* stream("GET", `${this.#path}/output`, { after, signal, onOpen: () => this.#listen() });
  }

  /** Waiting keys go only now, because a guest discards the output that nobody listens to. */
  #listen() {
    [this.#isListening, this.#wasStopped] = [true, false];
    this.#onConnection();
    this.#send();
  }

  /** What is typed during one request goes in the next. Its offset makes a repeat harmless. */
  async #send() {
    if (this.#isSending) return;
    this.#isSending = true;
    while (this.#isListening && this.#isReachable && (this.#size || this.#unsent.length)) {
      await (this.#size ? this.#sendSize() : this.#sendKeys()).catch(() => sleep(RETRY_MS));
    }
    this.#isSending = false;
  }

  async #sendSize() {
    const json = this.#size;
    await this.#deliver("PUT", "size", { json });
    if (this.#size === json) this.#size = null;
  }

  async #sendKeys() {
    const [body, count] = [new Blob(this.#unsent), this.#unsent.length];
    await this.#deliver("POST", "input", { body, query: { offset: this.#offset } });
    this.#unsent.splice(0, count);
    this.#offset += body.size;
  }

  /** Throws only if a repeat may succeed. The output's stream reports whatever else is wrong. */
  async #deliver(method, part, options) {
    try {
      await call(method, `${this.#path}/${part}`, { ...options, signal: this.#closed.signal });
    } catch (error) {
      if (mayPass(error)) throw error;
    }
  }
}

/** Any other kind of error is the browser's, for a connection that broke. */
const mayPass = (error) =>
  !(error instanceof ApiError) || error.retry || error.code === "not_running";
