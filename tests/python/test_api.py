import json
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy
import pytest
from dask.distributed import Client

import steptime

GPT2 = Path("scenarios/gpt2-ddp.json")


def test_run_takes_dicts_and_paths(ring):
    result = steptime.run(ring, {"cluster.nodes": numpy.int64(4)})
    assert result["step_time_s"] == pytest.approx(0.45)
    assert result.to_frame()["breakdown.compute_s"][0] == pytest.approx(0.3)
    assert "450 ms" in str(result)
    assert str(pickle.loads(pickle.dumps(result))) == str(result)
    printed = subprocess.check_output([sys.executable, "-m", "steptime", "run", GPT2, "--json"])
    assert steptime.run(GPT2) == json.loads(printed)


def test_errors_and_warnings_are_typed(ring):
    with pytest.raises(steptime.InputError, match='did you mean "nodes"'):
        steptime.run(ring, {"cluster.node": 2})
    for bad in ("missing.json", 3, {"model": object()}, {"seed": float("nan")}):
        with pytest.raises(steptime.InputError):
            steptime.run(bad)
    with pytest.raises(steptime.HangError) as hang:
        steptime.run(ring, {"faults": [{"kind": "out_of_batches", "rank": 1}]})
    assert hang.value.culprits == [1]
    with pytest.warns(steptime.ScenarioWarning, match="no effect"):
        steptime.run(ring, {"parallel.prefetch": 2})
    with pytest.warns(steptime.ScenarioWarning) as given:
        steptime.plan(ring, {"parallel.prefetch": 2, "parallel.strategy": "ddp"})
    assert any("no effect" in str(warning.message) for warning in given)
    assert subprocess.run([sys.executable, "-m", "steptime", "run", "missing.json"], check=False).returncode == 2


def test_other_threads_run_during_a_call():
    # With so long an interval, the main thread gets a turn only if the call lets go of the GIL.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        results = []
        large = {"model": "gpt2", "cluster": {"preset": "dgx-h100", "nodes": 1024}, "training": {"sequence_length": 64}}
        thread = threading.Thread(target=lambda: results.append(steptime.run(large)))
        thread.start()
        assert not results
        thread.join()
        assert results
    finally:
        sys.setswitchinterval(interval)


def test_sweep_gives_a_tidy_frame(ring):
    with pytest.warns(steptime.ScenarioWarning, match="row 3"):
        frame = steptime.sweep(ring, {"cluster.nodes": [1, 2, 0], "training.micro_batch": "1..1"}).to_frame()
    assert list(frame["step_time_s"][:2]) == pytest.approx([0.3, 0.4])
    assert list(frame["scaling_efficiency"][:2]) == pytest.approx([1, 0.75])
    assert "cluster.nodes" in frame["error"][2]


def test_sweep_is_the_same_on_any_executor(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "gpt2", "n_layer": 2}')
    job = tmp_path / "job.json"
    job.write_text('{"model": "config.json", "cluster": "dgx-a100", "training": {"sequence_length": 512}}')
    vary = {"cluster.nodes": range(1, 5), "parallel.strategy": ["ddp", "zero3"]}
    local = steptime.sweep(job, vary)
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        assert steptime.sweep(job, vary, executor=pool) == local
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        assert steptime.sweep(job, vary, executor=client.get_executor()) == local


@pytest.mark.filterwarnings("ignore::steptime.ScenarioWarning")
def test_a_plan_can_be_run():
    plans = steptime.plan(GPT2, free="micro_batch", top=3)
    winner, *others = plans.to_frame()["step_time_s"]
    assert others == sorted(each["step_time_s"] for each in plans["candidates"][1:])
    assert winner <= 1.03 * others[0]
    assert steptime.run(plans["candidates"][0]["scenario"])["step_time_s"] == plans["candidates"][0]["step_time_s"]


@pytest.mark.filterwarnings("ignore::steptime.ScenarioWarning")
def test_calibrating_on_a_step_predicts_it(tmp_path):
    scenario = json.loads(GPT2.read_text())
    measured = 1.2 * steptime.run(scenario)["step_time_s"]
    file = steptime.calibrate({"scenario": scenario, "step_time_s": measured}).save(tmp_path / "calibration.json")
    assert steptime.run(scenario, calibration=file)["step_time_s"] == pytest.approx(measured, rel=0.02)
    assert not steptime.calibrate("docs/examples/measured.jsonl").to_frame().empty


def test_the_manuals_example_runs():
    exec(Path("docs/python.md").read_text().split("```python")[1].split("```")[0])


def test_an_unknown_hub_id_has_its_config_fetched_once(tmp_path, monkeypatch):
    asked = []

    def download(hub_id, name):
        asked.append((hub_id, name))
        if hub_id == "someone/gated":
            raise OSError("401 Client Error")
        snapshot = tmp_path / "models--someone--tiny/snapshots/0"
        snapshot.mkdir(parents=True)
        (snapshot / name).write_text('{"model_type": "gpt2", "n_layer": 1}')

    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    expected = steptime.run(GPT2, {"model": {"preset": "gpt2", "n_layer": 1}})["parameters"]
    for _ in range(2):
        assert steptime.run(GPT2, {"model": "someone/tiny"})["parameters"] == expected
    assert asked == [("someone/tiny", "config.json")]
    with pytest.raises(steptime.InputError, match="someone/gated.*Fetching it failed: 401"):
        steptime.run(GPT2, {"model": "someone/gated"})
