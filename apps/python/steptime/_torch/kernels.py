"""The kernels that one of PyTorch's operators launches, in the kinds that the simulator times."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from steptime._torch.tensors import FORMATS, tensors_in

Arguments = Sequence[Any]


class Kernel(NamedTuple):
    # What stays the same at every batch and length.
    traits: dict[str, Any]
    sizes: dict[str, int]

    def flops(self) -> int:
        """Counts as PyTorch's FlopCounterMode does, which gives attention no discount for a causal mask."""
        sizes = self.sizes
        if "rows" in sizes:
            return 2 * sizes["batches"] * sizes["rows"] * sizes["inner"] * sizes["columns"]
        if "queries" not in sizes:
            return 0
        key, value = sizes["head_size"], sizes["value_size"]
        width = 3 * key + 2 * value if self.traits.get("backward") else key + value
        return 2 * sizes["samples"] * sizes["heads"] * sizes["queries"] * sizes["keys"] * width


HOST_WAIT = Kernel({"kind": "host-wait"}, {})

# These take only a shape or a format from their first argument, and do not read its values.
IGNORES_FIRST_VALUE = re.compile(r".*_like|new_.*|copy_|fill_|zero_|normal_|uniform_|bernoulli_")
_ONLY_ALLOCATES = re.compile(r"(new_)?empty.*|resize_|set_")
# These read as much as they write, however large their source is.
_GATHERS = {"embedding", "index", "index_select", "gather", "take", "nll_loss_forward", "nll_loss2d_forward"}
# These touch as much of their target as they bring to it.
_SCATTERS = re.compile(r"_?(index_put|index_put_impl|index_add|index_copy|scatter|scatter_add|scatter_reduce)_")
# The arithmetic of these may well take longer than their memory traffic.
_HEAVY = re.compile(r".*(_mm|addbmm|linalg_(?!vector_norm)|fft|cdist|conv_|attention|trilinear|rnn|lstm).*")
# For some operators: the kind of kernel, its launches, and how often it reads its inputs.
_NORMS = {
    "native_layer_norm": ("norm", 1, 1),
    "native_layer_norm_backward": ("norm-backward", 2, 1),
    "native_group_norm": ("norm", 3, 2),
    "native_group_norm_backward": ("norm-backward", 4, 1),
    "native_batch_norm": ("pointwise", 2, 2),
    "native_batch_norm_backward": ("pointwise", 1, 2),
}


def _bytes(*values: object) -> int:
    """A broadcast dimension is read only once."""
    return sum(
        each.element_size() * math.prod(size for size, stride in zip(each.shape, each.stride(), strict=True) if stride)
        for each in tensors_in(values)
        if each.is_meta
    )


def _product(kind: str, tensor: Tensor, traffic: int, *extents: int, **traits: object) -> Kernel:
    sizes = dict(zip(("batches", "rows", "inner", "columns"), extents, strict=True))
    return Kernel({"kind": kind, "format": FORMATS.get(tensor.dtype, "fp32"), **traits}, sizes | {"bytes": traffic})


def _streaming(traffic: int, kind: str = "pointwise", launches: int = 1) -> Kernel:
    return Kernel({"kind": kind} | ({"launches": launches} if launches > 1 else {}), {"bytes": traffic})


def _matmul(left: Tensor, right: Tensor, result: Tensor) -> Kernel:
    batches = left.size(0) if left.dim() == 3 else 1
    return _product("matmul", left, _bytes(left, right, result), batches, *left.shape[-2:], right.size(-1))


def _grouped_matmul(left: Tensor, right: Tensor, result: Tensor) -> Kernel:
    """The extents are those of all experts together, and `divided` names the one that they share out."""
    if left.dim() == right.dim() == 3:
        return _matmul(left, right, result)
    divided, stacked = (
        ("rows", right) if right.dim() == 3 else ("columns", left) if left.dim() == 3 else ("inner", result)
    )
    extents = (1, *left.shape[-2:], right.size(-1))
    return _product("matmul", left, _bytes(left, right, result), *extents, experts=stacked.size(0), divided=divided)


