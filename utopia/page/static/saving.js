// Reading and replacing the server's documents: `frames/N`, `regions` and `classes`.

const RETRY_MILLISECONDS = 1500;
const MOST_KEEPALIVE_BYTES = 16_000; // browsers allow 64 KB at a time to outlive the page
const STOPPED = "`utopia label` has stopped. Run it again, and this page goes on.";

export async function ask(path, options) {
  const response = await fetch(path, options).catch(() => Promise.reject(new Error(STOPPED)));
  if (response.ok) return response;
  throw Object.assign(new Error(await response.text()), { isRefusal: [400, 409, 413].includes(response.status) });
}

export const askJson = async (path, options) => (await ask(path, options)).json();

export class Saving {
  /** Why changes are waiting to be sent again, or null. */
  fault = null;
  #tab = crypto.randomUUID();
  #serial = 0;
  #revisions = new Map();
  #unsaved = new Map(); // each document's newest change, until the server has it
  #requests = new Set();
  #timer = null;

  constructor({ onStatus, onRefusal }) {
    Object.assign(this, { onStatus, onRefusal });
  }

  get isSaved() {
    return !this.#unsaved.size;
  }

  /** Resolves when each change so far has been tried. */
  settled() {
    return Promise.all(this.#requests);
  }

  /** The server's document, under any change that it does not have yet. `isStale`: someone else has changed it. */
  async read(path) {
    await this.settled();
    const document = await askJson(path);
    if (this.#unsaved.has(path)) return { ...document, content: this.#unsaved.get(path).content, new: false };
    const isStale = this.#revisions.has(path) && this.#revisions.get(path) !== document.revision;
    this.#revisions.set(path, document.revision);
    return { ...document, isStale };
  }

  write(path, content) {
    this.#unsaved.set(path, { content, serial: ++this.#serial });
    if (!this.fault) this.#start(path);
    this.onStatus();
  }

  #start(path) {
    const request = this.#send(path, this.#unsaved.get(path)).finally(() => this.#requests.delete(request));
    this.#requests.add(request);
    return request;
  }

  async #send(path, change) {
    const body = JSON.stringify({ ...change, revision: this.#revisions.get(path), tab: this.#tab });
    const headers = { "Content-Type": "application/json" };
    const isNewest = () => this.#unsaved.get(path) === change;
    try {
      const keepalive = body.length < MOST_KEEPALIVE_BYTES;
      const { revision } = await askJson(path, { method: "PUT", headers, body, keepalive });
      if (isNewest()) {
        this.#revisions.set(path, revision);
        this.#unsaved.delete(path);
      }
    } catch (error) {
      if (isNewest() && error.isRefusal) {
        this.#unsaved.delete(path);
        this.onRefusal(path, error.message);
      } else if (isNewest()) {
        this.fault = error.message;
        this.#timer ??= setTimeout(() => this.#retry(), RETRY_MILLISECONDS);
      }
    }
    if (this.isSaved) this.fault = null;
    this.onStatus();
  }

  async #retry() {
    // One at a time, so that a new class arrives before its boxes.
    const paths = [...this.#unsaved.keys()].sort((a, b) => (b === "classes") - (a === "classes"));
    for (const path of paths) if (this.#unsaved.has(path)) await this.#start(path);
    this.#timer = this.isSaved ? null : setTimeout(() => this.#retry(), RETRY_MILLISECONDS);
  }
}
