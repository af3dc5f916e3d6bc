// The playground's form. It has a control for each declared key, and turns a change into an assignment as --set takes it.

/**
 * These keys are in view from the start. A number is the largest power of two on the key's slider.
 * @type {Record<string, [path: string, label: string, largest?: number][]>}
 */
const firstKeys = {
  Model: [["model.preset", "Model"]],
  Cluster: [["cluster.preset", "System or GPU"], ["cluster.nodes", "Nodes", 1024], ["cluster.gpus_per_node", "GPUs per node", 8]],
  Parallelism: [
    ["software", "Software"], ["parallel.strategy", "Strategy"], ["parallel.tensor", "Tensor degree", 16],
    ["parallel.pipeline", "Pipeline degree", 32], ["parallel.expert", "Expert degree", 64],
  ],
  Training: [
    ["training.sequence_length", "Sequence", 131072], ["training.micro_batch", "Micro-batch", 256],
    ["training.global_batch", "Global batch"], ["training.precision.compute", "Precision"],
    ["training.recompute", "Recompute"], ["training.kernels", "Kernels"], ["training.lora.rank", "LoRA rank"],
  ],
};
const typingMilliseconds = 300;

/** Calls `action` once the user pauses in typing, or leaves the field. @param {HTMLElement} input @param {() => void} action */
function whenTyped(input, action) {
  let timer = 0;
  const act = () => {
    clearTimeout(timer);
    if (timer) action();
    timer = 0;
  };
  input.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(act, typingMilliseconds);
  };
  input.onchange = act;
}

class Control {
  /** @param {Element} parent @param {Field} field @param {string} label @param {(text: string) => void} change @param {number} [largest] */
  constructor(parent, field, label, change, largest) {
    const row = Object.assign(add(parent, "div", "", "field"), { title: `${field.path}: ${field.meaning}` });
    add(row, "label", label).htmlFor = field.path;
    const isList = field.isChoice || (field.words.length > 0 && field.path !== label);
    const input = (this.input = add(row, isList ? "select" : "input"));
    input.id = field.path;
    if (input instanceof HTMLSelectElement) {
      // The first option is for the default, and the second for a value that is none of the words.
      input.append(new Option("", ""), new Option(), ...field.words.map((word) => new Option(word)));
      input.onchange = () => change(input.value);
    } else {
      Object.assign(input, { autocomplete: "off", spellcheck: false, autocapitalize: "off" });
      // A key with a slider is a count, so a comma in it can only group digits.
      whenTyped(input, () => change(input.value.trim().replace(/,(?=\d{3}\b)/g, largest ? "" : ",")));
    }
    if (largest) {
      const slider = (this.slider = Object.assign(add(row, "input"), { type: "range", max: Math.log2(largest), ariaLabel: label }));
      slider.oninput = () => change((input.value = String(2 ** slider.valueAsNumber)));
    }
    add(row, "small", field.meaning.replace(/\[(.*?)\]\(.*?\)|`/g, "$1"), "meaning");
    this.message = Object.assign(add(row, "p", "", "message"), { id: `${field.path}-message` });
    input.setAttribute("aria-describedby", this.message.id);
  }

  /** `resolved` is the value that holds if none is stated. */
  show(stated = "", resolved = "") {
    const { input, slider } = this;
    if (input instanceof HTMLSelectElement) {
      const [usual, other, ...words] = input.options;
      usual.text = stated || !resolved ? "default" : `(${resolved})`;
      other.hidden = other.disabled = !stated || words.some(({ value }) => value === stated);
      other.text = other.value = other.hidden ? "-" : stated;
      input.value = stated;
    } else {
      input.placeholder = stated ? "" : resolved;
      if (document.activeElement !== input) input.value = stated;
    }
    if (slider && document.activeElement !== slider) slider.valueAsNumber = Math.round(Math.log2(Number(stated || resolved) || 1));
    if (slider) slider.ariaValueText = stated || resolved;
    this.say("");
  }

  say(/** @type {string} */ message, isError = false) {
    Object.assign(this.message, { textContent: message, className: `message ${isError ? "bad" : "risky"}` });
    this.input.ariaInvalid = String(isError);
    const group = this.input.closest("details");
    if (isError && group) group.open = true;
  }
}

class Form {
  /** @type {Map<string, Control>} */
  #controls = new Map();
  /** @type {Record<string, string>} */
  #stated = {};

  /** @param {Element} parent @param {Field[]} fields @param {(assignment: string) => void} assign */
  constructor(parent, fields, assign) {
    const byPath = Object.fromEntries(fields.map((field) => [field.path, field]));
    const [systems, gpus] = [byPath["cluster.preset"].words, byPath["cluster.gpu.preset"].words];
    /** A new model or system replaces the whole object, since the old one's overrides would not suit it. @param {Field} field @param {string} text */
    const assignmentOf = ({ path, isText }, text) => {
      if (path === "model.preset") return `model=${JSON.stringify(text || null)}`;
      if (path !== "cluster.preset") return `${path}=${!text ? "null" : isText ? JSON.stringify(text) : text}`;
      const [nodes, gpus_per_node] = ["nodes", "gpus_per_node"].map((key) => Number(this.#stated[`cluster.${key}`]) || undefined);
      if (gpus.includes(text) && !this.#stated["cluster.preset"]) return `cluster.gpu=${text}`;
      return `cluster=${JSON.stringify(gpus.includes(text) ? { gpu: text, gpus_per_node } : { preset: text || undefined, nodes, gpus_per_node })}`;
    };
    /** @param {Element} group @param {Field} field @param {string} label @param {number} [largest] */
    const addControl = (group, field, label, largest) =>
      this.#controls.set(field.path, new Control(group, field, label, (text) => assign(assignmentOf(field, text)), largest));

    byPath["cluster.preset"] = { ...byPath["cluster.preset"], words: [...systems, ...gpus], meaning: "A whole system with its network, or a single GPU." };
    for (const [title, keys] of Object.entries(firstKeys)) {
      const group = add(parent, "fieldset");
      add(group, "legend", title);
      for (const [path, label, largest] of keys) addControl(group, byPath[path], label, largest);
    }
    const rest = add(parent, "fieldset", "", "rest");
    add(rest, "legend", "All other keys");
    /** @type {Record<string, Element>} */
    const groups = {};
    for (const field of fields.filter(({ path }) => !this.#controls.has(path) && !["$schema", "version"].includes(path))) {
      const title = field.path.includes(".") ? field.path.split(".")[0] : "general";
      if (!groups[title]) add((groups[title] = add(rest, "details")), "summary", title);
      addControl(groups[title], field, field.path);
    }
  }

  /** @param {Reading} reading */
  show({ stated, resolved = {}, warnings }) {
    this.#stated = stated;
    /** @type {Record<string, string | undefined>} */
    const shown = {
      ...stated,
      "model.preset": stated["model.preset"] ?? stated["model.config"] ?? stated["model.graph"] ?? stated["model.parameters"] ?? "as in the JSON",
      "cluster.preset": stated["cluster.preset"] ?? stated["cluster.gpu.preset"],
    };
    for (const [path, control] of this.#controls) control.show(shown[path], resolved[path]);
    for (const warning of warnings) this.mark(warning, false);
  }

  /** Shows a problem beside its key, or beside the first key of its object. Returns false if there is neither. @param {Problem} problem @param {boolean} isError */
  mark({ key, message }, isError) {
    const control = this.#controls.get(key === "cluster.gpu" ? "cluster.preset" : key) ?? [...this.#controls].find(([path]) => path.startsWith(`${key}.`))?.[1];
    control?.say(message, isError);
    return Boolean(control);
  }
}
