import re
import subprocess
import sys
from pathlib import Path


def test_the_manual_runs_and_prints_what_it_shows(tmp_path):
    page = Path("docs/capture.md").read_text(encoding="utf-8")

    def blocks(language):
        return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)

    (tmp_path / "docs").symlink_to(Path("docs").absolute())
    (tmp_path / "job.json").write_text(blocks("json")[0])
    lines = [line for line in "".join(blocks("sh")).splitlines() if line.startswith("steptime ")]
    script = "\n".join([f'steptime() {{ "{sys.executable}" -m steptime "$@"; }}', *lines])
    printed = subprocess.check_output(["bash", "-ec", script], cwd=tmp_path, text=True)
    assert len(blocks("console")) >= 3
    for shown in blocks("console"):
        assert shown in printed
    subprocess.run([sys.executable, "-c", "".join(blocks("python"))], cwd=tmp_path, check=True)
