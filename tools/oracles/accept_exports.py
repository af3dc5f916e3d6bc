"""Gives what `steptime export` writes to each tool's own parser, and counts what is accepted.

    python tools/oracles/accept_exports.py build/bin/steptime [TOOL...]

The tools come from PyPI, and none needs a GPU: transformers, trl, accelerate, deepspeed, axolotl, llamafactory,
megatron-core (with triton) and torchtitan. `torchtitan-toml` needs torchtitan 0.2, and so a run of its own. The checks
of the hardware are patched out. Nothing is trained.
"""

import argparse
import contextlib
import importlib
import io
import json
import os
import random
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

CASES = 40
NODES = 2
RANKS = 8 * NODES
SOFTWARE = {"deepspeed": "pytorch", "accelerate": "transformers", "torchtitan-toml": "torchtitan"}
NIGHTLY_NAMES = [
    ("torch.distributed.pipelining", "analyze_pipeline_activation_liveness"),
    ("torch.distributed.pipelining", "PipelineStageInfo"),
]
Choices = dict[str, list[Any]]

MEGATRON: Choices = {
    "model": ["gpt2", "qwen2.5-0.5b", "qwen3-30b-a3b", "deepseek-v2-lite", "mixtral-8x7b", "mistral-7b"],
    "parallel.strategy": ["zero1", "fsdp"],
    "parallel.tensor": [2],
    "parallel.pipeline": [2, 4],
    "parallel.virtual_stages": [2],
    "parallel.context": [2],
    "parallel.overlap": [True],
    "parallel.sequence_parallel": [True],
    "parallel.expert": [2, 4],
    "training.precision": ["fp16", "fp8"],
    "training.recompute": ["full", 0.5, ["mlp"]],
    "training.attention": ["flash-3", "cudnn"],
    "training.cuda_graphs": [True],
    "training.allocator": ["expandable"],
}
TORCHTITAN: Choices = {
    "model": ["qwen3-0.6b", "llama-3-8b", "qwen3-30b-a3b"],
    "parallel.tensor": [2],
    "parallel.pipeline": [2],
    "parallel.virtual_stages": [2],
    "parallel.schedule": ["gpipe", "zero-bubble"],
    "parallel.context": [2],
    "parallel.context_exchange": ["all-to-all"],
    "parallel.shard_group": [2, 4],
    "parallel.expert": [2],
    "training.recompute": ["full"],
    "training.cuda_graphs": [True],
}
TRAINER: Choices = {
    "model": ["qwen3-0.6b"],
    "parallel.strategy": ["fsdp", "fsdp", "zero1", "zero2", "zero3"],
    "parallel.offload": ["optimizer", "all"],
    "parallel.gradient_sync": ["every"],
    "parallel.shard_group": [8],
    "training.recompute": ["none", "full"],
    "training.optimizer": ["adamw-8bit", "adamw-foreach"],
    "training.precision": ["fp16"],
    "training.kernels": ["fused", "compiled"],
    "training.loss": ["chunked"],
    "training.attention": ["eager", "flash-2"],
    "training.packing": [True],
    "training.objective": ["dpo", "reward"],
    "training.lora": [{"rank": 8}, {"rank": 16, "base": "nf4", "targets": ["linear"], "dropout": 0.1}],
}


def load(name: str) -> ModuleType:
    return importlib.import_module(name)


def read_yaml(path: Path) -> dict[str, Any]:
    return dict(load("yaml").safe_load(path.read_text()))


@contextlib.contextmanager
def without_gpus() -> Iterator[None]:
    """Keeps Trainer's arguments from looking for a GPU, or joining a process group."""
    module = load("transformers.training_args")
    cpu = property(lambda _: load("torch").device("cpu"))
    with (
        mock.patch.object(module, "is_torch_bf16_gpu_available", lambda: True),
        mock.patch.object(module.TrainingArguments, "_setup_devices", cpu),
        mock.patch.object(module.TrainingArguments, "distributed_state", mock.Mock(num_processes=RANKS), create=True),
        mock.patch.dict(os.environ, DISABLE_VERSION_CHECK="1"),
    ):
        yield


def accept_transformers(path: Path) -> None:
    transformers = load("transformers")
    with without_gpus():
        transformers.HfArgumentParser(transformers.TrainingArguments).parse_yaml_file(path)


def accept_trl(path: Path) -> None:
    trl = load("trl")
    kinds = {"sft": trl.SFTConfig, "dpo": trl.DPOConfig, "reward": trl.RewardConfig}
    kind = next(config for name, config in kinds.items() if f"trl.scripts.{name}" in path.read_text())
    with without_gpus():
        parser = trl.TrlParser((trl.ScriptArguments, kind, trl.ModelConfig))
        parser.parse_args_and_config(["--config", str(path)])


def accept_llama_factory(path: Path) -> None:
    omegaconf = load("omegaconf").OmegaConf
    with without_gpus():
        load("llamafactory.hparams.parser")._parse_train_args(omegaconf.to_container(omegaconf.load(path)))


def accept_axolotl(path: Path) -> None:
    keys = read_yaml(path)
    bases = [load("axolotl.utils.schemas.config").AxolotlInputConfig]
    for plugin in keys.get("plugins", []):
        module, name = plugin.rsplit(".", 1)
        module, name = getattr(load(module), name)().get_input_args().rsplit(".", 1)
        bases.append(getattr(load(module), name))
    schema: Any = type("Config", tuple(bases), {})
    if unknown := set(keys) - set(schema.model_fields) - {field.alias for field in schema.model_fields.values()}:
        raise ValueError(f"Axolotl would drop {unknown}")
    schema(**keys)


