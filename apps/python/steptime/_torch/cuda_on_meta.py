"""Makes the meta device choose the operators that CUDA would.

Left alone, the meta device breaks attention, dropout and RMSNorm into small operators, and has no autocast.
Sources: PyTorch 2.13, aten/src/ATen/autocast_mode.h and aten/src/ATen/native/transformers/attention.cpp.
"""

import math
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from unittest import mock

import torch
import torch.utils.checkpoint
from torch import Tensor
from torch.library import _scoped_library

from steptime._torch.tensors import replace_all, tensors_in

aten = torch.ops.aten
AUTOCAST = torch._C.DispatchKey.AutocastCUDA

IN_16_BITS = """_convolution conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d
    convolution prelu addmm addmv addr matmul einsum mm mv linalg_vecdot linear addbmm baddbmm bmm chain_matmul
    linalg_multi_dot lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell scaled_dot_product_attention""".split()
IN_FP32 = """acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan pow softplus layer_norm
    native_layer_norm rms_norm group_norm frobenius_norm nuclear_norm cosine_similarity poisson_nll_loss
    cosine_embedding_loss nll_loss nll_loss2d hinge_embedding_loss kl_div l1_loss smooth_l1_loss huber_loss mse_loss
    margin_ranking_loss multilabel_margin_loss soft_margin_loss triplet_margin_loss multi_margin_loss
    binary_cross_entropy_with_logits dist pdist cdist renorm logsumexp upsample_nearest1d upsample_nearest2d
    upsample_nearest3d _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d upsample_linear1d
    upsample_bilinear2d _upsample_bilinear2d_aa upsample_trilinear3d upsample_bicubic2d _upsample_bicubic2d_aa
    norm""".split()
WITH_FP32_RESULT = "prod softmax log_softmax cumprod cumsum linalg_vector_norm linalg_matrix_norm sum".split()
IN_WIDEST_FORMAT = "addcdiv addcmul atan2 bilinear cross dot vdot grid_sampler index_put tensordot scatter_add".split()

MAX_FLASH_HEAD_SIZE = 256
# The memory-efficient kernel needs each row of its mask to begin at a multiple of this many elements.
MASK_ALIGNMENT = 8


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Chooses flash attention, else the memory-efficient kernel, else PyTorch's unfused code."""
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = torch.where(attn_mask, 0.0, torch.scalar_tensor(-math.inf, dtype=query.dtype, device=query.device))
    is_fusable = query.dim() == 4 and all(each.stride(-1) == 1 for each in (query, key, value))
    if (
        is_fusable
        and attn_mask is None
        and query.element_size() == 2
        and query.size(-1) == value.size(-1) <= MAX_FLASH_HEAD_SIZE
        and (not is_causal or query.size(2) == key.size(2))
    ):
        return aten._scaled_dot_product_flash_attention(query, key, value, dropout_p, is_causal, scale=scale)[0]
    if not is_fusable or query.size(1) != key.size(1):
        return aten._scaled_dot_product_attention_math(
            query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
        )[0]
    if attn_mask is not None:
        if (keys := attn_mask.size(-1)) % MASK_ALIGNMENT:
            attn_mask = torch.nn.functional.pad(attn_mask, (0, -keys % MASK_ALIGNMENT))[..., :keys]
        attn_mask = attn_mask.expand(*query.shape[:3], key.size(2))
    trains = torch.is_grad_enabled() and any(each.requires_grad for each in (query, key, value))
    return aten._scaled_dot_product_efficient_attention(
        query, key, value, attn_mask, trains, dropout_p, is_causal, scale=scale
    )[0]


def flash_attention_library(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: object,
    dropout: float = 0.0,
    sliding_window: int | None = None,
    is_causal: bool | None = None,
    **rest: object,
) -> tuple[Tensor, None]:
    """Stands in for the FlashAttention packages under Transformers. Unlike PyTorch's wrapper, they take a window."""
    dtype = torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled("cuda") else query.dtype
    operands = (each.transpose(1, 2).to(dtype) for each in (query, key, value))
    is_causal = getattr(module, "is_causal", False) if is_causal is None else is_causal
    window = {"window_size_left": sliding_window - 1, "window_size_right": sliding_window - 1} if sliding_window else {}
    lengths = query.size(2), key.size(2)
    return aten._flash_attention_forward(*operands, None, None, *lengths, dropout, is_causal, False, **window)[0], None


def dropout(input: Tensor, p: float, train: bool) -> Tensor:
    return torch.native_dropout(input, p, train)[0] if train and p > 0 else input


def rms_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    """The meta device has no fused RMSNorm. LayerNorm without a bias moves and saves the same, but for its means."""
    if weight is not None and weight.dtype != input.dtype:
        return aten.rms_norm.default.decompose(input, normalized_shape, weight, eps)
    return torch.native_layer_norm(input, normalized_shape, weight, None, eps or 0.0)[0]


