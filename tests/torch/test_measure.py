import json
import subprocess
import sys
from pathlib import Path

import pytest

import steptime


@pytest.fixture
def job(llama):
    return {"model": llama, "cluster": {"gpu": "cpu"}, "training": {"sequence_length": 128, "precision": "fp32"}}


def test_lines_are_appended_and_describe_what_ran(job, tmp_path):
    path = tmp_path / "measured.jsonl"
    earlier = json.dumps({"scenario": {"cluster": {"gpu": "cpu"}}, "traffic": [[10**8, 0.01]]})
    path.write_text(earlier)
    lines = steptime.measure(job, path)
    assert [json.loads(each) for each in path.read_text().splitlines()] == [json.loads(earlier), *lines]

    steps = [line for line in lines if "step_time_s" in line]
    assert [line["scenario"]["model"]["num_hidden_layers"] for line in steps] == [2, 4]
    for line in steps:
        predicted = steptime.run(line["scenario"])["memory"]["peak_allocated_bytes"]
        assert line["peak_memory_bytes"] == pytest.approx(predicted, rel=0.03)
    # The MLP's first matmul takes 128 tokens from a width of 128 to one of 352.
    assert [128, 128, 352] in [product[:3] for product in lines[-1]["products"]]
    assert lines[-1]["kernels"][0]["kv_heads"] == 2


@pytest.mark.parametrize("strategy", ["ddp", "fsdp"])
def test_under_torchrun_only_one_rank_writes(job, strategy, tmp_path):
    (tmp_path / "job.json").write_text(json.dumps(job | {"parallel": {"strategy": strategy}}))
    torchrun = ["torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2"]
    measure = ["steptime", "measure", "job.json", "--layers", "1", "-o", "out.jsonl"]
    subprocess.run([sys.executable, "-m", *torchrun, "-m", *measure], cwd=tmp_path, check=True, timeout=300)
    step, *sweeps = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert step["scenario"]["parallel"]["strategy"] == strategy
    assert step["scenario"]["cluster"]["gpus_per_node"] == 2
    assert [each["collective"] for each in sweeps] == ["all_reduce", "all_gather", "reduce_scatter"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the names of threads from /proc")
@pytest.mark.parametrize("strategy", ["ddp", "fsdp"])
def test_no_thread_of_gloo_outlives_a_measurement(job, strategy):
    def gloo_workers():
        return sum("gloo_runloop" in each.read_text() for each in Path("/proc/self/task").glob("*/comm"))

    during = []
    job["parallel"] = {"strategy": strategy}
    steptime.measure(job, layers=[1], on_line=lambda line: during.append(gloo_workers()))
    assert min(during) > 0
    assert gloo_workers() == 0


def test_bad_requests_lose_nothing(job, tmp_path):
    other = tmp_path / "job.json"
    other.write_text(json.dumps(job))
    with pytest.raises(steptime.InputError, match="holds no measurement lines"):
        steptime.measure(job, other)
    assert json.loads(other.read_text()) == job
    for changes, cause in (({"cluster": "dgx-h100"}, "sees no GPU"), ({"model": "1B"}, "--model")):
        with pytest.raises(steptime.InputError, match=cause):
            steptime.measure(job | changes, tmp_path / "new.jsonl")
    assert not (tmp_path / "new.jsonl").exists()
