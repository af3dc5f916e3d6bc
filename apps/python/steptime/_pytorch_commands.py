"""The command lines of `steptime capture` and `steptime measure`. The C++ library has those of all other commands."""

import argparse
import json
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from steptime import _core
from steptime._api import run
from steptime._pytorch_api import capture, measure
from steptime.errors import InputError, ScenarioWarning

NAMES = ("capture", "measure")
BAD_INPUT, INTERRUPTED = 2, 130

CAPTURE_EXAMPLES = """Examples:
  steptime capture config.json -o graph.json
  steptime capture openai/whisper-small --length 128 -o whisper.json
  steptime capture model.py:build --batch 1..64 -o graph.json

A scenario then names the file: "model": {"graph": "graph.json"}"""
MEASURE_EXAMPLES = """Examples:
  steptime measure job.json -o measured.jsonl
  torchrun --nproc-per-node 8 -m steptime measure job.json -o measured.jsonl
  steptime calibrate measured.jsonl -o calibration.json"""


def _sizes(text: str) -> int | tuple[int, int]:
    first, dots, last = text.partition("..")
    if not first.isdecimal() or (dots and not last.isdecimal()):
        raise argparse.ArgumentTypeError(f'expected a number, or a range such as 1..64; found "{text}"')
    return (int(first), int(last)) if dots else int(first)


def _counts(text: str) -> list[int]:
    if not all(each.isdecimal() for each in text.split(",")):
        raise argparse.ArgumentTypeError(f'expected counts such as 2,4; found "{text}"')
    return [int(each) for each in text.split(",")]


def _assignment(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise argparse.ArgumentTypeError(f'expected KEY=VALUE; found "{text}"')
    try:
        return key, json.loads(value)
    except ValueError:
        return key, value


def _parser() -> argparse.ArgumentParser:
    program = argparse.ArgumentParser("steptime")
    commands = program.add_subparsers()

    def add_command(name: str, description: str, examples: str, changed: str, output: str) -> argparse.ArgumentParser:
        command = commands.add_parser(
            name, description=description, epilog=examples, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        command.add_argument("-o", "--output", required=True, metavar="FILE", help=output)
        command.add_argument(
            "--set", type=_assignment, action="append", default=[], metavar="KEY=VALUE", help=f"Change {changed}"
        )
        command.add_argument(
            "--block",
            action="append",
            default=[],
            metavar="CLASS",
            help="The class of the modules that FSDP wraps; by default they are found",
        )
        return command

    command = add_command(
        "capture",
        "Record any PyTorch model as a graph, with no GPU and no weights.",
        CAPTURE_EXAMPLES,
        "the config",
        "The graph file to write",
    )
    command.set_defaults(action=_capture)
    command.add_argument(
        "model", help="A Transformers config or hub id; or FILE.py:FUNCTION, which returns a module and its inputs"
    )
    command.add_argument(
        "--batch", type=_sizes, metavar="FIRST..LAST", help="The micro-batches to cover; by default 1..256"
    )
    command.add_argument(
        "--length", type=_sizes, metavar="FIRST..LAST", help="The lengths to cover; for text, by default 512..8192"
    )
    command.add_argument(
        "--precision",
        default="bf16,autocast",
        metavar="NAMES",
        help="Some of bf16, autocast and fp32; by default the first two",
    )
    command.add_argument("--name", help="What reports call the model")
    command.add_argument(
        "--trust-remote-code", action="store_true", help="Run the code in the model's repository, if it has any"
    )
    command.add_argument("--force", action="store_true", help="Let the output replace a file of another kind")

    command = add_command(
        "measure",
        "Train a scenario's model here with few layers, and time it for `calibrate`.",
        MEASURE_EXAMPLES,
        "the scenario",
        "The measurement lines to append to",
    )
    command.set_defaults(action=_measure)
    command.add_argument("scenario", help="A JSON file")
    command.add_argument(
        "--layers",
        type=_counts,
        default=[],
        metavar="COUNTS",
        help="The depths to train; by default 2,4, or 1,2 if that would not fit",
    )
    command.add_argument("--model", help="For a captured graph, what `capture` took; the model is then trained whole")
    command.add_argument(
        "--snapshot", metavar="FILE", help="Also write the history of CUDA's allocator, for pytorch.org/memory_viz"
    )
    return program


def _capture(options: argparse.Namespace) -> None:
    if not os.path.isdir(os.path.dirname(options.output) or ".") or os.path.isdir(options.output):
        raise InputError(f"{options.output}: expected a file in a folder that exists")
    if not options.force:
        _core.check_output(options.output, "captured graph", "--force")
    graph = capture(
        options.model,
        batch=options.batch,
        length=options.length,
        precision=options.precision,
        blocks=options.block,
        set=dict(options.set),
        name=options.name,
        trust_remote_code=options.trust_remote_code,
    )
    graph.save(options.output, force=True)
    print(f'{graph}\nWrote {options.output}. A scenario names it as "model": {json.dumps({"graph": options.output})}')


def _print_line(line: dict[str, Any]) -> None:
    if "collective" in line:
        size, seconds = line["points"][-1]
        print(
            f"{line['collective']}: {len(line['points'])} sizes; {size / 2**20:.3g} MiB took {seconds * 1e3:.4g} ms",
            flush=True,
        )
    elif "format" in line:
        print(
            f"kernels: {len(line.get('products', []))} shapes of matmul "
            f"and {len(line.get('kernels', []))} of attention",
            flush=True,
        )
    else:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ScenarioWarning)
            predicted = run(line["scenario"])
        outcome = "ran out of memory" if line.get("out_of_memory") else f"{line['step_time_s'] * 1e3:.4g} ms per step"
        peak = f", peak {line['peak_memory_bytes'] / 2**20:,.0f} MiB" if "peak_memory_bytes" in line else ""
        print(
            f"{predicted['parameters']:,} parameters: {outcome}{peak}; uncalibrated, steptime predicts "
            f"{predicted['step_time_s'] * 1e3:.4g} ms "
            f"and {predicted['memory']['peak_allocated_bytes'] / 2**20:,.0f} MiB",
            flush=True,
        )


def _measure(options: argparse.Namespace) -> None:
    lines = measure(
        options.scenario,
        options.output,
        dict(options.set),
        model=options.model,
        layers=options.layers,
        blocks=options.block,
        snapshot=options.snapshot,
        on_line=_print_line,
    )
    if lines:
        print(f"Appended {len(lines)} lines. Next: steptime calibrate {options.output} -o calibration.json")


def _show_warning(message: Warning | str, category: type[Warning], *place: object, **more: object) -> None:
    if issubclass(category, ScenarioWarning):
        print(f"steptime: warning: {message}", file=sys.stderr)


def main(words: Sequence[str]) -> int:
    options = _parser().parse_args(words)
    # The libraries' own warnings are about running on the meta device, or with random weights.
    warnings.showwarning = _show_warning
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    # This level silences the profiler's notes of each start and stop.
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")
    try:
        options.action(options)
    except (InputError, OSError) as error:
        print(f"steptime: error: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0
