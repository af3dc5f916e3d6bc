"""Times the README's scenario in Chromium, beside the native program. `./dev bench web` builds the site first."""

import gzip
import shutil
import statistics
import subprocess
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parents[2]
SITE = ROOT / "build/web/site/index.html"
SCENARIO = ROOT / "scenarios/llama-3-8b-fsdp.json"
RUNS = 21
# Each time runs from the request until the page has the whole report, as the native time does for --html.
TIMES = """async ([text, runs]) => {
  const simulator = new Simulator(), times = [];
  for (let run = 0; run < runs; ++run) {
    const start = performance.now();
    await simulator.ask("run", { job: { text, files: {} } });
    times.push(performance.now() - start);
  }
  return times;
}"""


def native_milliseconds() -> float:
    start = time.perf_counter()
    subprocess.run([ROOT / "build/bin/steptime", "run", SCENARIO, "--html", "-"], check=True, capture_output=True)
    return 1e3 * (time.perf_counter() - start)


def main() -> None:
    native = statistics.median(native_milliseconds() for _ in range(RUNS))
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(SITE.as_uri())
        page.wait_for_selector("[data-state=done]")
        loaded = page.evaluate("performance.now()")
        times = page.evaluate(TIMES, [SCENARIO.read_text(encoding="utf-8"), RUNS])
    print(f"{SCENARIO.name}, with its report{'ms':>14}{'of native':>12}")
    for name, milliseconds in (
        ("the native program, as a process", native),
        ("the browser, as the median", statistics.median(times)),
        ("the browser, with a new worker", times[0]),
        ("from opening the page to its first answer", loaded),
    ):
        print(f"  {name:<44}{milliseconds:>5.0f}{milliseconds / native:>11.1f}x")
    print(f"The site is {len(gzip.compress(SITE.read_bytes())) / 1e6:.2f} MB gzipped.")


if __name__ == "__main__":
    main()
