"""The presets' constants as the unknowns of a fit: where each is stored, what it applies to, and how it is written."""

import json
import math
import re
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from regression import Array, robust_fit

Json = dict[str, Any]

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = ROOT / "build" / "bin" / "steptime"
COMMON = "topologies/presets/generations/common"
# Slopes are taken over this change in a constant's logarithm. It is downwards, since a share may be at its limit.
NUDGE = -0.05
SHARES = {"best_matrix", "fp32_matrix", "sustained", "flash_1", "flash_2", "flash_3", "memory", "norm", "cached"}
SHARES |= {"wide_backward", "strided", "base_power"}


def steptime(*words: object, given: str) -> Json:
    done = subprocess.run(
        [PROGRAM, *map(str, words), "--json"], input=given, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        sys.exit(done.stderr)
    answer: Json = json.loads(done.stdout)
    return answer


def of_gpu(name: str) -> str:
    return f"topologies/presets/gpus/{name}"


def of_generation(name: str) -> str:
    return f"topologies/presets/generations/{name}"


@cache
def load(preset: str) -> Json:
    document: Json = json.loads((ROOT / f"{preset}.json").read_text())
    return document


def holders(gpu: str, key: str) -> list[str]:
    """Returns the presets that give this GPU's kernels a value for `key`. The first one's holds."""
    own = load(of_gpu(gpu))
    lineage = [of_gpu(gpu), of_gpu(own.get("relative", gpu)), of_generation(own["generation"]), COMMON]
    return [preset for preset in dict.fromkeys(lineage) if key in load(preset).get("kernels", {})]


@dataclass(frozen=True)
class Constant:
    preset: str
    key: str
    # What was expected before the fit: a value, or that of another constant. `doubt` is the sigma of its logarithm.
    prior: "float | Constant"
    doubt: float

    def __str__(self) -> str:
        return f"{Path(self.preset).name} {self.key}"

    def text(self) -> str:
        return (ROOT / f"{self.preset}.json").read_text()

    def pattern(self) -> str:
        return rf'("{self.key}": "?)([\d.]+)( us)?(?![\d. ])'

    @cache  # noqa: B019
    def stored(self) -> tuple[float, str]:
        ((_, number, unit),) = re.findall(self.pattern(), self.text())
        return float(number), unit

    def value(self, shift: float = 0) -> float:
        return min(self.stored()[0] * math.exp(shift), 1 if self.key in SHARES else math.inf)

    def spelled(self, shift: float) -> float | str:
        return f"{self.value(shift):.4f} us" if self.stored()[1] else self.value(shift)

    def write(self, shift: float) -> None:
        number = np.format_float_positional(self.value(shift), 3, fractional=False, trim="-")
        (ROOT / f"{self.preset}.json").write_text(re.sub(self.pattern(), rf"\g<1>{number}\g<3>", self.text()))


def fit(constants: list[Constant], errors: Array, slopes: Array, weights: Array) -> dict[Constant, float]:
    """Returns the shift in each constant's logarithm. `errors` are logarithms of predicted over measured."""
    prior_errors, prior_slopes = np.zeros(len(constants)), np.diag([1 / each.doubt for each in constants])
    for index, constant in enumerate(constants):
        prior = constant.prior
        prior_errors[index] = math.log(constant.value() / (prior.value() if isinstance(prior, Constant) else prior))
        prior_errors[index] /= constant.doubt
        if isinstance(prior, Constant):
            prior_slopes[index, constants.index(prior)] = -1 / constant.doubt
    shifts = robust_fit(errors, slopes, weights, prior_errors, prior_slopes)
    return dict(zip(constants, map(float, shifts), strict=True))


def show_and_write(shifts: dict[Constant, float]) -> None:
    print(f"{'constant':<36}{'shipped':>9}{'fitted':>9}")
    for constant, shift in shifts.items():
        print(f"{constant!s:<36}{constant.value():>9.3g}{constant.value(shift):>9.3g}", flush=True)
        if "--write-constants" in sys.argv:
            constant.write(shift)
    if "--write-constants" in sys.argv:
        sys.exit(0)
