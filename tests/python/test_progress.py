import os
import pty
import signal
import subprocess
import sys

import pytest

# This would run for hours.
CHANGES = {"faults": [{"kind": "jitter", "sigma": 0.05}], "steps": 100_000, "cluster.nodes": 128}
SCENARIO = "scenarios/llama-3-8b-fsdp.json"
IN_PYTHON = ["-c", f"import steptime; steptime.run({SCENARIO!r}, {CHANGES!r})"]
AS_COMMAND = [
    "-m",
    "steptime",
    "run",
    SCENARIO,
    *(f"--set={key}={value}".replace("'", '"') for key, value in CHANGES.items()),
]


@pytest.mark.parametrize("words", [IN_PYTHON, AS_COMMAND])
def test_a_long_run_shows_a_bar_on_a_terminal_and_stops_on_ctrl_c(words):
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [sys.executable, *words], stderr=terminal, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        os.close(terminal)
        try:
            shown = b""
            while b"% simulating, " not in shown:
                shown += os.read(screen, 4096)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == -signal.SIGINT
        finally:
            process.kill()
            os.close(screen)
