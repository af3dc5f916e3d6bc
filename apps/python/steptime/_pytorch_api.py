"""`capture` and `measure`, as functions. They import PyTorch only when they are called."""

import importlib.util
import json
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from steptime import _core
from steptime._api import Changes, Document, FilePath, _assignments, _source, _watcher, _with_hub_configs
from steptime._results import Graph
from steptime.errors import InputError, ScenarioWarning


def _require_torch() -> None:
    if importlib.util.find_spec("torch") is None:
        raise InputError("this needs PyTorch; install steptime with its extra, as in: pip install '.[torch]'")


def _warn(message: str) -> None:
    warnings.warn(message, ScenarioWarning, stacklevel=3)


def _several(names: str | Iterable[str]) -> list[str]:
    return names.split(",") if isinstance(names, str) else list(names)


def capture(
    model: object,
    inputs: object = None,
    *,
    batch: int | tuple[int, int] | None = None,
    length: int | tuple[int, int] | None = None,
    precision: str | Iterable[str] = ("bf16", "autocast"),
    blocks: str | Iterable[str] = (),
    set: Changes = None,
    name: str | None = None,
    trust_remote_code: bool = False,
    progress: bool = True,
) -> Graph:
    """Records a model's forward and backward passes on the meta device, with no GPU and no weights.

    `model` is a module, a Transformers config (an object, a dict, a path or a hub id), or "FILE.py:FUNCTION". A module
    needs `inputs`: one example batch, or a function of (batch) or (batch, length) that makes one. `batch` and `length`
    are each a size, or the first and last of a range. `blocks` names the classes of the repeated modules, and `set`
    changes a config. While it runs, no other thread may use PyTorch.
    """
    _require_torch()
    from torch import nn

    from steptime._torch.capture import capture_graph
    from steptime._torch.sources import from_module, load_source

    if isinstance(model, nn.Module) == (inputs is None) or (isinstance(model, nn.Module) and set):
        raise InputError("expected a module with its inputs, or else a config with no inputs; `set` is for a config")
    if inputs is None:
        source = load_source(model, set or {}, has_weights=False, trust_remote_code=trust_remote_code)
    else:
        source = from_module(model, inputs)
    source.name = name or source.name
    with _watcher(progress) as watcher:
        document, doubts = capture_graph(source, batch, length, _several(precision), _several(blocks), watcher.show)
    for doubt in doubts:
        _warn(doubt)
    return Graph(document)


def _check_lines_file(path: Path) -> str:
    """Returns what must come before a new line. Raises InputError if the file holds anything but measurement lines."""
    try:
        with path.open("a+b") as file:
            file.seek(0)
            text = file.read()
    except OSError as error:
        raise InputError(f"{path}: cannot append to it: {error.strerror}") from None
    try:
        first = json.loads(text.strip().partition(b"\n")[0] or '{"scenario": {}}')
    except ValueError:
        first = None
    if not isinstance(first, Mapping) or "scenario" not in first:
        raise InputError(f"{path}: exists, and holds no measurement lines; write to another file")
    return "" if text.endswith(b"\n") or not text else "\n"


def measure(
    scenario: Document,
    output: FilePath | None = None,
    set: Changes = None,
    *,
    model: str | None = None,
    layers: Iterable[int] = (),
    blocks: str | Iterable[str] = (),
    snapshot: FilePath | None = None,
    on_line: Callable[[dict[str, Any]], None] = lambda line: None,
) -> list[dict[str, Any]]:
    """Trains the scenario's model here, with random weights and few layers, and returns lines for `calibrate`.

    Each line is appended to `output` as soon as it is measured. Under torchrun, only rank 0 has any. `model` names what
    a captured graph came from. `snapshot` is a file for the history of CUDA's allocator.
    """
    _require_torch()
    from steptime._torch.measure import measure_lines

    job = json.loads(_with_hub_configs(_core.describe_job, _source(scenario), _assignments(set, None)))
    depths = list(layers)
    if not all(isinstance(each, int) and each > 0 for each in depths):
        raise InputError(f"layers: expected counts of layers, such as 2 and 4; found {depths}")
    if snapshot is not None and os.path.exists(snapshot):
        raise InputError(f"{os.fspath(snapshot)}: exists; write the snapshot to another file")
    path = Path(output) if output is not None and os.environ.get("RANK", "0") == "0" else None
    is_new = path is not None and not path.exists()
    gap = _check_lines_file(path) if path else ""
    if path and is_new:
        path.unlink()
    lines: list[dict[str, Any]] = []
    for line in measure_lines(job, model, depths, _several(blocks), snapshot and os.fspath(snapshot), _warn):  # type: ignore[arg-type]
        if path:
            with path.open("a", encoding="utf-8") as file:
                file.write(("" if lines else gap) + json.dumps(line, separators=(",", ":")) + "\n")
        lines.append(line)
        on_line(line)
    return lines
