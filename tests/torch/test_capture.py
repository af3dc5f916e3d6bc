import json

import pytest
import torch
from torch import nn
from torch.profiler import ProfilerActivity, profile
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import steptime
from steptime._pytorch_commands import main

ONE_GPU = {"gpu": {"preset": "h100-sxm", "workspace": "0 B"}}


class Mixer(nn.Module):
    """A convolution and three equal blocks. Its operators allocate alike on a CPU and on a GPU."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Conv1d(8, 64, 1)
        self.blocks = nn.ModuleList(nn.Sequential(nn.Linear(64, 256), nn.GELU(), nn.Linear(256, 64)) for _ in range(3))

    def forward(self, signal):
        hidden = self.stem(signal).transpose(1, 2).contiguous()
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return (hidden @ hidden.transpose(1, 2)).tanh().sum()


def signals(batch, length):
    return torch.randn(batch, 8, length)


def run_graph(graph, folder, **training):
    return steptime.run(
        {"model": {"graph": graph.save(folder / "graph.json")}, "cluster": ONE_GPU, "training": training}
    )


def flops_in_file(graph, batch, length):
    def size(terms):
        terms = terms if isinstance(terms, dict) else {"1": terms}
        return sum(factor * batch ** name.count("b") * length ** name.count("l") for name, factor in terms.items())

    recording = next(each for each in graph.document["recordings"] if each["batches"][0] <= batch <= each["batches"][1])
    bodies = [recording["bodies"][block["body"]] for block in recording["blocks"]]
    calls = [call for body in bodies for call in body.get("forward", []) + body.get("backward", [])]
    kernels = [recording["kernels"][number] for call in calls for number in call.get("kernels", [])]
    products = [each for each in kernels if "rows" in each]
    return sum(
        2 * size(each["batches"]) * size(each["rows"]) * size(each["inner"]) * size(each["columns"])
        for each in products
    )


def test_flops_and_peak_are_those_of_a_real_run_at_a_size_that_was_not_recorded(tmp_path):
    graph = steptime.capture(Mixer(), signals, batch=(1, 32), length=(64, 1024), precision="fp32")
    batch, length = 7, 333
    with FlopCounterMode(display=False) as counter:
        Mixer()(signals(batch, length)).backward()
    assert flops_in_file(graph, batch, length) == counter.get_total_flops()

    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        Mixer()(signals(batch, length)).backward()
    live = peak = 0
    for event in sorted(profiler.profiler.kineto_results.events(), key=lambda each: each.start_ns()):
        live += event.nbytes() if event.name() == "[memory]" else 0
        peak = max(peak, live)
    result = run_graph(graph, tmp_path, micro_batch=batch, sequence_length=length, precision="fp32", optimizer="none")
    assert result["memory"]["peak_allocated_bytes"] == pytest.approx(peak, rel=0.01)
    assert result["parameters"] == sum(each.numel() for each in Mixer().parameters())


def test_the_model_is_left_as_it_was():
    model = Mixer().eval()
    before = {name: each.clone() for name, each in model.state_dict().items()}
    graph = steptime.capture(model, signals(2, 16), precision="bf16")
    assert [block["name"] for block in graph.document["recordings"][0]["blocks"] if block.get("repeated")] == [
        f"blocks.{number}" for number in range(3)
    ]
    assert not model.training
    assert all(torch.equal(each, before[name]) for name, each in model.state_dict().items())
    assert all(each.grad is None for each in model.parameters())


def test_a_block_that_is_listed_several_times_is_repeated():
    model = Mixer()
    model.blocks = nn.ModuleList([model.blocks[0]] * 3)
    blocks = steptime.capture(model, signals(2, 16), precision="bf16").document["recordings"][0]["blocks"]
    assert [block["name"] for block in blocks if block.get("repeated")] == ["blocks.0"] * 3


BERT = {"model_type": "bert", "architectures": ["BertForMaskedLM"], "hidden_size": 256, "num_attention_heads": 4}
BERT |= {"intermediate_size": 1024, "num_hidden_layers": 2}


@pytest.mark.filterwarnings("ignore:not modelled")
@pytest.mark.parametrize(("family", "attention"), [("llama", "sdpa"), ("qwen3", "eager"), ("bert", "sdpa")])
def test_a_captured_model_has_the_peak_of_the_built_in_one(llama, family, attention, tmp_path):
    config = BERT if family == "bert" else llama | {"model_type": family}
    graph = steptime.capture(config, set={"attn_implementation": attention}, batch=16, length=512)
    for strategy, recompute in (("ddp", "none"), ("fsdp", "none"), ("fsdp", "full")):
        training = {"micro_batch": 16, "sequence_length": 512, "recompute": recompute}
        training["attention"] = "eager" if attention == "eager" else "flash"
        job = {"cluster": ONE_GPU | {"gpus_per_node": 4}, "parallel": {"strategy": strategy}, "training": training}
        built_in, captured = (
            steptime.run(job | {"model": each}) for each in (config, {"graph": graph.save(tmp_path / "g")})
        )
        assert captured["parameters"] == built_in["parameters"]
        assert captured["memory"]["peak_allocated_bytes"] == pytest.approx(
            built_in["memory"]["peak_allocated_bytes"], rel=0.01
        )


def test_lengths_at_which_the_operators_differ_are_refused(tmp_path):
    class Chunked(Mixer):
        def forward(self, signal):
            return sum(Mixer.forward(self, each) for each in signal.split(64, dim=2))

    with pytest.warns(steptime.ScenarioWarning, match="operators change with the length"):
        graph = steptime.capture(Chunked(), signals, batch=2, length=(64, 512), precision="bf16")
    with pytest.raises(steptime.InputError, match="--length 200"):
        run_graph(graph, tmp_path, sequence_length=200, precision={"compute": "bf16", "master": "bf16"})


def test_what_a_graph_leaves_out_is_listed():
    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm, self.idle = nn.LSTM(8, 8, batch_first=True), nn.Linear(3, 5)

        def forward(self, sequence):
            return self.lstm(sequence)[0]

    with pytest.warns(steptime.ScenarioWarning, match="no repeated blocks"):
        graph = steptime.capture(Recurrent(), torch.randn(2, 4, 8), precision="fp32")
    listed = "\n".join(graph.document["not_modelled"])
    for part in ("fused recurrent layers", "20 parameters, such as idle.weight", "the loss"):
        assert part in listed


def test_reference_code_for_a_fused_kernel_is_listed():
    config = {"model_type": "mamba", "hidden_size": 32, "num_hidden_layers": 2, "vocab_size": 64}
    assert "mamba_ssm" in steptime.capture(config, batch=1, length=8, precision="bf16").document["not_modelled"][0]


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_a_models_own_checkpoints_replay_under_autocast_and_in_their_blocks(is_reentrant, tmp_path):
    class Checkpointed(Mixer):
        def forward(self, signal):
            hidden = self.stem(signal).transpose(1, 2)
            for block in self.blocks:
                hidden = checkpoint(block, hidden, use_reentrant=is_reentrant)
            return hidden.sum()

    graph = steptime.capture(Checkpointed(), signals(2, 16), batch=2)
    for recording in graph.document["recordings"]:
        assert {each["format"] for each in recording["kernels"] if "rows" in each} == {"bf16"}
        for block in recording["blocks"]:
            backward = recording["bodies"][block["body"]].get("backward", [])
            assert any(call.get("recomputes") for call in backward) == block.get("repeated", False)
    job = {"model": {"graph": graph.save(tmp_path / "g")}, "cluster": "dgx-h100", "parallel": {"strategy": "fsdp"}}
    assert steptime.run(job)["parameters"] == sum(each.numel() for each in Mixer().parameters())


@pytest.mark.filterwarnings("ignore::steptime.ScenarioWarning")
def test_a_model_that_needs_two_samples_is_captured_from_two():
    graph = steptime.capture(nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8)), lambda batch: torch.randn(batch, 8))
    assert [each["batches"] for each in graph.document["recordings"]] == [[2, 256]] * 2


def test_a_branch_on_the_weights_is_refused_with_its_line():
    class Branching(Mixer):
        def forward(self, signal):
            return super().forward(signal) if self.stem(signal).sum() > 0 else None

    with pytest.raises(steptime.InputError, match=r"test_capture\.py:\d+"):
        steptime.capture(Branching(), signals(2, 16))


def test_a_repository_runs_its_code_only_if_it_is_trusted(tmp_path, capsys):
    (tmp_path / "code.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\n")
    config = {"model_type": "custom", "auto_map": {"AutoConfig": "code.Config", "AutoModel": "code.Model"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert main(["capture", str(tmp_path), "-o", str(tmp_path / "graph.json")]) == 2
    assert "--trust-remote-code" in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()


def test_a_graph_does_not_replace_a_config(llama, tmp_path):
    path = tmp_path / "config.json"
    path.write_text(json.dumps(llama))
    assert main(["capture", str(path), "-o", str(path)]) == 2
    assert json.loads(path.read_text()) == llama
