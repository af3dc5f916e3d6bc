// Draws a Page. Its words are only ever set as text.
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

function addShape(parent, tag, attributes) {
  const shape = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  return parent.appendChild(shape);
}

function drawWords(panel, { label, text }) {
  const line = add(panel, "p", "", label ? "labelled" : "");
  if (label) add(line, "b", label);
  add(line, "span", text);
}

function drawTable(panel, { table, alignment }) {
  const grid = add(add(panel, "div", "", "scrolls"), "table");
  table.forEach((cells, index) => {
    const row = add(grid, "tr");
    cells.forEach((cell, column) => add(row, index ? "td" : "th", cell, alignment[column] === ">" ? "right" : ""));
  });
}

function drawLanes(panel, { lanes, seconds }) {
  const grid = add(panel, "div", "", "lanes");
  const used = new Set();
  for (const [name, letters] of lanes) {
    add(grid, "span", name);
    const lane = addShape(grid, "svg", { viewBox: `0 0 ${letters.length} 1`, preserveAspectRatio: "none" });
    for (const { 0: run, 1: letter, index } of letters.matchAll(/(\S)\1*/g)) {
      const [activity, fill] = activities[letter];
      const box = addShape(lane, "rect", { x: index, width: run.length, height: 1, fill });
      addShape(box, "title", {}).textContent = activity;
      used.add(letter);
    }
  }
  add(grid, "span");
  const ticks = add(grid, "div", "", "ticks");
  const [scale, unit] = seconds < 1 ? [1000, "ms"] : [1, "s"];
  for (let tick = 0; tick <= 4; ++tick) add(ticks, "span", `${short((seconds * scale * tick) / 4)} ${unit}`);
  add(grid, "span");
  const key = add(grid, "div", "", "key");
  for (const [letter, [activity, colour]] of Object.entries(activities)) {
    if (!used.has(letter)) continue;
    const entry = add(key, "span");
    add(entry, "i").style.background = colour;
    entry.append(activity);
  }
}

function datasetOf(kind, { name, points, guide }, index) {
  const colour = guide ? "#5b6675" : colours.get(name) ?? palette[index % palette.length];
  const isArea = kind === "areas" && !guide;
  return {
    label: name, data: kind === "bars" || kind === "lines" ? points.map((point) => point.y) : points,
    backgroundColor: colour, borderColor: colour, borderWidth: isArea || kind === "bars" ? 0 : guide ? 1.5 : 2,
    borderDash: guide ? [6, 4] : [], showLine: kind !== "points" || guide, pointRadius: isArea || guide ? 0 : 4,
    fill: isArea && (index ? "-1" : "origin"), stack: guide ? name : "all", stepped: isArea, maxBarThickness: 34,
    order: guide ? -1 : 0,
  };
}

function drawChart(panel, { chart: kind, x, y, labels, series, logarithmic }) {
  const box = add(panel, "div", "", "chart");
  box.style.height = `${kind === "bars" ? Math.max(150, 110 + 24 * labels.length) : 320}px`;
  const stacked = kind === "bars" || kind === "areas";
  const axis = (text, more) => ({ title: { display: Boolean(text), text }, grid: { color: "#eef1f5" }, ...more });
  const isRound = (value) => /^[125]/.test(value.toExponential()) && value.toExponential(1).includes(".0");
  const numbers = logarithmic
    ? { type: "logarithmic", ticks: { maxRotation: 0, callback: (value) => (isRound(value) ? short(value) : null) } }
    : { type: "linear", beginAtZero: true, ticks: { callback: (value) => short(value) } };
  const scales = kind === "bars"
    ? { x: axis(x, { ...numbers, stacked }), y: { stacked, grid: { display: false }, ticks: { autoSkip: false } } }
    : { x: axis(x, kind === "lines" ? {} : { ...numbers, bounds: stacked ? "data" : "ticks" }), y: axis(y, { ...numbers, stacked }) };
  const label = (item) => item.raw?.note || `${item.dataset.label}: ${short(item.raw?.y ?? item.raw)}`;
  new Chart(add(box, "canvas"), {
    type: kind === "bars" ? "bar" : kind === "points" ? "scatter" : "line",
    data: { labels, datasets: series.map((each, index) => datasetOf(kind, each, index)) },
    options: {
      animation: false, maintainAspectRatio: false, indexAxis: kind === "bars" ? "y" : "x", scales,
      interaction: { intersect: kind !== "areas" },
      plugins: {
        legend: { display: series.length > 1, position: "bottom", labels: { boxWidth: 11, boxHeight: 11 } },
        tooltip: { callbacks: { label } },
      },
    },
  });
}

function drawPage({ title, subtitle, headlines, parts }) {
  const main = document.querySelector("main");
  document.title = title;
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  const header = add(main, "header");
  add(header, "h1", title);
  add(header, "p", subtitle);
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

drawPage(JSON.parse(document.getElementById("page").textContent));
