"""Captures models that steptime also has built in, and sets the two predictions side by side.

It needs the built Python package, PyTorch and Transformers. A folder as its argument keeps the graphs for a later run.
"""

import sys
import tempfile
import time
import warnings
from itertools import product
from pathlib import Path
from typing import Any

import steptime

PRESETS = Path(__file__).resolve().parents[2] / "models/presets/models"
# For each model: its preset, its attention, and pairs of a micro-batch and a length.
MODELS = (
    ("llama-3-8b", "sdpa", ((1, 2048), (2, 4096))),
    ("qwen3-8b", "sdpa", ((1, 2048), (2, 4096))),
    ("gemma-2-9b", "flash_attention_2", ((1, 2048), (1, 8192))),
    ("gemma-2-9b", "eager", ((1, 2048), (2, 4096))),
    ("qwen3-30b-a3b", "sdpa", ((1, 2048), (1, 4096))),
    ("mixtral-8x7b", "sdpa", ((1, 2048), (1, 4096))),
    ("bert-large", "sdpa", ((32, 512), (128, 128))),
)
# The memory is ample, so that no job retries its allocations.
CLUSTER = {"preset": "dgx-h100", "gpu": {"preset": "h100-sxm", "memory": "2 TiB"}}


def compare(preset: str, graph: Path, strategy: str, training: dict[str, Any]) -> tuple[float, float]:
    """Returns how much the built-in model's step time and peak are above the captured one's."""
    job = {"cluster": CLUSTER, "parallel": {"strategy": strategy}, "training": training}
    built_in, captured = (steptime.run(job | {"model": model}) for model in (preset, {"graph": graph}))
    peaks = [each["memory"]["peak_allocated_bytes"] for each in (built_in, captured)]
    return built_in["step_time_s"] / captured["step_time_s"] - 1, peaks[0] / peaks[1] - 1


def main(folder: Path) -> None:
    warnings.simplefilter("ignore")
    print(f"{'Built in, against captured, on 8 H100s':<66}{'time':>8}{'peak':>8}")
    for preset, attention, sizes in MODELS:
        graph = folder / f"{preset}-{attention}.json"
        if not graph.exists():
            start = time.monotonic()
            steptime.capture(PRESETS / f"{preset}.json", set={"attn_implementation": attention}).save(graph)
            print(f"{preset} with {attention}: captured in {time.monotonic() - start:.0f} s")
        for strategy, recompute, (batch, length) in product(("fsdp", "ddp"), ("none", "full"), sizes):
            training = {"micro_batch": batch, "sequence_length": length, "recompute": recompute}
            kernel = {"attention": "eager" if attention == "eager" else "flash"}
            slower, larger = compare(preset, graph, strategy, training | kernel)
            name = f"{preset}, {attention}, {strategy}, {batch} x {length}, recompute {recompute}"
            print(f"{name:<66}{slower:>+8.1%}{larger:>+8.2%}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path([*sys.argv[1:], scratch][0]))
