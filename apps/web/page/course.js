// The lessons. Their words and figures come from apps/lessons; this file adds the buttons for their exercises.

class Course {
  #simulator;
  #main = byId("course", HTMLElement);
  /** The lessons whose question has been answered. @type {Set<string>} */
  #answered = new Set();
  /** The lesson on the page, which keeps its answers while the playground is in view. */
  #shown = "";
  #entries;
  #openScenario;

  /** @param {Simulator} simulator @param {LessonEntry[]} entries @param {(text: string) => void} openScenario */
  constructor(simulator, entries, openScenario) {
    this.#simulator = simulator;
    this.#entries = entries;
    this.#openScenario = openScenario;
  }

  /** @param {string} title @param {string} subtitle @param {Part[]} parts @param {() => void} [append] */
  #draw(title, subtitle, parts, append) {
    document.title = title;
    drawPage(this.#main, { title, subtitle, decision: { text: "", risks: [], tone: "" }, headlines: [], parts }, append);
  }

  /** Shows a lesson, or the list of them all if there is none of that name. @param {string} name */
  async show(name) {
    if (name && name === this.#shown) return;
    this.#shown = name;
    this.#simulator.stop();
    const index = this.#entries.findIndex((entry) => entry.name === name);
    if (index < 0) return this.#showList();
    const entry = this.#entries[index];
    const title = `Lesson ${index + 1}: ${entry.title}`;
    this.#draw(title, "Computing\u2026", []);
    try {
      const lesson = await this.#run(entry, []);
      const subtitle = entry.trains
        ? "Stored results: this lesson really trains a small network on threads, which was done when this page was built."
        : "Every figure is computed in your browser.";
      this.#draw(title, subtitle, lesson.parts, () => {
        this.#answered.add(name);
        this.#addExercises(entry, lesson);
        this.#addWaysOn(index, lesson);
      });
    } catch (error) {
      if (!(error instanceof Stopped)) this.#draw(title, problemOf(error).message, []);
    }
  }

  /** @param {LessonEntry} entry @param {string[]} changes */
  async #run({ name, trains }, changes) {
    return trains ? bundled.lessons[[name, ...changes].join(" ")] : this.#simulator.ask("lesson", { name, changes });
  }

  #showList() {
    this.#draw("A course in distributed training", "Each lesson takes about ten minutes: a few terms, the PyTorch, a formula, your prediction, and then what happens.", [], () => {
      const list = add(this.#main, "ol", "", "wide lessons");
      this.#entries.forEach(({ name, title }, index) => {
        const link = Object.assign(add(add(list, "li"), "a"), { href: `#lesson=${name}` });
        add(link, "small", `Lesson ${index + 1}${this.#answered.has(name) ? " \u00b7 done" : ""}`);
        add(link, "b", title);
      });
    });
  }

  /** @param {LessonEntry} entry @param {Lesson} lesson */
  #addExercises(entry, { exercises }) {
    exercises.forEach((exercise, index) => {
      const panel = add(this.#main, "section", "", "wide exercise");
      add(panel, "h2", `Exercise ${index + 1}`);
      add(panel, "p", exercise.question);
      this.#addTrial(panel, entry, exercise.try.join(", "));
    });
    if (entry.trains) return;
    const panel = add(this.#main, "section", "", "wide exercise");
    add(panel, "h2", "Your own change");
    add(panel, "p", "Set any keys of the lesson's scenario, as in cluster.network.bandwidth=25Gbit/s. Put commas between them.");
    this.#addTrial(panel, entry, "");
  }

  /** Adds a line of changes, and a button that shows the lesson's figures under them. @param {Element} panel @param {LessonEntry} entry @param {string} changes */
  #addTrial(panel, entry, changes) {
    const form = add(panel, "form", "", "trial");
    const input = Object.assign(add(form, "input"), { value: changes, readOnly: entry.trains, ariaLabel: "The changes", spellcheck: false, autocapitalize: "off" });
    add(form, "button", entry.trains ? "Show the stored result" : "Run it", "primary");
    const message = Object.assign(add(panel, "p", "", "message"), { role: "status" });
    const result = add(panel, "div", "", "result");
    form.onsubmit = async (event) => {
      event.preventDefault();
      erase(result);
      Object.assign(message, { textContent: "Computing\u2026", className: "message" });
      try {
        const { parts, warnings = [] } = await this.#run(entry, input.value.split(/,\s*(?=[\w.[\]]+=)/).map((each) => each.trim()).filter(Boolean));
        Object.assign(message, { textContent: warnings.join(" "), className: "message risky" });
        // The explanations have been read, so only the formula's inputs, the answer and the figures are drawn again.
        const idea = parts.findIndex((part) => "heading" in part && part.wide);
        drawParts(result, parts.slice(idea).filter((part) => ["figure", "label", "table", "chart", "lanes"].some((kind) => kind in part)), () => {});
      } catch (error) {
        Object.assign(message, { textContent: error instanceof Stopped ? "" : problemOf(error).message, className: "message bad" });
      }
    };
  }

  /** @param {number} index @param {Lesson} lesson */
  #addWaysOn(index, { scenario }) {
    const row = add(this.#main, "div", "", "wide ways");
    const next = this.#entries[index + 1];
    add(row, "a", next ? `Next: ${next.title}` : "Back to all lessons", "button primary").href = `#lesson=${next?.name ?? ""}`;
    add(row, "button", "Open its scenario in the playground").onclick = () => this.#openScenario(JSON.stringify(scenario, null, 2));
  }
}
