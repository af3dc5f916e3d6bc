// Draws a page, with charts.js, timeline.js and exchange.js. Its words are only ever set as text.
"use strict";

const palette = ["#2f6fb3", "#e08a2e", "#3d9970", "#8e6bbf", "#c9504a", "#4bb3c7", "#b3a032", "#7f8b9a"];
/** @type {Record<string, [string, string]>} */
const activities = {
  F: ["forward", "#7fb0e0"], B: ["backward", "#2f6fb3"], r: ["recompute", "#4bb3c7"], c: ["copies", "#3d9970"],
  O: ["optimizer", "#8e6bbf"], G: ["gather", "#f0c05a"], R: ["reduce", "#e08a2e"],
  "=": ["other transfers", "#c9504a"], ".": ["waiting", "#c4cbd5"],
};
const colours = new Map([
  ...Object.values(activities), ["exposed communication", "#e08a2e"], ["waiting for the host", "#c9504a"],
  ["waiting for other ranks", "#c4cbd5"], ["parameters", "#1f4e80"], ["gradients", "#3d9970"], ["activations", "#7fb0e0"],
  ["logits", "#e08a2e"], ["gathered", "#f0c05a"], ["buffers", "#c9504a"], ["temporaries", "#7f8b9a"],
  ["workspaces", "#b9a58a"],
  ["update on the host", "#5d3f8c"],
]);
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Element} parent @param {Tag} tag
 */
function add(parent, tag, text = "", className = "") {
  const element = Object.assign(document.createElement(tag), { textContent: text, className });
  return parent.appendChild(element);
}

/** @param {Element} panel @param {WordsPart} part */
function drawWords(panel, { label, text }) {
  const line = add(panel, "p", "", label ? "labelled" : "");
  if (label) add(line, "b", label);
  add(line, "span", text);
}

/** @param {Element} panel @param {TablePart} part */
function drawTable(panel, { table, alignment, tones }) {
  const grid = add(Object.assign(add(panel, "div", "", "scrolls"), { tabIndex: 0 }), "table");
  table.forEach((cells, index) => {
    const row = add(grid, "tr", "", tones[index - 1] ?? "");
    cells.forEach((cell, column) => add(row, index ? "td" : "th", cell, alignment[column] === ">" ? "right" : ""));
  });
}

/** @param {Element} main @param {Page["decision"]} decision */
function drawDecision(main, { text, risks, tone }) {
  const box = add(main, "section", "", `wide decision ${tone}`);
  add(box, "p", text);
  if (!risks.length) return;
  const list = add(box, "ul");
  for (const risk of risks) add(list, "li", risk);
}

/** @param {Element} panel @param {QuestionPart} part @param {() => void} reveal */
function drawQuestion(panel, { question, choices, right }, reveal) {
  add(panel, "p", question);
  const box = add(panel, "div", "", "choices");
  const verdict = add(panel, "p", "Choose one to see what happens.", "verdict");
  verdict.role = "status";
  const buttons = choices.map((choice, index) => add(box, "button", `${String.fromCharCode(97 + index)}) ${choice}`));
  buttons.forEach((button, chosen) => {
    button.onclick = () => {
      for (const each of buttons) Object.assign(each, { onclick: null, ariaDisabled: "true" });
      button.className = "bad";
      buttons[right].className = "good";
      verdict.textContent = chosen === right ? "Right." : `Not quite: it is ${buttons[right].textContent}`;
      reveal();
    };
  });
}

/**
 * Draws parts up to a question, and the rest once it is answered.
 * @param {Element} main @param {Part[]} parts @param {() => void} finish
 */
function drawParts(main, parts, finish) {
  let panel;
  for (const [index, part] of parts.entries()) {
    if ("heading" in part || !panel) panel = add(main, "section", "", "wide" in part && !part.wide ? "" : "wide");
    if ("heading" in part && part.heading) add(panel, "h2", part.heading);
    if ("text" in part) drawWords(panel, part);
    if ("figure" in part) add(panel, "pre", part.figure);
    if ("table" in part) drawTable(panel, part);
    if ("lanes" in part) drawLanes(panel, part);
    if ("chart" in part) drawChart(panel, part);
    if ("exchange" in part) drawExchange(panel, part);
    if ("question" in part) return drawQuestion(panel, part, () => drawParts(main, parts.slice(index + 1), finish));
  }
  finish();
}

/** Chart.js keeps each chart until it is destroyed. @param {Element} main */
function erase(main) {
  for (const canvas of main.querySelectorAll("canvas")) Chart.getChart(canvas)?.destroy();
  main.replaceChildren();
}

/**
 * Replaces what `main` holds. `append` may add to the page once all its parts are drawn.
 * @param {Element} main @param {Page} page
 */
function drawPage(main, { title, subtitle, decision, headlines, parts }, append = () => {}) {
  erase(main);
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  const header = add(main, "header");
  add(header, "h1", title);
  add(header, "p", subtitle);
  if (decision.text) drawDecision(main, decision);
  if (headlines.length) {
    const row = add(main, "div", "", "headlines");
    for (const [label, value, note] of headlines) {
      const card = add(row, "div");
      add(card, "small", label);
      add(card, "b", value);
      add(card, "small", note);
    }
  }
  drawParts(main, parts, () => {
    append();
    add(main, "footer", "Predicted by steptime. These figures come from a simulation, unless they are marked as measured.");
  });
}
