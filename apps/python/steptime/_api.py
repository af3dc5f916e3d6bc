"""The commands, as functions. Each releases the GIL while it works, and with `progress` shows a bar on a terminal."""

import json
import os
import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from contextlib import closing
from typing import Any

from steptime import _core
from steptime._results import Calibration, Graph, Plan, Run, Sweep
from steptime.errors import HangError, InputError, ScenarioWarning

FilePath = str | os.PathLike[str]
Document = Mapping[str, Any] | FilePath
Changes = Mapping[str, Any] | None

# Enough to keep a cluster's workers busy, and few enough for its scheduler.
_MOST_TASKS = 1000


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Graph):
        raise TypeError('a graph is given by its file, as in {"graph": graph.save("graph.json")}')
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} is no JSON value")


def _to_json(value: object) -> str:
    try:
        return json.dumps(value, default=_plain, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(str(error)) from None


def _source(document: Document, name: str = "scenario") -> tuple[str, str | None]:
    if isinstance(document, Mapping):
        return name, _to_json(document)
    if isinstance(document, str | os.PathLike):
        return os.fspath(document), None
    raise InputError(f"{name}: expected a dict or a path; found {type(document).__name__}")


def _assignments(changes: Changes, calibration: FilePath | None) -> list[str]:
    if isinstance(calibration, Calibration):
        raise InputError('calibration: expected a path; pass calibration.save("calibration.json")')
    if not isinstance(changes, Mapping | None):
        raise InputError('expected a dict, such as {"cluster.nodes": 4}')
    merged = dict(changes or {}) | ({} if calibration is None else {"calibration": calibration})
    return [f"{path}={_to_json(value)}" for path, value in merged.items()]


def _with_hub_configs(command: Callable[..., str], *arguments: object) -> str:
    """Runs a command of the core. Each config.json that it misses in the Hugging Face cache is fetched first."""
    fetched: list[str] = []
    while True:
        try:
            return command(*arguments)
        except InputError as error:
            wanted = re.search(r"`hf download (\S+) config.json`", str(error))
            if wanted is None or wanted[1] in fetched:
                raise
            fetched.append(wanted[1])
            _fetch_config(wanted[1], error)


def _watcher(progress: bool) -> closing[_core.Watcher]:
    """Only the main thread shows a bar, since those of several would overwrite each other."""
    on_terminal = sys.stderr is not None and sys.stderr.isatty() and os.isatty(2)
    return closing(
        _core.Watcher(bool(progress) and on_terminal and threading.current_thread() is threading.main_thread())
    )


def _watched(progress: bool, command: Callable[..., str], *arguments: object) -> str:
    def attempt() -> str:
        with _watcher(progress) as watcher:
            return command(watcher, *arguments)

    return _with_hub_configs(attempt)


def _fetch_config(hub_id: str, cause: InputError) -> None:
    import huggingface_hub

    try:
        huggingface_hub.hf_hub_download(hub_id, "config.json")
    except Exception as error:
        # The library raises its HTTP client's errors as well as its own.
        raise InputError(f"{cause}. Fetching it failed: {error}") from None


def _answer(text: str) -> dict[str, Any]:
    answer: dict[str, Any] = json.loads(text)
    for message in answer["warnings"]:
        warnings.warn(message, ScenarioWarning, stacklevel=3)
    return answer


def _axis(path: str, values: str | Iterable[Any]) -> str:
    if not isinstance(values, Iterable):
        raise InputError(f"vary: {path}: expected a list of values, or text such as 1..8")
    return f"{path}={values if isinstance(values, str) else ','.join(map(_to_json, values))}"


def _sweep_rows(scenario: str, grid: list[list[str]]) -> str:
    return _core.sweep_rows(("scenario", scenario), [], grid)


def run(
    scenario: Document,
    set: Changes = None,
    *,
    calibration: FilePath | None = None,
    collectives: bool = False,
    advise: bool = False,
    measured: str | float | None = None,
    progress: bool = True,
) -> Run:
    """Predicts one step. `set` maps paths such as "cluster.nodes" to values. Raises HangError if the job hangs."""
    time = "" if measured is None else measured if isinstance(measured, str) else f"{measured} s"
    result = Run(
        _answer(
            _watched(progress, _core.run, _source(scenario), _assignments(set, calibration), collectives, advise, time)
        )
    )
    if "deadlock" in result:
        raise HangError(result)
    return result


def sweep(
    scenario: Document,
    vary: Mapping[str, str | Iterable[Any]],
    set: Changes = None,
    *,
    calibration: FilePath | None = None,
    executor: Executor | None = None,
    threads: int = 0,
    progress: bool = True,
) -> Sweep:
    """Predicts every combination. `vary` maps paths to their values, or to text as for --vary.

    Without an executor, it uses `threads`, or all cores. An executor's workers need steptime, and any files that the
    scenario names, at the same paths.
    """
    source, assignments = _source(scenario), _assignments(set, calibration)
    axes = [_axis(path, values) for path, values in vary.items()]
    if executor is None:
        return Sweep(_answer(_watched(progress, _core.sweep, source, assignments, axes, threads)))
    grid, document = _core.expand_grid(axes), _with_hub_configs(_core.portable, source, assignments)
    size = -(-len(grid) // _MOST_TASKS)
    futures = [executor.submit(_sweep_rows, document, grid[at : at + size]) for at in range(0, len(grid), size)]
    try:
        parts = []
        with _watcher(progress) as watcher:
            for index, future in enumerate(futures):
                watcher.show("sweeping", index / len(futures))
                parts.append(future.result())
        return Sweep(_answer(_core.join_sweep(parts)))
    finally:
        for future in futures:
            future.cancel()


def plan(
    scenario: Document,
    set: Changes = None,
    *,
    calibration: FilePath | None = None,
    free: str | Iterable[str] = (),
    top: int = 10,
    effort: float = 1,
    exhaustive: bool = False,
    fewest_gpus: bool = False,
    least_bandwidth: float | None = None,
    largest_batch: bool = False,
    within_budget: bool = False,
    frontier: Mapping[str, float] | None = None,
    gpus: int | Iterable[int] = (),
    threads: int = 0,
    progress: bool = True,
) -> Plan:
    """Finds the best configurations. `least_bandwidth` is a share, and `frontier` maps systems or GPUs to prices."""
    options = {
        "free": free.split(",") if isinstance(free, str) else list(free),
        "top": int(top),
        "effort": float(effort),
        "exhaustive": bool(exhaustive),
        "fewest_gpus": bool(fewest_gpus),
        "least_bandwidth": None if least_bandwidth is None else float(least_bandwidth),
        "largest_batch": bool(largest_batch),
        "within_budget": bool(within_budget),
        "frontier": _assignments(frontier, None),
        "gpus": [int(count) for count in gpus] if isinstance(gpus, Iterable) else [int(gpus)],
        "threads": int(threads),
    }
    return Plan(
        _answer(_watched(progress, _core.plan, _source(scenario), _assignments(set, calibration), _to_json(options)))
    )


def calibrate(
    measurements: Document | Iterable[Document],
    scenario: Document | None = None,
    set: Changes = None,
    *,
    calibration: FilePath | None = None,
    progress: bool = True,
) -> Calibration:
    """Fits the constants to files, or to measurement lines as dicts. `scenario` supplies what they do not say."""
    several = [measurements] if isinstance(measurements, Mapping | str | os.PathLike) else list(measurements)
    sources = [_source(each, f"measurement {index}") for index, each in enumerate(several)]
    site = None if scenario is None else _source(scenario)
    return Calibration(_answer(_watched(progress, _core.calibrate, sources, site, _assignments(set, calibration))))
