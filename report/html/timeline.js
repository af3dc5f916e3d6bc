// Draws a timeline that zooms. A column of pixels is filled in proportion to what the rank does in its time.

const laneHeight = 22;
// Where stretches are narrower than this many pixels, columns are averaged, since they would only make stripes.
const narrowestStretch = 8;
const averagedColumn = 24;

/** @param {number} seconds */
function timeText(seconds) {
  const [scale, unit] = seconds >= 1 || seconds === 0 ? [1, "s"] : seconds >= 1e-3 ? [1e3, "ms"] : [1e6, "µs"];
  return `${Number((seconds * scale).toPrecision(4))} ${unit}`;
}

/** @param {HTMLCanvasElement} canvas @param {Stretch[]} stretches @param {number[]} view */
function paintLane(canvas, stretches, [from, to]) {
  if (!canvas.clientWidth) return;
  const pixels = (canvas.width = Math.round(canvas.clientWidth * devicePixelRatio));
  const height = (canvas.height = Math.round(laneHeight * devicePixelRatio));
  const visible = stretches.filter(([start, length]) => start < to && start + length > from);
  const passes = visible.filter(([, , , letter]) => "FB".includes(letter));
  const changes = passes.length ? passes.filter(([, , , letter], index) => letter !== passes[index - 1]?.[3]).length : visible.length / 2;
  const columns = changes * narrowestStretch > canvas.clientWidth ? Math.ceil(canvas.clientWidth / averagedColumn) : pixels;
  const edge = (/** @type {number} */ column) => Math.round((column * pixels) / columns);
  const perTick = columns / (to - from);
  const shares = Object.fromEntries(Object.keys(activities).map((letter) => [letter, new Float32Array(columns)]));
  for (const [start, length, busy, letter] of visible) {
    const [left, right] = [(start - from) * perTick, (start + length - from) * perTick];
    for (let column = Math.max(0, Math.floor(left)); column < Math.min(columns, right); ++column)
      shares[letter][column] += ((Math.min(right, column + 1) - Math.max(left, column)) * busy) / Math.max(1, length);
  }
  const pen = canvas.getContext("2d");
  if (!pen) return;
  const filled = new Float32Array(columns);
  for (const [letter, ofColumn] of Object.entries(shares)) {
    pen.fillStyle = activities[letter][1];
    ofColumn.forEach((share, column) => {
      const drawn = Math.min(share, 1 - filled[column]);
      filled[column] += drawn;
      if (drawn > 0) pen.fillRect(edge(column), (1 - filled[column]) * height, edge(column + 1) - edge(column), drawn * height);
    });
  }
}

/** @param {Element} panel @param {LanesPart} part */
function drawLanes(panel, { lanes, names, seconds, ticks }) {
  let view = [0, ticks];
  const tools = add(panel, "div", "", "tools");
  const grid = add(panel, "div", "", "lanes");
  const canvases = lanes.map(({ name }) => add(grid, "span", name) && add(grid, "canvas"));
  add(grid, "span");
  const axis = add(grid, "div", "", "ticks");
  const tip = add(grid, "div", "", "tip");
  const textAt = (/** @type {number} */ tick) => timeText((tick / ticks) * seconds);

  /** @param {number} from @param {number} width */
  const show = (from, width) => {
    const span = Math.min(ticks, Math.max(200, width));
    const start = Math.min(ticks - span, Math.max(0, from));
    view = [start, start + span];
    lanes.forEach(({ stretches }, index) => paintLane(canvases[index], stretches, view));
    axis.replaceChildren();
    const steps = axis.clientWidth < 400 ? 2 : 4;
    for (let step = 0; step <= steps; ++step) add(axis, "span", textAt(start + (span * step) / steps));
  };
  const width = () => view[1] - view[0];
  /** @param {number} factor @param {number} about */
  const zoom = (factor, about) => show(about - (about - view[0]) * factor, width() * factor);
  const buttons = {
    "Zoom in": () => zoom(1 / 3, view[0] ? view[0] + width() / 2 : 0), "Zoom out": () => zoom(3, view[0] + width() / 2),
    "Earlier": () => show(view[0] - width() / 2, width()), "Later": () => show(view[0] + width() / 2, width()),
    "Whole step": () => show(0, ticks),
  };
  for (const [text, action] of Object.entries(buttons)) add(tools, "button", text).onclick = action;
  add(tools, "small", "Point at a task for its name. Double-click or Ctrl-scroll to zoom, and drag to move.");

  canvases.forEach((canvas, index) => {
    const tickOf = (/** @type {MouseEvent} */ event) => view[0] + (event.offsetX / canvas.clientWidth) * width();
    const name = (/** @type {MouseEvent} */ event) => {
      const [tick, slack] = [tickOf(event), width() / canvas.clientWidth];
      const under = lanes[index].stretches.filter(([start, length]) => start <= tick + slack && tick - slack <= start + length);
      under.sort((one, other) => other[2] - one[2]);
      tip.textContent = under.slice(0, 3).map(([start, , busy, , first, last]) =>
        `${names[first]}${first === last ? "" : ` to ${names[last]}`}: ${textAt(busy)}, from ${textAt(start)}`).join("\n") || "idle";
      tip.style.display = "block";
      tip.style.top = `${canvas.offsetTop + laneHeight + 6}px`;
      tip.style.left = `${Math.max(0, Math.min(canvas.offsetLeft + event.offsetX, grid.clientWidth - tip.offsetWidth))}px`;
    };
    /** @type {number | undefined} */
    let grabbed;
    canvas.onpointerdown = (event) => {
      grabbed = tickOf(event);
      name(event);
    };
    canvas.onpointermove = (event) => {
      if (event.buttons && grabbed !== undefined) show(view[0] + grabbed - tickOf(event), width());
      name(event);
    };
    canvas.onpointerleave = (event) => {
      grabbed = undefined;
      if (event.pointerType === "mouse") tip.style.display = "none";
    };
    canvas.ondblclick = (event) => zoom(1 / 3, tickOf(event));
    canvas.onwheel = (event) => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      zoom(Math.exp(Math.sign(event.deltaY) / 4), tickOf(event));
    };
  });

  const key = add(panel, "div", "", "key");
  const used = new Set(lanes.flatMap(({ stretches }) => stretches.map(([, , , letter]) => letter)));
  for (const [letter, [activity, colour]] of Object.entries(activities)) {
    if (!used.has(letter)) continue;
    const entry = add(key, "span");
    add(entry, "i").style.background = colour;
    entry.append(activity);
  }
  show(0, ticks);
  new ResizeObserver(() => show(view[0], width())).observe(canvases[0] ?? grid);
}
