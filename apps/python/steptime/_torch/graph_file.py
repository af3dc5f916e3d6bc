"""Writes recordings as a graph file, whose format docs/capture.md gives. Blocks that are alike share one body."""

import json
from itertools import accumulate
from typing import Any

import torch
from torch import nn

from steptime._torch.ranges import Range
from steptime._torch.recorder import Block, Call, Recording

Json = dict[str, Any]

FORMAT = {"format": "steptime-graph", "version": 1}


def _size(polynomial: Any) -> object:  # noqa: ANN401
    """Writes 8 b l + 4 as {"bl": 8, "1": 4}, and a constant as a number."""
    terms = {
        "b" * i + "l" * j or "1": int(factor) if factor.denominator == 1 else float(factor)
        for (i, j), factor in polynomial.items()
    }
    return terms.get("1", 0) if terms.keys() <= {"1"} else terms


class _Table:
    """Numbers distinct values in the order in which they first appear."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self._numbers: dict[str, int] = {}

    def number(self, value: object) -> int:
        number = self._numbers.setdefault(json.dumps(value), len(self.values))
        if number == len(self.values):
            self.values.append(value)
        return number


def _without_empty(**members: object) -> Json:
    return {key: value for key, value in members.items() if value}


def _own_buffers(block: Block) -> list[int]:
    return [buffer for call in block.forward + block.backward for buffer in call.allocates]


def _holders(model: nn.Module, recording: Recording) -> dict[str, Call]:
    """FSDP gathers a parameter with the module that owns it, even if another block reads it first, or none does.

    Returns, for some blocks, a call that reads those parameters and does nothing else.
    """
    first_reader: dict[int, Block] = {}
    for block in recording.blocks:
        for call in block.forward:
            for parameter in call.parameters:
                first_reader.setdefault(parameter, block)
    root = next(block for block in recording.blocks if not block.is_repeated)
    repeated = [block for block in recording.blocks if block.is_repeated]
    holders: dict[str, Call] = {}
    for number, (name, _) in enumerate(model.named_parameters()):
        owner = next((block for block in repeated if name.startswith(block.name + ".")), root)
        reader = first_reader.get(number)
        if reader is None or (reader.is_repeated and owner is root):
            holders.setdefault(owner.name, Call()).parameters.append(number)
    return holders


def _recording(model: nn.Module, recording: Recording) -> Json:
    kernels, bodies, blocks = _Table(), _Table(), []
    owned = [_own_buffers(block) for block in recording.blocks]
    starts = accumulate(map(len, owned), initial=0)
    in_file = {buffer: start + at for own, start in zip(owned, starts, strict=False) for at, buffer in enumerate(own)}
    holders = _holders(model, recording)

    def add_block(block: Block, own: list[int]) -> None:
        local = {buffer: at for at, buffer in enumerate(own)}
        parameters = _Table()

        def write(call: Call) -> Json:
            return _without_empty(
                kernels=[
                    kernels.number(each.traits | {key: _size(size) for key, size in each.sizes.items()})
                    for each in call.kernels
                ],
                reads=[local.setdefault(buffer, len(local)) for buffer in call.reads],
                allocates=[_size(recording.buffers[buffer]) for buffer in call.allocates],
                holds=sorted(local.setdefault(buffer, len(local)) for buffer in sorted(call.holds)),
                parameters=[parameters.number(each) for each in call.parameters],
                gradients=[parameters.number(each) for each in call.gradients],
                recomputes=call.recomputes,
            )

        holder = [holders.pop(block.name)] if block.name in holders else []
        body = _without_empty(
            forward=[write(call) for call in holder + block.forward],
            backward=[write(call) for call in block.backward],
            gradient_buffers=[at for at, buffer in enumerate(own) if buffer in recording.gradients],
        )
        borrows = [in_file[buffer] for buffer in list(local)[len(own) :]]
        details = _without_empty(repeated=block.is_repeated, parameters=parameters.values, borrows=borrows)
        blocks.append({"name": block.name, "body": bodies.number(body), **details})

    for block, own in zip(recording.blocks, owned, strict=True):
        add_block(block, own)
    outputs = sorted(in_file[buffer] for buffer in recording.outputs)
    return {"kernels": kernels.values, "bodies": bodies.values, "blocks": blocks, "outputs": outputs}


def _parameters(model: nn.Module) -> list[Json]:
    tables = {id(each.weight) for each in model.modules() if isinstance(each, nn.Embedding | nn.EmbeddingBag)}
    return [
        {"name": name, "shape": list(each.shape)}
        | _without_empty(
            embedding=id(each) in tables,
            frozen=not each.requires_grad,
            element_bytes=not each.requires_grad and each.dtype != torch.float32 and each.element_size(),
        )
        for name, each in model.named_parameters()
    ]


def graph_document(
    model: nn.Module, name: str, ranges: dict[str, list[Range]], has_lengths: bool, not_modelled: list[str]
) -> Json:
    """`ranges` has those of each precision."""
    recordings = [
        {"precision": precision, "batches": list(each.batches)}
        | ({"lengths": list(each.lengths), "length_multiple": each.length_multiple} if has_lengths else {})
        | _recording(model, each.recording)
        for precision, own in ranges.items()
        for each in own
    ]
    return FORMAT | {
        "name": name,
        "source": f"{type(model).__name__} under PyTorch {torch.__version__}",
        "not_modelled": not_modelled,
        "float_buffer_bytes": sum(each.nbytes for each in model.buffers() if each.is_floating_point()),
        "integer_buffer_bytes": sum(each.nbytes for each in model.buffers() if not each.is_floating_point()),
        "parameters": _parameters(model),
        "recordings": recordings,
    }
