// The playground. The scenario's text is its one state: the form changes that text, and all else follows from it.

const firstExample = "llama-3-8b-fsdp";
const maxFileBytes = 64 * 2 ** 20;

/** @template {Element} Kind @param {string} id @param {new () => Kind} kind */
function byId(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof kind)) throw new Error(`the page has no ${id}`);
  return element;
}

/** @param {string} name @param {string} text */
function download(name, text) {
  const href = URL.createObjectURL(new Blob([text]));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

class Playground {
  /** One worker only reads, so that the form answers at once while the other simulates. */
  #reader = new Simulator();
  #simulator = new Simulator();
  /** Requests to the reader take turns, since each builds on the last one's text. @type {Promise<unknown>} */
  #lastEdit = Promise.resolve();
  #text = byId("json", HTMLTextAreaElement);
  #report = byId("answer", HTMLElement);
  #form;
  /** @type {Job["files"]} */
  #files = {};
  /** The scenario as it was last read, with only the files that it names. @type {Job} */
  #job = { text: "", files: {} };
  /** @type {Job | undefined} */
  #pinned;
  /** @type {Answer | undefined} */
  #answer;
  #isValid = false;
  /** The link to what the playground shows. */
  link = "#";

  /** @param {Field[]} fields */
  constructor(fields) {
    this.#form = new Form(byId("form", HTMLElement), fields, (assignment) => this.#enqueue(() => this.#edit([assignment])));
    whenTyped(this.#text, () => this.#enqueue(() => this.#edit([])));
    this.#simulator.onProgress = (stage, share) => {
      byId("stage", HTMLElement).textContent = stage;
      byId("share", HTMLProgressElement).value = share;
    };
    this.#connectInputs();
    /** @type {Record<string, () => unknown>} */
    const actions = {
      "run": () => this.#simulate("run"),
      "compare": () => this.#simulate("compare"),
      "advise": () => this.#simulate("advise"),
      "plan": () => this.#simulate("plan"),
      "stop": () => this.#stop(),
      "pin": () => this.load(this.#job, this.#pinned ? undefined : this.#job),
      "use-plan": () => this.load({ text: this.#answer?.file ?? "", files: this.#files }, this.#job),
      "copy-link": () => this.#copyLink(),
      "save-scenario": () => download("scenario.json", this.#text.value),
      "save-result": () => download("result.json", JSON.stringify(this.#answer?.data, null, 2)),
      "save-report": () => this.#enqueue(async () => this.#answer && download("report.html", (await this.#reader.ask("html", { page: this.#answer.page })).file)),
      "save-trace": () => this.#enqueue(async () => download("timeline.json", (await this.#reader.ask("trace", { job: this.#job })).file)),
    };
    // A click waits for the edit that leaving a field has just begun.
    for (const [id, action] of Object.entries(actions)) byId(id, HTMLButtonElement).onclick = id === "stop" ? action : () => this.#lastEdit.then(action);
  }

  #connectInputs() {
    const examples = byId("examples", HTMLSelectElement);
    examples.append(...Object.keys(bundled.examples).map((name) => new Option(name)));
    examples.onchange = () => examples.value && this.load({ text: bundled.examples[examples.value], files: {} }, this.#pinned);
    const picker = byId("picker", HTMLInputElement);
    byId("open", HTMLButtonElement).onclick = () => picker.click();
    picker.onchange = () => {
      this.#openFiles([...(picker.files ?? [])]);
      picker.value = "";
    };
    addEventListener("dragover", (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault());
    addEventListener("drop", (event) => {
      if (!event.dataTransfer?.files.length) return;
      event.preventDefault();
      if (!this.#report.closest("[hidden]")) this.#openFiles([...event.dataTransfer.files]);
    });
  }

  /** @param {() => Promise<unknown>} work */
  #enqueue(work) {
    return (this.#lastEdit = this.#lastEdit.then(work).catch((error) => this.tell(problemOf(error).message, "bad")));
  }

  /** Shows the scenarios of a link, or the first example if there is no link and nothing is shown yet. @param {string | null} packed */
  follow(packed) {
    if (packed === null ? this.#text.value : this.link === `#scenario=${packed}`) return;
    this.#enqueue(async () => {
      /** @type {Problem | undefined} */
      let problem;
      const example = { job: { text: bundled.examples[firstExample], files: {} }, pinned: undefined };
      const { job, pinned } = packed === null ? example : await readLink(packed).catch((error) => {
        problem = problemOf(error);
        return example;
      });
      await this.#show(job, pinned, false);
      if (problem) this.tell(`${problem.message}. This is an example instead.`, "bad");
    });
  }

  /** Replaces the scenario. The browser's Back button brings the old one again. @param {Job} job @param {Job} [pinned] */
  load(job, pinned) {
    return this.#enqueue(() => this.#show(job, pinned, true));
  }

  /** @param {Job} job @param {Job | undefined} pinned @param {boolean} isNewEntry */
  #show({ text, files }, pinned, isNewEntry) {
    [this.#text.value, this.#files, this.#pinned] = [text, { ...files }, pinned];
    byId("pin", HTMLElement).textContent = pinned ? "Unpin" : "Pin to compare";
    byId("compare", HTMLElement).hidden = !pinned;
    byId("import-notes", HTMLElement).textContent = "";
    return this.#edit([], isNewEntry);
  }

  /** @param {File[]} files */
  #openFiles(files) {
    this.#enqueue(async () => {
      const opened = [];
      for (const file of files) {
        if (file.size > maxFileBytes) throw new Refusal({ key: "", message: `${file.name}: is larger than the limit of 64 MiB` });
        opened.push({ name: file.name, ...(await this.#reader.ask("open", { name: file.name }, new Uint8Array(await file.arrayBuffer()))) });
      }
      const parts = opened.filter(({ key }) => key);
      const configs = opened.filter(({ key }) => key === null || key === "parallel.deepspeed_config").map(({ name, text }) => [name, text]);
      const imported = opened.some(({ key }) => key === null) ? await this.#reader.ask("import", { files: Object.fromEntries(configs) }) : null;
      const scenario = imported ?? opened.find(({ key }) => key === "");
      if (scenario) this.#files = {};
      for (const { name, text } of parts) this.#files[name] = text;
      if (scenario) this.#text.value = scenario.text;
      // A scenario that comes with files names them itself, but a trainer's config names its model by a hub id.
      const changes = parts.filter(({ key }) => !scenario || (imported && key === "model")).map(({ name, key }) => (key === "model.graph" ? `model=${JSON.stringify({ graph: name })}` : `${key}=${JSON.stringify(name)}`));
      await this.#edit(changes, true);
      byId("import-notes", HTMLElement).textContent = imported?.notes.join("\n") ?? "";
    });
  }

  /** @param {string[]} changes */
  async #edit(changes, isNewEntry = false) {
    this.tell("");
    byId("json-message", HTMLElement).textContent = "";
    let job = { text: this.#text.value, files: this.#files };
    /** @type {Problem | undefined} */
    let problem;
    try {
      // An example's description is no longer true once the form has changed the example.
      const isExample = changes.length > 0 && Object.values(bundled.examples).includes(job.text);
      const reading = await this.#reader.ask("edit", { job, changes: isExample ? ["description=null", ...changes] : changes });
      if (changes.length) this.#text.value = reading.text;
      job = { text: reading.text, files: Object.fromEntries(Object.entries(this.#files).filter(([name]) => reading.named.includes(name))) };
      this.#form.show(reading);
      problem = reading.problem;
    } catch (error) {
      problem = problemOf(error);
    }
    [this.#job, this.#isValid] = [job, !problem];
    this.link = byId("to-playground", HTMLAnchorElement).href = await linkTo(job, this.#pinned);
    if (!this.#report.closest("[hidden]")) history[isNewEntry ? "pushState" : "replaceState"](null, "", this.link);
    this.#text.ariaInvalid = "false";
    if (problem) {
      this.#simulator.stop();
      this.#refuse(problem);
    } else {
      this.#simulate(this.#pinned ? "compare" : "run");
    }
  }

  /** @param {"run" | "compare" | "advise" | "plan"} verb */
  async #simulate(verb) {
    if (!this.#isValid) return;
    for (const button of byId("views", HTMLElement).children) button.ariaPressed = String(button.id === verb);
    this.#setState("busy");
    this.#simulator.onProgress(verb === "plan" ? "searching" : "simulating", 0);
    try {
      const answer = await this.#simulator.ask(verb, { job: this.#job, pinned: this.#pinned });
      // Holding the height keeps the window from scrolling while the report is empty.
      this.#report.style.minHeight = `${this.#report.offsetHeight}px`;
      drawPage(this.#report, answer.page);
      this.#report.style.minHeight = "";
      this.#setState("done", answer);
      byId("use-plan", HTMLElement).hidden = verb !== "plan" || !answer.file;
    } catch (error) {
      if (!(error instanceof Stopped)) this.#refuse(problemOf(error));
    }
  }

  #stop() {
    this.#simulator.stop();
    this.#setState("stale");
    this.tell("Stopped. Change something, or choose Predict, to go on.", "risky");
  }

  /** @param {Problem} problem */
  #refuse(problem) {
    const whole = problem.key ? `${problem.key}: ${problem.message}` : problem.message;
    if (!this.#form.mark(problem, true)) {
      byId("json-message", HTMLElement).textContent = whole;
      this.#text.ariaInvalid = "true";
    }
    this.#setState("stale");
    this.tell(whole, "bad");
  }

  /** A stale report is of an earlier scenario, so it fades and cannot be saved. @param {"busy" | "done" | "stale"} state @param {Answer} [answer] */
  #setState(state, answer) {
    this.#answer = answer;
    byId("playground", HTMLElement).dataset.state = state;
    this.#report.inert = state === "stale";
    byId("use-plan", HTMLElement).hidden = true;
    for (const id of ["save-result", "save-report", "save-trace"]) byId(id, HTMLButtonElement).disabled = !answer;
    if (state === "busy") this.tell("");
    const cards = answer?.page.headlines.map(([label, value]) => `${label}: ${value}`).join(" \u00b7 ");
    byId("summary", HTMLElement).textContent = state === "busy" ? "Simulating\u2026" : answer?.page.decision.text || cards || "";
  }

  tell(/** @type {string} */ message, tone = "") {
    Object.assign(byId("notice", HTMLElement), { textContent: message, className: `message ${tone}` });
  }

  async #copyLink() {
    try {
      await navigator.clipboard.writeText(location.href);
      this.tell(location.protocol === "file:" ? "Copied. This link opens only where the page has the same path." : "Copied. The link holds the whole scenario.", "good");
    } catch {
      this.tell("This browser would not copy. The address bar has the link, which holds the whole scenario.", "risky");
    }
  }
}
