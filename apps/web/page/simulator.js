// The page's side of a worker that runs the simulator.

class Refusal extends Error {
  /** @param {Problem} problem */
  constructor({ key, message }) {
    super(message);
    this.key = key;
  }
}

/** A request was stopped, or a newer one took its place. */
class Stopped extends Error {}

/** @param {unknown} error @returns {Problem} */
function problemOf(error) {
  return error instanceof Refusal ? error : { key: "", message: String(error) };
}

/** Takes gzipped data in base 64, of either alphabet. @param {string} packed */
function unpack(packed) {
  const letters = atob(packed.replaceAll("-", "+").replaceAll("_", "/"));
  const bytes = new Uint8Array(letters.length).map((_, at) => letters.charCodeAt(at));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

class Simulator {
  static #wasm = unpack(bundled.wasm).arrayBuffer().then(WebAssembly.compile);
  static #source = URL.createObjectURL(new Blob([bundled.worker], { type: "text/javascript" }));

  /** @type {Promise<Worker> | undefined} */
  #worker;
  /** @type {((error: Error) => void) | undefined} */
  #rejectCurrent;
  /** Is called with the stage of long work, and the share of it that is done. */
  onProgress = (/** @type {string} */ _stage, /** @type {number} */ _share) => {};

  /** The simulator cannot be interrupted, so a busy worker is ended, and the next request starts another. */
  stop() {
    if (!this.#rejectCurrent) return;
    this.#rejectCurrent(new Stopped());
    this.#discardWorker();
  }

  #discardWorker() {
    this.#worker?.then((worker) => worker.terminate());
    this.#worker = this.#rejectCurrent = undefined;
  }

  /**
   * Stops any request that is under way. Rejects with a Refusal, or with Stopped.
   * @template {keyof Verbs} Verb
   * @param {Verb} verb @param {Verbs[Verb][0]} details
   * @returns {Promise<Verbs[Verb][1]>}
   */
  ask(verb, details, bytes = new Uint8Array()) {
    this.stop();
    const started = (this.#worker ??= Simulator.#wasm.then((wasm) => {
      const worker = new Worker(Simulator.#source);
      worker.postMessage(wasm);
      return worker;
    }));
    return new Promise((resolve, reject) => {
      this.#rejectCurrent = reject;
      /** @param {MessageEvent} message */
      const receive = ({ data }) => {
        if (started !== this.#worker) return;
        if ("stage" in data) return this.onProgress(data.stage, data.share);
        this.#rejectCurrent = undefined;
        if (data.crash) this.#discardWorker();
        const reply = data.crash ? { error: { key: "", message: `the simulator stopped: ${data.crash}` } } : JSON.parse(data.reply);
        if (reply.error) reject(new Refusal(reply.error));
        else resolve(reply);
      };
      started.then((worker) => {
        worker.onmessage = receive;
        worker.postMessage({ request: JSON.stringify({ verb, ...details }), bytes });
      }, reject);
    });
  }
}
