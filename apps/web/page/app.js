// Starts the page, and shows the playground or the course as the address says.

async function start() {
  if (!document.getElementById("loading")) {
    document.body.textContent = "This copy was saved with its results, and cannot run. On the site, use the link that saves it for offline use.";
    return;
  }
  const simulator = new Simulator();
  const { fields, lessons, version } = await simulator.ask("catalog", {});
  const playground = new Playground(fields);
  const course = new Course(simulator, lessons, async (text) => {
    location.hash = await linkTo({ job: { text, files: {} } });
  });
  const route = () => {
    const address = new URLSearchParams(location.hash.slice(1));
    const lesson = address.get("lesson");
    for (const [view, isShown] of Object.entries({ playground: lesson === null, course: lesson !== null })) {
      byId(view, HTMLElement).hidden = !isShown;
      byId(`to-${view}`, HTMLElement).ariaCurrent = isShown ? "page" : null;
    }
    document.title = "steptime";
    if (lesson === null) return playground.follow(address.get("scenario"));
    scrollTo(0, 0);
    course.show(lesson);
  };
  byId("version", HTMLElement).textContent = version;
  byId("loading", HTMLElement).remove();
  byId("summary", HTMLElement).onclick = () => byId("results", HTMLElement).scrollIntoView();
  byId("skip", HTMLElement).onclick = () => byId("run", HTMLElement).focus();
  // A page that was opened from a file is already saved.
  byId("save-page", HTMLElement).hidden = location.protocol === "file:";
  addEventListener("hashchange", route);
  route();
}

start().catch((error) => {
  byId("loading", HTMLElement).textContent = `The simulator could not start. It needs a browser from 2023 or later. (${error})`;
});
