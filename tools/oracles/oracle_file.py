"""The command line that every oracle's script shares: it measures a file's cases, then compares or writes them."""

import argparse
import json
import sys
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
LINE_WIDTH = 118
CASE_DEPTH = 2

Json = dict[str, Any]


class UnsupportedCase(Exception):
    """A case asks for something that its script cannot run."""


@dataclass(frozen=True)
class Case:
    """`stored` is the case's object in the file, and `measure` returns the fields that the libraries decide."""

    name: str
    stored: Json
    measure: Callable[[], Json]


def allow_only(section: Json, *keys: str) -> None:
    """An ignored input would record the right answer to another question, so unknown keys are refused."""
    if unknown := sorted(section.keys() - set(keys)):
        raise UnsupportedCase(f"cannot apply {', '.join(unknown)}; known keys are {', '.join(keys)}")


def laid_out(value: object, one_line_cases: bool, depth: int = 0, label: str = "") -> str:
    """An object or a list of objects is split over lines if it holds cases or does not fit on one line."""
    indent = "  " * depth
    line = indent + label + json.dumps(value)
    if depth >= CASE_DEPTH and (one_line_cases or len(line) <= LINE_WIDTH):
        return line
    if isinstance(value, dict):
        opening, closing = "{", "}"
        members = [laid_out(member, one_line_cases, depth + 1, f"{json.dumps(key)}: ") for key, member in value.items()]
    elif isinstance(value, list) and any(isinstance(member, dict) for member in value):
        opening, closing = "[", "]"
        members = [laid_out(member, one_line_cases, depth + 1) for member in value]
    else:
        return line
    return "\n".join([indent + label + opening, ",\n".join(members), indent + closing])


def difference(stored: object, measured: object) -> str:
    if stored is None:
        return "nothing is stored yet"
    if isinstance(stored, int) and isinstance(measured, int):
        return f"stored {stored}, measured {measured} ({measured - stored:+})"
    if isinstance(stored, str) and isinstance(measured, str):
        return difference(stored.split(" "), measured.split(" "))
    if isinstance(stored, list) and isinstance(measured, list):
        for position, (old, new) in enumerate(zip_longest(stored, measured, fillvalue="nothing"), start=1):
            if old != new:
                return f"stored {len(stored)} entries, measured {len(measured)}; entry {position} was {old}, is {new}"
    return f"stored {stored!r}, measured {measured!r}"


def run(file_name: str, source: str, cases_of: Callable[[Json], Iterable[Case]], one_line_cases: bool = False) -> int:
    """The exit status is 1 if a comparison finds a difference, and 2 if a case cannot be run."""
    parser = argparse.ArgumentParser(description=f"Measures the cases of {file_name} and compares them with the file.")
    parser.add_argument("file", nargs="?", type=Path, default=ROOT / "tests/data" / file_name, help="another copy")
    parser.add_argument("--write", action="store_true", help="store the measured values and the libraries' versions")
    arguments = parser.parse_args()
    try:
        document = json.loads(arguments.file.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {arguments.file}: {error}")

    cases = list(cases_of(document))
    differing = 0
    for case in cases:
        try:
            measured = case.measure()
        except UnsupportedCase as error:
            print(f"{case.name}: {error}", file=sys.stderr)
            return 2
        except Exception:
            print(f"{case.name}: failed", file=sys.stderr)
            traceback.print_exc()
            return 2
        changed = [field for field in measured if case.stored.get(field) != measured[field]]
        for field in changed:
            print(f"{case.name}: {field}: {difference(case.stored.get(field), measured[field])}", flush=True)
        differing += bool(changed)
        case.stored.update(measured)

    print(f"{arguments.file.name}: {len(cases) - differing} of {len(cases)} cases reproduce exactly")
    if document.get("source") != source:
        print(f"  stored source: {document.get('source')}\n  this run:      {source}")
    if arguments.write:
        document["source"] = source
        arguments.file.write_text(laid_out(document, one_line_cases) + "\n", encoding="utf-8")
        print(f"wrote {arguments.file}")
        return 0
    return 1 if differing else 0
