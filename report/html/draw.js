// Draws a page, with charts.js and timeline.js. Its words are only ever set as text.
"use strict";

const palette = ["#2f6fb3", "#e08a2e", "#3d9970", "#8e6bbf", "#c9504a", "#4bb3c7", "#b3a032", "#7f8b9a"];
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

function add(parent, tag, text = "", className = "") {
  const element = Object.assign(document.createElement(tag), { textContent: text, className });
  return parent.appendChild(element);
}

function drawWords(panel, { label, text }) {
  const line = add(panel, "p", "", label ? "labelled" : "");
  if (label) add(line, "b", label);
  add(line, "span", text);
}

function drawTable(panel, { table, alignment, tones }) {
  const grid = add(add(panel, "div", "", "scrolls"), "table");
  table.forEach((cells, index) => {
    const row = add(grid, "tr", "", tones[index - 1] ?? "");
    cells.forEach((cell, column) => add(row, index ? "td" : "th", cell, alignment[column] === ">" ? "right" : ""));
  });
}

function drawDecision(main, { text, risks, tone }) {
  const box = add(main, "section", "", `wide decision ${tone}`);
  add(box, "p", text);
  const list = risks.length && add(box, "ul");
  for (const risk of risks) add(list, "li", risk);
}

function drawPage({ title, subtitle, decision, headlines, parts }) {
  const main = document.querySelector("main");
  document.title = title;
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  const header = add(main, "header");
  add(header, "h1", title);
  add(header, "p", subtitle);
  if (decision.text) drawDecision(main, decision);
  const row = headlines.length && add(main, "div", "", "headlines");
  for (const [label, value, note] of headlines) {
    const card = add(row, "div");
    add(card, "small", label);
    add(card, "b", value);
    add(card, "small", note);
  }
  let panel;
  for (const part of parts) {
    if (part.heading || !panel) panel = add(main, "section", "", part.wide === false ? "" : "wide");
    if (part.heading) add(panel, "h2", part.heading);
    if (part.text) drawWords(panel, part);
    if (part.figure) add(panel, "pre", part.figure);
    if (part.table) drawTable(panel, part);
    if (part.lanes) drawLanes(panel, part);
    if (part.chart) drawChart(panel, part);
  }
  add(main, "footer", "Predicted by steptime. These figures come from a simulation, unless they are marked as measured.");
}
