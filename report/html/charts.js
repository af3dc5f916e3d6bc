// Draws a Chart with Chart.js.

/** @param {ChartPart["chart"]} kind @param {Series} series @param {number} index */
function datasetOf(kind, { name, points, guide }, index) {
  const colour = guide ? "#5b6675" : colours.get(name) ?? palette[index % palette.length];
  const isArea = kind === "areas" && !guide;
  return {
    label: name, data: kind === "bars" || kind === "lines" ? points.map((point) => point.y) : points, points,
    backgroundColor: colour, borderColor: colour, borderWidth: isArea || kind === "bars" ? 0 : guide ? 1.5 : 2,
    borderDash: guide ? [6, 4] : [], showLine: kind !== "points" || guide, pointRadius: isArea || guide ? 0 : 4,
    fill: isArea && (index ? "-1" : "origin"), stack: guide ? name : "all", stepped: isArea, maxBarThickness: 34,
    order: guide ? -1 : 0,
  };
}

/** @param {CanvasRenderingContext2D} pen @param {...number} ends */
function strokeLine(pen, ...ends) {
  const [fromX, fromY, toX, toY] = ends;
  pen.beginPath();
  pen.moveTo(fromX, fromY);
  pen.lineTo(toX, toY);
  pen.stroke();
}

/** @param {Chart} chart @param {Limit} limit */
function drawLimit({ ctx: pen, scales, chartArea: area }, { name, axis, value }) {
  const at = scales[axis].getPixelForValue(value);
  pen.fillStyle = "#c9504a14";
  pen.strokeStyle = "#b03a34";
  if (axis === "x") pen.fillRect(at, area.top, area.right - at, area.height);
  else pen.fillRect(area.left, area.top, area.width, at - area.top);
  strokeLine(pen, ...(axis === "x" ? [at, area.top, at, area.bottom] : [area.left, at, area.right, at]));
  pen.fillStyle = "#b03a34";
  pen.textAlign = "right";
  if (axis === "x") pen.fillText(name, at - 5, area.top + 13);
  else pen.fillText(name, area.right - 5, at - 5);
}

/** @param {Chart} chart @param {{x: number, y: number}} dot @param {Point} point @param {string} colour */
function drawPointMarks({ ctx: pen, scales }, { x, y }, { xRange, yRange, label, marked }, colour) {
  pen.strokeStyle = `${colour}80`;
  if (xRange) strokeLine(pen, scales.x.getPixelForValue(xRange[0]), y, scales.x.getPixelForValue(xRange[1]), y);
  if (yRange) strokeLine(pen, x, scales.y.getPixelForValue(yRange[0]), x, scales.y.getPixelForValue(yRange[1]));
  pen.fillStyle = marked ? "#1c2430" : colour;
  pen.textAlign = "left";
  if (label) pen.fillText(label, x + (marked ? 10 : 5), y - (marked ? 9 : 6));
  if (!marked) return;
  pen.strokeStyle = "#1c2430";
  pen.beginPath();
  pen.arc(x, y, 9, 0, 2 * Math.PI);
  pen.stroke();
}

/** Returns the plugin that draws limits, error bars and the points' labels. @param {Limit[]} limits */
function marksPlugin(limits) {
  return {
    id: "marks",
    /** @param {Chart} chart */
    beforeDatasetsDraw(chart) {
      chart.ctx.save();
      Object.assign(chart.ctx, { font: `12px ${Chart.defaults.font.family}`, lineWidth: 1.5 });
      for (const limit of limits) drawLimit(chart, limit);
      chart.data.datasets.forEach(({ points, borderColor }, index) => {
        if (!chart.isDatasetVisible(index)) return;
        chart.getDatasetMeta(index).data.forEach((dot, at) => drawPointMarks(chart, dot, points[at], borderColor));
      });
      chart.ctx.restore();
    },
  };
}

/**
 * Returns a numeric scale with room for its error bars and its limits. It is logarithmic only if that was asked for and
 * the values span enough to need it.
 * @param {Axis} name @param {Series[]} series @param {Limit[]} limits @param {boolean} logarithmic
 */
function scaleOf(name, series, limits, logarithmic) {
  const values = [
    ...series.flatMap(({ points }) => points).flatMap((point) => point[`${name}Range`] ?? [point[name]]),
    ...limits.filter(({ axis }) => axis === name).map(({ value }) => value),
  ].filter((value) => value > 0);
  const [least, most] = [values.reduce((one, other) => Math.min(one, other), Infinity), values.reduce((one, other) => Math.max(one, other), 0)];
  const hasMarks = limits.length || series.some(({ points }) => points.some((point) => point.yRange || point.label));
  if (!logarithmic || most < 8 * least)
    return { type: "linear", beginAtZero: true, ticks: { callback: short }, ...(hasMarks && { suggestedMax: most * 1.05 }) };
  const isRound = (/** @type {number} */ value) => /^[125]\.0+e/.test(value.toExponential(2));
  const ticks = { maxRotation: 0, callback: (/** @type {number} */ value) => (isRound(value) ? short(value) : null) };
  return { type: "logarithmic", ticks, ...(hasMarks && { min: least / 1.15, max: most * 1.15 }) };
}

// Chart.js cuts a long label off, so it is given several lines.
const wrapped = (/** @type {string} */ label) => label.match(/\S.{0,21}(?=\s|$)|\S+/g) ?? [""];

/** @param {Element} panel @param {ChartPart} part */
function drawChart(panel, { chart: kind, x, y, labels, series, logarithmic, limits, fullScale }) {
  const box = add(panel, "div", "", "chart");
  box.style.height = `${kind === "bars" ? Math.max(150, 110 + 10 * labels.length + 14 * labels.flatMap(wrapped).length) : kind === "points" ? 420 : 320}px`;
  const stacked = kind === "bars" || kind === "areas";
  const axis = (/** @type {string} */ text, /** @type {object} */ more) => ({ title: { display: Boolean(text), text }, grid: { color: "#eef1f5" }, ...more });
  const numbers = (/** @type {Axis} */ name) => scaleOf(name, series, limits, logarithmic);
  const scales = kind === "bars"
    ? { x: axis(x, { ...numbers("x"), stacked, max: fullScale ?? undefined }), y: { stacked, grid: { display: false }, ticks: { autoSkip: false } } }
    : { x: axis(x, kind === "lines" ? { offset: true } : { ...numbers("x"), bounds: stacked ? "data" : "ticks" }), y: axis(y, { ...numbers("y"), stacked }) };
  // A tooltip does not wrap, so a long note breaks at its punctuation.
  /** @param {{raw: Point | number, dataset: {label: string}}} item */
  const label = ({ raw, dataset }) => {
    const point = typeof raw === "number" ? { y: raw, note: "" } : raw;
    return point.note ? point.note.split(/(?<=[:;)]) /) : `${dataset.label}: ${short(point.y)}`;
  };
  const ariaLabel = `A chart of ${series.map(({ name }) => name).join(", ")}, in ${y || x}`;
  new Chart(Object.assign(add(box, "canvas"), { role: "img", ariaLabel }), {
    type: kind === "bars" ? "bar" : kind === "points" ? "scatter" : "line",
    data: { labels: kind === "bars" ? labels.map(wrapped) : labels, datasets: series.map((each, index) => datasetOf(kind, each, index)) },
    plugins: [marksPlugin(limits)],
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