def _convolution(input: Tensor, weight: Tensor, output: Tensor, is_transposed: bool, groups: int) -> Kernel:
    """Each group is a matmul, with a row for each pixel on the side where the kernel's window is not unfolded."""
    narrow = input if is_transposed else output
    extents = (groups, narrow.numel() // narrow.size(1), math.prod(weight.shape[1:]), weight.size(0) // groups)
    return _product("convolution", weight, _bytes(input, weight, output), *extents)


def _convolution_backward(args: Arguments) -> list[Kernel]:
    gradient, input, weight = args[:3]
    of_input, of_weight, of_bias = args[10]
    kernel = _convolution(input, weight, gradient, args[7], args[9])
    return [kernel] * (of_input + of_weight) + [_streaming(_bytes(gradient), "strided")] * of_bias


def _attention(operator: torch._ops.OpOverload, args: Arguments, kwargs: dict[str, Any], results: object) -> Kernel:
    named = dict(zip((each.name for each in operator._schema.arguments), args, strict=False)) | kwargs
    query, key, value = named["query"], named["key"], named["value"]
    if operator._opname.startswith("_flash"):
        query, key, value = (each.transpose(1, 2) for each in (query, key, value))
    flags = {"causal": named.get("is_causal"), "backward": "grad_out" in named or "grad_out_" in named}
    if (reach := named.get("window_size_left")) is not None:
        flags["window"] = reach + 1 if flags["causal"] else 2 * reach
    sizes = {
        "samples": query.size(0),
        "heads": query.size(1),
        "key_value_heads": key.size(1),
        "queries": query.size(2),
        "keys": key.size(2),
        "head_size": query.size(3),
        "value_size": value.size(3),
        "bytes": _bytes(args, results),
    }
    traits = {"kind": "attention", "format": FORMATS.get(query.dtype, "fp32")}
    return Kernel(traits | {name: flag for name, flag in flags.items() if flag}, sizes)


def _are_alike(tensors: list[Tensor]) -> bool:
    """PyTorch vectorises a kernel only if its operands are dense, and have one layout and one format."""
    layouts = {
        (
            each.dtype,
            tuple(sorted((stride, size) for size, stride in zip(each.shape, each.stride(), strict=True) if size > 1)),
        )
        for each in tensors
    }
    orders = {
        tuple(stride for size, stride in zip(each.shape, each.stride(), strict=True) if size > 1) for each in tensors
    }
    if len(layouts) > 1 or len(orders) > 1:
        return False
    reached = 1
    for stride, size in layouts.pop()[1]:
        if stride != reached:
            return False
        reached *= size
    return True


def _memory_bound(name: str, reads: list[Tensor], results: list[Tensor]) -> Kernel:
    if name in _NORMS:
        kind, launches, passes = _NORMS[name]
        return _streaming(passes * _bytes(reads) + _bytes(results), kind, launches)
    if name in _GATHERS:
        return _streaming(_bytes(reads[1:]) + 2 * _bytes(results))
    if _SCATTERS.fullmatch(name):
        return _streaming(_bytes(reads[1:]) + _bytes(reads[-1]), "strided")
    if name in ("nll_loss_backward", "nll_loss2d_backward"):
        return _streaming(_bytes(results), launches=2)
    if name == "_softmax_backward_data":
        # CUDA first multiplies the gradient by the output, into a buffer of its own.
        return Kernel({"kind": "pointwise"}, {"bytes": _bytes(reads, results), "workspace": _bytes(reads[1])})
    if name == "embedding_dense_backward":
        return _streaming(2 * _bytes(reads) + _bytes(results), launches=4)
    is_plain = name in ("cat", "native_dropout_backward") or _are_alike(reads + results[:1])
    return _streaming(_bytes(reads, results), "pointwise" if is_plain else "strided")


def kernels_of(
    operator: torch._ops.OpOverload, args: Arguments, kwargs: dict[str, Any], reads: list[Tensor], results: list[Tensor]
) -> list[Kernel]:
    """`reads` are the meta tensors whose values the call reads, and `results` those that it makes or changes."""
    match name := operator._opname:
        case "mm" | "bmm":
            return [_matmul(args[0], args[1], results[0])]
        case "addmm" | "addmm_" | "baddbmm" | "baddbmm_":
            return [_matmul(args[1], args[2], results[0])]
        case "_grouped_mm":
            return [_grouped_matmul(args[0], args[1], results[0])]
        case "convolution":
            # PyTorch adds the bias after cuDNN's convolution, in a kernel of its own.
            bias = [] if args[2] is None else [_streaming(2 * _bytes(results), "strided")]
            return [_convolution(args[0], args[1], results[0], args[6], args[8]), *bias]
        case "convolution_backward":
            return _convolution_backward(args)
    if name.startswith(("_scaled_dot_product", "_flash_attention")):
        return [_attention(operator, args, kwargs, results)]
    if _ONLY_ALLOCATES.fullmatch(name) or not any(each.numel() for each in results):
        return []
    return [_memory_bound(name, reads, results)]


def hides_arithmetic(operator: torch._ops.OpOverload, kernels: list[Kernel]) -> bool:
    """Says whether an operator is timed by its memory traffic, though it may do more."""
    is_suspect = operator.namespace != "aten" or _HEAVY.fullmatch(operator._opname) is not None
    return is_suspect and bool(kernels) and not any(each.flops() for each in kernels)
