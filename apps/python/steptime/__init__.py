"""Predicts the step time and memory of distributed training, and says why."""

from steptime._api import calibrate, plan, run, sweep
from steptime._core import version as __version__
from steptime._pytorch_api import capture, measure
from steptime._results import Calibration, Graph, Plan, Run, Sweep
from steptime.errors import Error, HangError, InputError, InternalError, ScenarioWarning

__all__ = [
    "Calibration",
    "Error",
    "Graph",
    "HangError",
    "InputError",
    "InternalError",
    "Plan",
    "Run",
    "ScenarioWarning",
    "Sweep",
    "__version__",
    "calibrate",
    "capture",
    "measure",
    "plan",
    "run",
    "sweep",
]
