"""Packs the site into one HTML file, which works from any host or from a disk, and writes the instructor's answers.

Usage: bundle.py NATIVE_BUILD WEB_BUILD. The native program runs the lessons that need threads.
"""

import base64
import gzip
import hashlib
import json
import subprocess
import sys
from pathlib import Path
from string import Template
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
PAGE = ROOT / "apps/web/page"
REPORT = ROOT / "report/html"
SCRIPTS = [
    *(REPORT / f"{name}.js" for name in ("draw", "charts", "timeline", "exchange")),
    *(PAGE / f"{name}.js" for name in ("simulator", "link", "form", "playground", "course", "app")),
]


def read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def stored_lessons(steptime: Path) -> dict[str, Any]:
    def lesson(*words: str) -> Any:  # noqa: ANN401
        return json.loads(subprocess.check_output([steptime, "lesson", "--json", *words]))

    stored = {}
    for name in (entry["name"] for entry in lesson() if entry["trains"]):
        stored[name] = lesson(name)
        for changes in (exercise["try"] for exercise in stored[name]["exercises"]):
            stored[" ".join([name, *changes])] = lesson(name, *(f"--set={each}" for each in changes))
    return stored


def main(native: Path, web: Path) -> None:
    steptime, simulator = native / "bin/steptime", web / "simulator"
    bundled = {
        "wasm": base64.b64encode(gzip.compress((simulator / "bin/simulator.wasm").read_bytes(), mtime=0)).decode(),
        "worker": read(simulator / "bin/simulator.js") + read(PAGE / "worker.js"),
        "examples": {path.stem: read(path) for path in sorted((ROOT / "scenarios").glob("*.json"))},
        "lessons": stored_lessons(steptime),
    }
    library = read(simulator / "report/html/chart.js").partition("//# sourceMappingURL")[0]
    data = json.dumps(bundled, separators=(",", ":")).replace("<", "\\u003c")
    credit = "/* Chart.js, copyright its contributors, under the MIT licence. */"
    script = "\n".join(['"use strict";', credit, library, f"const bundled = {data};", *map(read, SCRIPTS)])
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # The browser itself then refuses any request, and any script but this one.
    policy = (
        f"default-src 'none'; script-src 'sha256-{digest}' 'wasm-unsafe-eval'; worker-src blob:; "
        "style-src 'unsafe-inline'; img-src data:; form-action 'none'; base-uri 'none'"
    )
    style = read(REPORT / "style.css") + read(PAGE / "app.css")
    page = Template(read(PAGE / "index.html")).substitute(policy=policy, style=style, script=script).encode()
    (web / "site").mkdir(exist_ok=True)
    (web / "site/index.html").write_bytes(page)
    (web / "answers.html").write_bytes(subprocess.check_output([steptime, "lesson", "--answers", "--html", "-"]))
    print(f"{web / 'site/index.html'}: the whole site, {len(gzip.compress(page)) / 1e6:.2f} MB gzipped")
    print(f"{web / 'answers.html'}: the instructor's answers, which are not part of it")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