def ctc_loss(log_probs: Tensor, targets: Tensor, *rest: object) -> tuple[Tensor, Tensor]:
    """Takes the targets to be equally long."""
    frames, batch, _ = log_probs.shape
    return log_probs.new_empty(batch), log_probs.new_empty(batch, frames, 2 * (targets.numel() // batch) + 1)


def grouped_mm(left: Tensor, right: Tensor, *rest: object) -> Tensor:
    """PyTorch's own shape function takes only bf16, though CUDA runs other formats too."""
    shape = (left.size(-2), right.size(-1))
    if left.dim() != right.dim():
        return left.new_empty(shape)
    offsets = tensors_in(rest)
    return left.new_empty(offsets[0].size(0) if left.dim() == 2 else left.size(0), *shape)


# These give the results' shapes of operators for which the meta device cannot.
SHAPE_FUNCTIONS: dict[object, Callable[..., object]] = {
    aten._ctc_loss.Tensor: ctc_loss,
    aten._ctc_loss_backward.Tensor: lambda gradient, log_probs, *rest: torch.empty_like(log_probs),
    aten._grouped_mm.default: grouped_mm,
}


class Autocast:
    """CUDA's casts, for meta tensors. As in PyTorch, a trainable weight is cast once in each forward pass."""

    def __init__(self) -> None:
        self.cache: dict[Tensor, Tensor] = {}

    def kernels(self) -> Iterator[tuple[str, Callable[..., object]]]:
        policies = (
            (IN_16_BITS, lambda formats: torch.get_autocast_dtype("cuda")),
            (IN_FP32, lambda formats: torch.float32),
            (IN_WIDEST_FORMAT, lambda formats: max(formats, key=lambda each: each.itemsize)),
            (WITH_FP32_RESULT, None),
        )
        for names, policy in policies:
            for packet in (getattr(aten, name) for name in names):
                for operator in (getattr(packet, overload) for overload in packet.overloads()):
                    if torch._C._dispatch_has_kernel(operator.name()) and operator.has_kernel_for_dispatch_key(
                        AUTOCAST
                    ):
                        yield operator.name(), partial(self._run, operator, policy)

    def _cast(self, dtype: torch.dtype, tensor: Tensor) -> Tensor:
        if not _is_eligible(tensor) or tensor.dtype == dtype:
            return tensor
        if not (tensor.dtype == torch.float32 and tensor.requires_grad and tensor.is_leaf and torch.is_grad_enabled()):
            return tensor.to(dtype)
        if tensor not in self.cache:
            self.cache[tensor] = tensor.to(dtype)
        return self.cache[tensor]

    def _run(
        self,
        operator: torch._ops.OpOverload,
        policy: Callable[[list[torch.dtype]], torch.dtype] | None,
        *args: object,
        **kwargs: object,
    ) -> object:
        formats = [each.dtype for each in tensors_in(args) if _is_eligible(each)]
        with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(AUTOCAST)):
            if formats and policy is not None:
                args = replace_all(args, Tensor, partial(self._cast, policy(formats)))
            elif formats and not any(isinstance(each, torch.dtype) for each in (*args, *kwargs.values())):
                args, kwargs = args[: _count_before_dtype(operator)], kwargs | {"dtype": torch.float32}
            return operator(*args, **kwargs)


def _is_eligible(tensor: Tensor) -> bool:
    return bool(tensor.is_meta and tensor.is_floating_point() and tensor.dtype != torch.float64)


def _count_before_dtype(operator: torch._ops.OpOverload) -> int:
    return [argument.name for argument in operator._schema.arguments].index("dtype")


@contextmanager
def cuda_autocast(enabled: bool, dtype: torch.dtype | None = None) -> Iterator[None]:
    """Is torch.autocast("cuda"), which itself refuses to switch on where there is no GPU."""
    was_enabled, old_dtype = torch.is_autocast_enabled("cuda"), torch.get_autocast_dtype("cuda")
    torch.set_autocast_enabled("cuda", enabled)
    torch.set_autocast_dtype("cuda", dtype or old_dtype)
    try:
        yield
    finally:
        torch.set_autocast_enabled("cuda", was_enabled)
        torch.set_autocast_dtype("cuda", old_dtype)


@contextmanager
def acting_as_cuda(model: torch.nn.Module, autocast: Autocast) -> Iterator[None]:
    """Changes PyTorch's operators for the whole process while the context lasts."""
    real_autocast = torch.autocast

    @contextmanager
    def open_autocast(
        device_type: str, dtype: torch.dtype | None = None, enabled: bool = True, cache_enabled: bool | None = None
    ) -> Iterator[None]:
        if device_type not in ("cuda", "meta"):
            with real_autocast(device_type, dtype, enabled, cache_enabled):
                yield
            return
        # The outermost context drops the casts that it made, as one does around a checkpoint's replay.
        earlier = None if torch.is_autocast_enabled("cuda") else dict(autocast.cache)
        try:
            with cuda_autocast(enabled, dtype):
                yield
        finally:
            autocast.cache = autocast.cache if earlier is None else earlier

    with ExitStack() as stack:
        library = stack.enter_context(_scoped_library("aten", "IMPL"))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            library.impl("scaled_dot_product_attention", attention, "AutogradMeta")
            library.impl("dropout", dropout, "AutogradMeta")
            library.impl("rms_norm", rms_norm, "AutogradMeta")
            for name, kernel in autocast.kernels():
                library.impl(name.removeprefix("aten::"), kernel, "AutocastCUDA", allow_override=True)
        # A meta tensor does not carry autocast's dispatch key, so every call is given it.
        stack.enter_context(torch._C._IncludeDispatchKeyGuard(AUTOCAST))
        for owner in (torch, torch.amp):
            stack.enter_context(mock.patch.object(owner, "autocast", open_autocast))
        # A checkpoint restores autocast for its replay only on the kind of device that it infers.
        stack.enter_context(mock.patch.object(torch.utils.checkpoint, "_infer_device_type", lambda *inputs: "cuda"))
        # Transformers' own wrapper would leave autocast on, on the meta device, in code that switches it off.
        for source in {sys.modules.get(type(module).__module__) for module in model.modules()}:
            if hasattr(source, "maybe_autocast"):
                stack.enter_context(mock.patch.object(source, "maybe_autocast", open_autocast))
        yield
