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
  #keepsLayout = byId("keeps-layout", HTMLInputElement);
  /** The files that the scenario was imported from, and the form's changes since. @type {{files: Job["files"], changes: string[]} | undefined} */
  #imported;
  /** The link to what the playground shows. */
  link = "#";

  /** @param {Field[]} fields */
  constructor(fields) {
    this.#form = new Form(byId("form", HTMLElement), fields, (assignment) => this.#enqueue(() => {
      this.#imported?.changes.push(assignment);
      return this.#edit([assignment]);
    }));
    this.#keepsLayout.onchange = () => this.#enqueue(() => this.#ask("plan"));
    whenTyped(this.#text, () => this.#enqueue(() => this.#edit([])));
    this.#simulator.onProgress = (stage, share) => {
      byId("stage", HTMLElement).textContent = stage;
      byId("share", HTMLProgressElement).value = share;
    };
    this.#connectInputs();
    /** @type {Record<string, () => unknown>} */
    const actions = {
      "run": () => this.#enqueue(() => this.#ask("run")),
      "compare": () => this.#enqueue(() => this.#ask("compare")),
      "advise": () => this.#enqueue(() => this.#ask("advise")),
      "plan": () => this.#enqueue(() => this.#ask("plan")),
      "stop": () => this.#stop(),
      "pin": () => this.#load({ job: this.#job, pinned: this.#pinned ? undefined : this.#job }),
      "use-plan": () => this.#load({ job: { text: this.#answer?.file ?? "", files: this.#files }, pinned: this.#pinned }),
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
    examples.onchange = () => examples.value && this.#load({ job: { text: bundled.examples[examples.value], files: {} }, pinned: this.#pinned });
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
      const example = { job: { text: bundled.examples[firstExample], files: {} } };
      const shared = packed === null ? example : await readLink(packed).catch((error) => {
        problem = problemOf(error);
        return example;
      });
      await this.#show(shared, false);
      if (problem) this.tell(`${problem.message}. This is an example instead.`, "bad");
    });
  }

  /** Replaces the scenario. The browser's Back button brings the old one again. @param {Shared} shared */
  #load(shared) {
    return this.#enqueue(() => this.#show(shared, true));
  }

  /** @param {Shared} shared @param {boolean} isNewEntry */
  #show({ job: { text, files }, pinned, question, keepsLayout }, isNewEntry) {
    [this.#text.value, this.#files, this.#pinned, this.#imported] = [text, { ...files }, pinned, undefined];
    this.#keepsLayout.checked = Boolean(keepsLayout);
    byId("pin", HTMLElement).textContent = pinned ? "Unpin" : "Pin to compare";
    byId("compare", HTMLElement).hidden = !pinned;
    byId("import", HTMLElement).hidden = true;
    return this.#edit([], isNewEntry, question && ["run", "advise", "plan"].includes(question) ? question : undefined);
  }

  /** @param {File[]} files */
  #openFiles(files) {
    this.#enqueue(async () => {
      const opened = [];
      for (const file of files) {
        if (file.size > maxFileBytes) throw new Refusal({ key: "", message: `${file.name}: is larger than the limit of 64 MiB` });
        opened.push({ name: file.name, ...(await this.#reader.ask("open", { name: file.name }, new Uint8Array(await file.arrayBuffer()))) });
      }
      const texts = Object.fromEntries(opened.map(({ name, text }) => [name, text]));
      const hasConfig = opened.some(({ key }) => key === null);
      const addsToImport = this.#imported && opened.every(({ key }) => key === "model" || key === "parallel.deepspeed_config");
      if (this.#imported && opened.some(({ key }) => key === "model"))
        this.#imported.changes = this.#imported.changes.filter((change) => !change.startsWith("model="));
      if (hasConfig || addsToImport) return this.#import(texts, !hasConfig);
      const scenario = opened.find(({ key }) => key === "");
      if (scenario) return this.#show({ job: { text: scenario.text, files: texts }, pinned: this.#pinned }, true);
      Object.assign(this.#files, texts);
      return this.#edit(opened.map(({ name, key }) => (key === "model.graph" ? `model=${JSON.stringify({ graph: name })}` : `${key}=${JSON.stringify(name)}`)), true);
    });
  }

  /** Files that are no job by themselves, such as Accelerate's, join those of the last import. @param {Job["files"]} texts @param {boolean} joins */
  async #import(texts, joins) {
    const isPart = joins || !(await this.#reader.ask("import", { files: texts })).hasModel;
    const earlier = isPart ? this.#imported : undefined;
    const imported = { files: { ...earlier?.files, ...texts }, changes: earlier?.changes ?? [] };
    const { text, notes } = await this.#reader.ask("import", { files: imported.files });
    [this.#text.value, this.#files, this.#imported] = [text, { ...imported.files }, imported];
    byId("import-notes", HTMLElement).textContent = notes.join("\n");
    byId("import", HTMLElement).hidden = !notes.length;
    await this.#edit(imported.changes, true);
  }

  /** @param {string[]} changes @param {Question} question */
  async #edit(changes, isNewEntry = false, question = this.#pinned ? "compare" : "run") {
    this.#simulator.stop();
    this.#setState("busy");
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
    this.#text.ariaInvalid = "false";
    await this.#ask(question, isNewEntry);
    if (problem) this.#refuse(problem);
  }

  /** Puts the question into the link, and starts on its answer without waiting for it. @param {Question} question */
  async #ask(question, isNewEntry = false) {
    const shared = { job: this.#job, pinned: this.#pinned, question, keepsLayout: this.#keepsLayout.checked };
    this.link = byId("to-playground", HTMLAnchorElement).href = await linkTo(shared);
    if (!this.#report.closest("[hidden]")) history[isNewEntry ? "pushState" : "replaceState"](null, "", this.link);
    if (this.#isValid) this.#simulate(question, shared);
  }

  /** @param {Question} question @param {Shared} shared */
  async #simulate(question, shared) {
    for (const button of byId("views", HTMLElement).children) button.ariaPressed = String(button.id === question);
    byId("plan-options", HTMLElement).hidden = question !== "plan";
    this.#setState("busy");
    this.#simulator.onProgress(question === "plan" ? "searching" : "simulating", 0);
    try {
      const answer = await this.#simulator.ask(question, shared);
      // Holding the height keeps the window from scrolling while the report is empty.
      this.#report.style.minHeight = `${this.#report.offsetHeight}px`;
      drawPage(this.#report, answer.page);
      this.#report.style.minHeight = "";
      this.#setState("done", answer);
      byId("use-plan", HTMLElement).hidden = question !== "plan" || !answer.file;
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
