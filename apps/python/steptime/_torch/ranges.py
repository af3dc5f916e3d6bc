"""Extends recordings at a few sizes to a range of batches and lengths.

Where the operators stay the same, each buffer's size and each kernel's extent is fitted on its own, as a polynomial of
up to the second degree in the batch and in the length. A range is accepted only if recordings at sizes that were not
fitted agree in their FLOPs, memory traffic and peak. The peak itself is never fitted, since it is no polynomial.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from itertools import groupby, pairwise, product
from typing import Any, NamedTuple

from steptime._torch.kernels import Kernel
from steptime._torch.recorder import Call, Recording
from steptime.errors import InputError

TOLERANCE = 0.005
# Kernels and reference code pad lengths to such multiples.
LENGTH_MULTIPLES = (1, 8, 64)
# A model whose operators change more often than this with the length is captured at one length.
MAX_LENGTH_RANGES = 3
USUAL_LENGTH = 2048

# A coefficient for each pair of powers, of the batch and of the length.
Polynomial = dict[tuple[int, int], Fraction]


class Span(NamedTuple):
    first: int
    last: int


@dataclass(frozen=True)
class Range:
    batches: Span
    lengths: Span
    length_multiple: int
    # A recording that has a Polynomial in place of each size.
    recording: Recording


def _numbers(recording: Recording) -> list[Any]:
    extents = [size for call in recording.calls() for kernel in call.kernels for size in kernel.sizes.values()]
    return extents + recording.buffers


def _with_numbers(recording: Recording, numbers: Iterable[Any]) -> Recording:
    """Takes the numbers in the order of `_numbers`."""
    supply = iter(numbers)

    def filled(calls: list[Call]) -> list[Call]:
        return [
            replace(
                call, kernels=[Kernel(each.traits, {key: next(supply) for key in each.sizes}) for each in call.kernels]
            )
            for call in calls
        ]

    blocks = [replace(block, forward=filled(block.forward)) for block in recording.blocks]
    for block in reversed(blocks):
        block.backward = filled(block.backward)
    return replace(recording, blocks=blocks, buffers=list(supply))


def _structure(recording: Recording) -> list[object]:
    calls = [
        (
            [each.traits for each in call.kernels],
            call.reads,
            call.allocates,
            {*call.holds},
            call.parameters,
            call.gradients,
        )
        for call in recording.calls()
    ]
    return [calls, [(block.name, len(block.forward), len(block.backward)) for block in recording.blocks]]


def _totals(recording: Recording) -> tuple[int, int, int]:
    kernels = [kernel for call in recording.calls() for kernel in call.kernels]
    return sum(each.flops() for each in kernels), sum(each.sizes.get("bytes", 0) for each in kernels), recording.peak()


def _lagrange_basis(points: list[int]) -> list[list[Fraction]]:
    """Returns, for each point, the coefficients of the polynomial that is one there and zero at the others."""
    basis = []
    for point in points:
        terms = [Fraction(1)]
        for other in set(points) - {point}:
            terms = [(low - other * high) / (point - other) for low, high in pairwise([Fraction(), *terms, Fraction()])]
        basis.append(terms)
    return basis


def evaluate(polynomial: Polynomial, batch: int, length: int) -> int:
    total: Fraction = sum((factor * batch**i * length**j for (i, j), factor in polynomial.items()), Fraction())
    return max(0, round(total))


class _Fit:
    """The polynomials through recordings of one structure, on a grid of batches and lengths."""

    def __init__(self, batches: list[int], lengths: list[int], recordings: list[Recording]) -> None:
        bases = list(product(_lagrange_basis(batches), _lagrange_basis(lengths)))
        self.template = recordings[0]
        self.columns = list(zip(*map(_numbers, recordings), strict=True))
        self.polynomials: dict[tuple[int, ...], Polynomial] = {}
        for column in set(self.columns):
            terms = {
                (i, j): sum(
                    (value * across[i] * down[j] for value, (across, down) in zip(column, bases, strict=True)),
                    Fraction(),
                )
                for i, j in product(range(len(batches)), range(len(lengths)))
            }
            self.polynomials[column] = {powers: factor for powers, factor in terms.items() if factor}

    def predicts(self, real: Recording, batch: int, length: int) -> bool:
        if _structure(real) != _structure(self.template):
            return False
        values = {column: evaluate(each, batch, length) for column, each in self.polynomials.items()}
        predicted = _with_numbers(self.template, (values[column] for column in self.columns))
        return all(
            math.isclose(*pair, rel_tol=TOLERANCE) for pair in zip(_totals(predicted), _totals(real), strict=True)
        )

    def recording(self) -> Recording:
        return _with_numbers(self.template, (self.polynomials[column] for column in self.columns))


class _Survey:
    def __init__(self, record: Callable[[int, int], Recording]) -> None:
        self.record = cache(record)

    def is_predicted(self, fit: _Fit, batch: int, length: int) -> bool:
        """A model that cannot run at this size is not predicted there."""
        try:
            return fit.predicts(self.record(batch, length), batch, length)
        except InputError:
            return False

    def fit(self, batches: list[int], lengths: list[int]) -> _Fit | None:
        recordings = [self.record(batch, length) for batch, length in product(batches, lengths)]
        is_uniform = all(_structure(each) == _structure(recordings[0]) for each in recordings[1:])
        return _Fit(batches, lengths, recordings) if is_uniform else None

    def cover(self, batches: Span, lengths: Span) -> Iterator[Range]:
        """Yields ranges for as many of the batches as can be checked. A batch of one often skips some copies."""
        if batches.first == 1 < batches.last:
            others = self.check(Span(2, batches.last), lengths)
            if others and self.is_predicted(others[0], 1, lengths.last):
                yield replace(others[1], batches=batches)
                return
            found = [None, others]
            # BatchNorm, for one, cannot train on a single sample.
            with suppress(InputError) if others else nullcontext():
                found[0] = self.check(Span(1, 1), lengths)
        else:
            found = [self.check(batches, lengths) or self.check(Span(batches.first, batches.first), lengths)]
        yield from (each[1] for each in found if each)

    def check(self, batches: Span, lengths: Span) -> tuple[_Fit, Range] | None:
        """Fits the smallest batches, and the ends and the middle of the lengths. Checks the largest batch."""
        first, last = lengths
        stride = 2 ** max(0, ((last - first) // 4).bit_length() - 1)
        fitted_lengths = sorted({first, min(first + 2 * stride, last), last})
        for count in (2, 3):
            fit = self.fit(list(range(batches.first, batches.last + 1))[:count], fitted_lengths)
            if fit is None:
                return None
            if not self.is_predicted(fit, batches.last, min(first + 3 * stride if stride > 1 else first + 1, last)):
                continue
            # Padding errs most just above the shortest length.
            coarsest = math.gcd(first, last, stride)
            multiples = (each for each in LENGTH_MULTIPLES if each < coarsest or each == 1)
            fine = (each for each in multiples if self.is_predicted(fit, batches.first, min(first + each, last)))
            return fit, Range(batches, lengths, next(fine, coarsest), fit.recording())
        return None

    def divide(self, batch: int, lengths: Span) -> list[Span]:
        """Divides the lengths where the operators change, as they do at a sliding window. It looks at powers of two."""
        first, last = lengths
        ladder = [first, *(2**power for power in range(first.bit_length(), (last - 1).bit_length())), last]

        def structure_at(length: int) -> list[object]:
            return _structure(self.record(batch, length))

        if structure_at(first) == structure_at(last):
            return [lengths]
        spans: list[Span] = []
        for _, alike in groupby(ladder, key=structure_at):
            members = list(alike)
            spans.append(Span(members[0], members[-1]))
            if len(spans) >= MAX_LENGTH_RANGES and members[-1] != last:
                return []
        # A window is usually a power of two, so that the lengths just below it are like those further below.
        for index, (below, above) in enumerate(pairwise(spans)):
            nearly = above.first - LENGTH_MULTIPLES[-1]
            if nearly > below.last and structure_at(nearly) == structure_at(below.last):
                spans[index] = Span(below.first, nearly)
        return spans


def find_ranges(record: Callable[[int, int], Recording], batches: Span, lengths: Span) -> list[Range]:
    """Covers as much as it can. `record` takes a batch and a length. There is always at least one range."""
    survey = _Survey(record)
    spans = survey.divide(min(max(2, batches.first), batches.last), lengths)
    ranges = [each for span in spans for each in survey.cover(batches, span)]
    usual = min(max(USUAL_LENGTH, lengths.first), lengths.last)
    return ranges or list(survey.cover(batches, Span(usual, usual)))
