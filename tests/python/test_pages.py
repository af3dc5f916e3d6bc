"""The pages, as Chromium shows them."""

import html
import re
import shutil
import subprocess
import sys

import pytest

import steptime

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")

LLAMA = "scenarios/llama-3-8b-fsdp.json"
HANG = 'faults=[{"kind": "out_of_batches", "rank": 1}]'
# Counts the charts that have some colour in them, and notes what was fetched or went wrong.
PROBE = """<script>
const coloured = (canvas) => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data
  .some((value, at, all) => at % 4 === 0 && Math.abs(value - all[at + 2]) > 80);
document.body.dataset.charts = [...document.querySelectorAll(".chart canvas")].filter(coloured).length;
document.body.dataset.fetched = performance.getEntriesByType("resource").length;
</script></body>"""


def render(page, folder, script=""):
    file = folder / "probed.html"
    file.write_text(page.replace("</body>", f"<script>{script}</script>{PROBE}"), encoding="utf-8")
    words = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND"]
    words += [f"--user-data-dir={folder / 'profile'}", "--window-size=1240,900", "--dump-dom", file.as_uri()]
    dom = subprocess.run(words, capture_output=True, text=True, timeout=120, check=True).stdout
    # The footer is drawn last, so no script failed.
    assert "</footer>" in dom
    assert 'data-fetched="0"' in dom
    return int(re.search(r'data-charts="(\d+)"', dom)[1]), re.search("<main .*?</main>", dom, re.S)[0]


@pytest.mark.parametrize(
    ("words", "charts", "phrase"),
    [
        (["run", LLAMA, "--advise"], 3, "rank 0 compute"),
        (["run", LLAMA, "--set", HANG], 0, "The job hangs"),
        (["sweep", LLAMA, "--vary", "cluster.nodes=2,4,8"], 4, "Scaling efficiency"),
        (["plan", "scenarios/gpt2-ddp.json"], 2, "Settings"),
        (
            ["plan", "scenarios/gpt2-ddp.json", "--set", "job.tokens=9B", "--frontier", "dgx-h100=3", "--gpus", "8"],
            1,
            "frontier",
        ),
        (["compare", LLAMA, "scenarios/llama-3-8b-hsdp.json"], 2, "parallel.shard_group"),
        (["check", "docs/examples/measured.jsonl"], 1, "Predicted against measured"),
    ],
)
def test_each_command_draws_offline(words, charts, phrase, tmp_path):
    page = subprocess.run([sys.executable, "-m", "steptime", *words, "--html", "-"], capture_output=True, check=False)
    drawn, main = render(page.stdout.decode(), tmp_path)
    assert drawn == charts
    assert phrase in main


def test_the_timeline_zooms_and_names_its_tasks(ring, tmp_path):
    # The step begins with a forward pass, and a third of it is a third of the step time.
    result = steptime.run(ring)
    script = """
    document.querySelector(".tools button").click();
    const lane = document.querySelector(".lanes canvas"), box = lane.getBoundingClientRect();
    lane.dispatchEvent(new PointerEvent("pointermove", {clientX: box.left + 5, clientY: box.top + 5}));"""
    _, main = render(result.to_html(), tmp_path, script)
    assert re.search(r'class="tip"[^>]*>forward of', main)
    end, unit = re.search(r">([\d.]+) (m?s)</span></div><div class=.tip", main).groups()
    assert float(end) / (1000 if unit == "ms" else 1) == pytest.approx(result["step_time_s"] / 3, rel=1e-3)


def test_a_missed_deadline_opens_the_page(ring, tmp_path):
    result = steptime.run(
        ring, {"job": {"samples": "1M", "deadline": "1 s", "price_per_gpu_hour": 2, "currency": "EUR"}}
    )
    _, main = render(result.to_html(), tmp_path)
    assert re.match(
        r'<main[^>]*><header.*?</header><section class="wide decision bad"><p[^>]*>[^<]* EUR [^<]*misses', main
    )


def test_users_words_stay_text(ring, tmp_path):
    words = "</script><!--<script><img src=x> & é"
    result = steptime.run(ring, {"description": words, "model.name": words})
    _, main = render(result.to_html(), tmp_path)
    assert html.escape(words, quote=False) in main
    assert "<img" not in main
    assert html.unescape(re.search('srcdoc="(.*)"', result._repr_html_(), re.S)[1]) == result.to_html()
