// Animates a collective. The ranks stand in a circle, and each of their chunks has a stripe for each rank's data.

const flightMilliseconds = 900;
const pauseMilliseconds = 700;

/** @param {Element} parent @param {number[]} sources @param {number} ranks */
function drawChunk(parent, sources, ranks) {
  const chunk = add(parent, "div", "", sources.length === ranks ? "chunk whole" : "chunk");
  for (let rank = 0; rank < ranks; ++rank) {
    const stripe = add(chunk, "i", sources.includes(rank) ? String(rank) : "");
    if (sources.includes(rank)) stripe.style.background = palette[rank % palette.length];
  }
  return chunk;
}

/** @param {Element} panel @param {ExchangePart} part */
function drawExchange(panel, { exchange: steps }) {
  const ranks = steps[0].holdings.length;
  const tools = add(panel, "div", "", "tools");
  const caption = Object.assign(add(panel, "p", "", "caption"), { role: "status" });
  const stage = add(panel, "div", "", "exchange");
  add(stage, "div", "", "circle");
  /** @param {string} text @param {string} className @param {number} place */
  const stand = (text, className, place) => {
    const angle = (2 * Math.PI * (place - 0.5)) / ranks;
    const element = add(stage, "div", text, className);
    Object.assign(element.style, { left: `${50 + 38 * Math.sin(angle)}%`, top: `${50 - 38 * Math.cos(angle)}%` });
    return element;
  };
  const shelves = steps[0].holdings.map((_, rank) => add(stand(`rank ${rank}`, "rank", rank), "div", "", "shelf"));
  for (const { from, to } of steps[1].sends) {
    const [way, between] = (to - from + ranks) % ranks === 1 ? [0, from + 0.5] : [180, from - 0.5];
    stand("\u25b6\ufe0e", "arrow", between).style.rotate = `${(360 * (between - 0.5)) / ranks + way}deg`;
  }
  const last = steps.length - 1;
  let shown = 0;
  // Each press of a button ends whatever an earlier one started.
  let turn = 0;

  const describe = (/** @type {number} */ number) => {
    const action = steps[number].sends[0]?.adds
      ? "reduce-scatter. Each rank sends one chunk, which its neighbour adds to its own."
      : "all-gather. Each rank sends one finished chunk, which replaces its neighbour's.";
    return number === 0
      ? `Each rank has its own gradients, in ${ranks} chunks side by side. A chunk's stripes say whose gradients are summed in it.`
      : `Step ${number} of ${last}: ${action}`;
  };
  const show = (/** @type {number} */ number) => {
    shown = number;
    for (const flying of stage.querySelectorAll(":scope > .chunk")) flying.remove();
    shelves.forEach((shelf, rank) => {
      shelf.replaceChildren();
      for (const sources of steps[number].holdings[rank]) drawChunk(shelf, sources, ranks);
    });
    caption.textContent = describe(number) + (number === last ? " Now every rank has the whole sum." : "");
  };
  /** @param {number} rank @param {number} chunk */
  const placeOf = (rank, chunk) => {
    const [own, whole] = [shelves[rank].children[chunk], stage].map((each) => each.getBoundingClientRect());
    return { left: `${own.left - whole.left}px`, top: `${own.top - whole.top}px`, width: `${own.width}px` };
  };
  const advance = async (/** @type {boolean} */ toEnd) => {
    const own = ++turn;
    show(shown === last ? 0 : shown);
    const duration = matchMedia("(prefers-reduced-motion: reduce)").matches ? 0 : flightMilliseconds;
    do {
      caption.textContent = describe(shown + 1);
      const flights = steps[shown + 1].sends.map(({ from, to, chunk }) =>
        drawChunk(stage, steps[shown].holdings[from][chunk], ranks)
          .animate([placeOf(from, chunk), placeOf(to, chunk)], { duration, easing: "ease-in-out", fill: "both" }).finished);
      await Promise.all(flights);
      if (own !== turn) return;
      show(shown + 1);
      await new Promise((resolve) => setTimeout(resolve, pauseMilliseconds));
    } while (toEnd && own === turn && shown < last && stage.isConnected);
  };
  const stopAt = (/** @type {number} */ number) => {
    ++turn;
    show(number);
  };
  const buttons = {
    "Play": () => advance(true), "Pause": () => stopAt(shown), "Next step": () => advance(false),
    "Back": () => stopAt(Math.max(0, shown - 1)), "Start again": () => stopAt(0),
  };
  for (const [text, action] of Object.entries(buttons)) add(tools, "button", text).onclick = action;
  show(0);
}
