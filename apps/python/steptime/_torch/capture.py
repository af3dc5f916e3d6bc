"""From a model and its inputs to the document of a graph file."""

from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial

from torch import nn

from steptime._torch.graph_file import Json, graph_document
from steptime._torch.ranges import Range, Span, find_ranges
from steptime._torch.recorder import PRECISIONS, Recording, record
from steptime._torch.sources import Source, blaming_the_model
from steptime._torch.structure import find_blocks, list_reference_code
from steptime.errors import InputError

USUAL_BATCHES = (1, 256)
MAX_BATCH, MAX_LENGTH = 10**6, 10**8
# About this many recordings cover one precision. The count only paces the progress bar.
USUAL_RECORDINGS = 15

Sizes = int | tuple[int, int] | None


def _span(what: str, sizes: Sizes, most: int) -> Span:
    ends = tuple(sizes) if isinstance(sizes, tuple | list) else (sizes, sizes)
    if len(ends) != 2 or not all(isinstance(each, int) for each in ends) or not 1 <= ends[0] <= ends[1] <= most:  # type: ignore[operator]
        raise InputError(
            f"{what}: expected a whole number from 1 to {most:,}, or the first and last of a range; found {sizes}"
        )
    return Span(*ends)  # type: ignore[arg-type]


def _lengths(source: Source, length: Sizes) -> Span:
    if not source.has_lengths:
        if length is not None:
            raise InputError("length: these inputs have none; a function of (batch, length) would")
        return Span(1, 1)
    if length is None and source.usual_lengths is None:
        raise InputError("length: the inputs take one, so give a length or a range, such as --length 512..4096")
    return _span("length", source.usual_lengths if length is None else length, MAX_LENGTH)


def _list_doubts(model: nn.Module, recordings: list[Recording]) -> list[str]:
    doubts = []
    trained = {number for each in recordings for call in each.calls() for number in call.gradients}
    idle = {
        name: each.numel()
        for number, (name, each) in enumerate(model.named_parameters())
        if each.requires_grad and number not in trained
    }
    if idle:
        doubts.append(
            f"the training of {sum(idle.values()):,} parameters, such as {next(iter(idle))}, "
            "which got no gradient from these inputs and count as frozen"
        )
    if opaque := sorted({name for each in recordings for name in each.opaque_operators}):
        doubts.append(f"the arithmetic of {', '.join(opaque)}, of which only the memory traffic counts")
    runs = Counter(block.name for block in recordings[0].blocks if block.is_repeated)
    if shared := [name for name, count in runs.items() if count > 1]:
        doubts.append(f"FSDP's gathering anew of a block that runs more than once, such as {shared[0]}")
    if not recordings[0].has_own_loss:
        doubts.append("the loss, since the model returns none; the mean square of its first output stands in")
    return doubts


def capture_graph(
    source: Source,
    batch: Sizes,
    length: Sizes,
    precisions: Collection[str],
    block_classes: Collection[str],
    show: Callable[[str, float], None],
) -> tuple[Json, list[str]]:
    """Returns the document, and warnings of what was asked for and could not be covered."""
    if not precisions or not set(precisions) <= PRECISIONS.keys():
        raise InputError(
            f"precision: expected some of {', '.join(PRECISIONS)}; found {', '.join(map(str, precisions)) or 'none'}"
        )
    if not any(each.requires_grad for each in source.model.parameters()):
        raise InputError("the model has no parameter that trains")
    batches = _span("batch", USUAL_BATCHES if batch is None else batch, MAX_BATCH)
    lengths = _lengths(source, length)
    blocks = find_blocks(source.model, block_classes)
    done = 0

    def record_at(precision: str, batch: int, length: int) -> Recording:
        nonlocal done
        show("capturing", min(0.99, done / (USUAL_RECORDINGS * len(precisions))))
        done += 1
        with blaming_the_model(
            f"a batch of {batch}{f' at length {length}' if source.has_lengths else ''} in {precision}"
        ):
            return record(source.model, partial(source.make_inputs, batch, length), PRECISIONS[precision], blocks)

    def cover(precision: str) -> list[Range]:
        try:
            return find_ranges(partial(record_at, precision), batches, lengths)
        except InputError:
            if source.example_batch is None or batch is not None:
                raise
            return find_ranges(partial(record_at, precision), Span(source.example_batch, source.example_batch), lengths)

    # A model's first run imports modules lazily, whose stray frames keep some tensors alive, so it is thrown away.
    with suppress(InputError):
        record_at(next(iter(precisions)), source.example_batch or min(batches.first + 1, batches.last), lengths.first)
    ranges, failures = {}, []
    for precision in dict.fromkeys(precisions):
        try:
            ranges[precision] = cover(precision)
        except InputError as error:
            failures.append(error)
    if not ranges:
        raise failures[0]

    warnings = [f"one precision is left out, since {error}" for error in failures]
    if any(len({each.lengths for each in own}) > 1 or own[0].lengths != lengths for own in ranges.values()):
        warnings.append(
            "the operators change with the length, so not every length is covered; capture any other on its own"
        )
    if any(
        {min(each.batches.first for each in own), max(each.batches.last for each in own)} != {*batches}
        for own in ranges.values()
    ):
        warnings.append(
            "the model does not run alike at every batch, so not all are covered; capture any other on its own"
        )
    if not blocks:
        warnings.append(
            "no repeated blocks were found, so FSDP has one unit and nothing is recomputed; "
            "name their class with --block"
        )
    recordings = [each.recording for own in ranges.values() for each in own]
    not_modelled = source.not_modelled + list_reference_code(source.model) + _list_doubts(source.model, recordings)
    return graph_document(source.model, source.name, ranges, source.has_lengths, not_modelled), warnings