def accept_accelerate(path: Path) -> None:
    load("accelerate.commands.config.config_args").load_config_from_file(str(path))
    launch = load("accelerate.commands.launch")
    words = ["--config_file", str(path), "--main_process_ip", "localhost", "--machine_rank", "0", "script.py"]
    with mock.patch.dict(os.environ):
        launch._validate_launch_command(launch.launch_command_parser().parse_args(words))


def accept_deepspeed(path: Path) -> None:
    load("deepspeed.runtime.config").DeepSpeedConfig(str(path))


def accept_megatron(path: Path) -> None:
    arguments = load("megatron.training.arguments")
    words = shlex.split(path.read_text().replace("\\\n", ""), comments=True)
    variables = dict(word.split("=", 1) for word in words[: words.index("torchrun")] if "=" in word)
    with (
        mock.patch.object(sys, "argv", words[words.index("pretrain_gpt.py") :]),
        mock.patch.dict(os.environ, WORLD_SIZE=str(RANKS), RANK="0", **variables),
        mock.patch.object(arguments, "get_device_arch_version", lambda: 9),
        mock.patch("torch.cuda.get_device_capability", lambda *_: (9, 0)),
        mock.patch("megatron.core.transformer.transformer_config.is_te_min_version", lambda *_: True),
        mock.patch.object(arguments, "is_te_min_version", lambda *_: True),
    ):
        parsed = arguments.validate_args(arguments.parse_args())
        parsed.padded_vocab_size = parsed.vocab_size
        parsed.apply_rope_fusion = False  # It needs Transformer Engine, which needs CUDA.
        arguments.core_transformer_config_from_args(parsed)


def accept_torchtitan(path: Path) -> None:
    # torchtitan imports these from a nightly PyTorch, and its configs do not use them.
    for module, name in NIGHTLY_NAMES:
        vars(load(module)).setdefault(name, type(name, (), {}))
    sys.modules.pop(path.stem, None)
    importlib.invalidate_caches()
    with (
        mock.patch.object(sys, "path", [str(path.parent), *sys.path]),
        mock.patch.object(sys, "dont_write_bytecode", True),
    ):
        config = load("torchtitan.config.loader").ConfigLoader().load(["--module", path.stem, "--config", "job"])
    # A recipe's assignments come after the dataclasses' own checks, so these run again.
    for part in (config.training, config.parallelism, config):
        getattr(part, "__post_init__", lambda: None)()


def accept_torchtitan_toml(path: Path) -> None:
    load("torchtitan.config").ConfigManager().parse_args(["--job.config_file", str(path)])


TOOLS: dict[str, tuple[Callable[[Path], None], str, Choices]] = {
    "transformers": (accept_transformers, ".yaml", TRAINER),
    "trl": (accept_trl, ".yaml", TRAINER),
    "llama-factory": (accept_llama_factory, ".yaml", TRAINER),
    "axolotl": (accept_axolotl, ".yaml", TRAINER),
    "accelerate": (accept_accelerate, ".yaml", TRAINER),
    "deepspeed": (accept_deepspeed, ".json", TRAINER | {"parallel.framework": ["deepspeed"]}),
    "megatron": (accept_megatron, ".sh", MEGATRON),
    "torchtitan": (accept_torchtitan, ".py", TORCHTITAN),
    "torchtitan-toml": (accept_torchtitan_toml, ".toml", TORCHTITAN),
}


def export_random_job(program: str, tool: str, path: Path, chance: random.Random) -> list[str]:
    """Writes a job that the tool's own software can run, and returns the assignments that made it."""
    scenario = {
        "software": SOFTWARE.get(tool, tool),
        "model": "llama-3.2-1b",
        "cluster": {"preset": "dgx-h100", "nodes": NODES},
        "training": {"sequence_length": 1024, "micro_batch": 2, "accumulation": 8},
    }
    while True:
        choices = TOOLS[tool][2].items()
        changes = [f"{key}={json.dumps(chance.choice(values))}" for key, values in choices if chance.random() < 0.4]
        words = [word for change in changes for word in ("--set", change)]
        command = [program, "export", "-", "--to", tool, "-o", str(path), *words]
        done = subprocess.run(command, input=json.dumps(scenario), capture_output=True, text=True, check=False)
        if done.returncode == 0 and "itself" not in done.stderr:
            return changes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("tools", nargs="*", default=list(TOOLS)[:-1])
    options = parser.parse_args()
    refused = 0
    for tool in options.tools:
        accept, ending, _ = TOOLS[tool]
        chance = random.Random(1)
        accepted = 0
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / f"my_job{ending}"
            for _case in range(CASES):
                changes = export_random_job(options.program, tool, path, chance)
                try:
                    with contextlib.redirect_stdout(io.StringIO()):
                        accept(path)
                    accepted += 1
                except (Exception, SystemExit) as error:
                    print(f"  {type(error).__name__}: {' '.join(str(error).split())[:300]}\n    {' '.join(changes)}")
        print(f"{tool}: {accepted} of {CASES} accepted")
        refused += CASES - accepted
    return int(refused > 0)


if __name__ == "__main__":
    sys.exit(main())
