import json
import pickle
import subprocess
import sys

import pytest

JOB = {
    "model": {"preset": "llama-3.2-1b", "num_hidden_layers": 2},
    "cluster": {"gpu": "h100-sxm", "gpus_per_node": 2},
    "parallel": {"strategy": "fsdp"},
    "training": {"sequence_length": 2048},
}


def snapshot_and_memory(tmp_path, *changes):
    path = tmp_path / "step.pickle"
    words = [sys.executable, "-m", "steptime", "run", "-", "--json", "--snapshot", path, *changes]
    answer = json.loads(subprocess.check_output(words, input=json.dumps(JOB).encode()))
    return pickle.loads(path.read_bytes()), answer["memory"]


def peak(trace, grows, shrinks):
    level = highest = 0
    for entry in trace:
        level += entry["size"] * ((entry["action"] in grows) - (entry["action"] in shrinks))
        highest = max(highest, level)
    return highest, level


@pytest.mark.parametrize("allocator", ["default", "expandable"])
def test_a_snapshot_shows_the_reported_peaks(tmp_path, allocator):
    snapshot, memory = snapshot_and_memory(tmp_path, f"--set=training.allocator={allocator}")
    [trace] = snapshot["device_traces"]
    reserved, reserved_at_end = peak(trace, {"segment_alloc", "segment_map"}, {"segment_free", "segment_unmap"})
    allocated, allocated_at_end = peak(trace, {"alloc"}, {"free_requested"})
    assert reserved == memory["peak_reserved_bytes"]
    assert allocated == pytest.approx(memory["peak_allocated_bytes"], rel=0.005)
    assert reserved_at_end == sum(block["size"] for segment in snapshot["segments"] for block in segment["blocks"])
    assert allocated_at_end == sum(segment["allocated_size"] for segment in snapshot["segments"])
    assert {entry["stream"] for entry in trace} == {0, 1, 2}


def test_the_snapshot_of_a_job_that_does_not_fit_ends_in_its_failure(tmp_path):
    snapshot, memory = snapshot_and_memory(tmp_path, "--set=cluster.gpu.memory=6 GiB")
    assert not memory["fits"]
    assert snapshot["device_traces"][0][-1]["action"] == "oom"
