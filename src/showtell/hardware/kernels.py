"""Every choice that depends on the processor. The networks know of none of them."""

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from showtell.errors import ShowtellError
from showtell.hardware.devices import describe

M = TypeVar("M")  # a torch module, which a protocol cannot say that it is
DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}
CACHED_FLOATS = 1 << 19

log = logging.getLogger(__name__)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware has it. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def mixed_precision(device: torch.device, precision: str) -> AbstractContextManager[Any]:
    enabled = has_bfloat16(device) if precision == "auto" else precision == "bfloat16"
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled)


def attention_bias(mask: Tensor, dtype: torch.dtype) -> Tensor:
    """[B, L] → [B, 1, 1, L]: 0 for a real key, and -inf for padding. Make it once, for `attend`."""
    # Unless each row starts at a multiple of 8, a GPU's attention copies it at every call.
    count = mask.size(1)
    bias = mask.new_zeros(len(mask), 1, 1, count + -count % 8, dtype=dtype)[..., :count]
    return bias.masked_fill_(~mask[:, None, None], -torch.inf)


def attend(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None = None, causal: bool = False
) -> Tensor:
    """softmax(Q Kᵀ / √e + bias) V"""
    if query.is_cuda and query.requires_grad and bias is not None:
        # cuDNN's backward pass can give NaN under a mask at 64, 192, … keys (pytorch #196678),
        # which 24 regions and 40 memory slots make.
        with sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
            return nn.functional.scaled_dot_product_attention(query, key, value, bias)
    if query.is_cuda or (causal and not query.requires_grad):
        return nn.functional.scaled_dot_product_attention(query, key, value, bias, is_causal=causal)
    if not query.requires_grad:  # at these lengths up to three times as fast as the fused kernel
        energy = (query * query.size(-1) ** -0.5) @ key.mT
        if bias is not None:
            energy += bias
        return energy.softmax(-1) @ value
    # On a CPU the fused kernel's backward pass is slow at these lengths, above all in bfloat16.
    with torch.autocast("cpu", enabled=False):
        energy = query.float() @ key.float().mT * query.size(-1) ** -0.5
        if causal:
            bias = torch.full(energy.shape[-2:], -torch.inf).triu(1)
        if bias is not None:
            energy = energy + bias
        return (energy.softmax(-1) @ value.float()).to(value.dtype)


def side_by_side(layers: Sequence[Any], like: Tensor) -> Callable[[Tensor], Tensor]:
    """Linear layers of one shape, each with its own input: [S, N, inputs] → [S, N, outputs].

    A GPU takes them in one product, from a copy of their weights in the precision of `like`.
    """
    if not like.is_cuda:
        return lambda x: torch.stack([layer(rows) for layer, rows in zip(layers, x, strict=True)])
    weights = torch.stack([layer.weight for layer in layers]).to(like.dtype).mT
    biases = torch.stack([layer.bias for layer in layers]).to(like.dtype)[:, None]
    return lambda x: torch.baddbmm(biases, x, weights)


def repeated(layer: nn.Linear, times: int, like: Tensor) -> Callable[[Tensor], Tensor]:
    """[N, inputs] → [N, times · outputs]. A GPU computes the repeats sooner than it copies them."""
    if times == 1:
        return layer
    if not like.is_cuda:
        return lambda x: layer(x).repeat(1, times)
    weight = torch.cat([layer.weight] * times).to(like.dtype)
    bias = torch.cat([layer.bias] * times).to(like.dtype)
    return lambda x: nn.functional.linear(x, weight, bias)


def additive_energy(keys: Tensor, query: Tensor, weights: Tensor) -> Tensor:
    """[B, K, L]: weights · tanh(keys[B, L, A] + query[B, K, A]), up to a constant."""
    if keys.is_cuda or keys.requires_grad or torch.compiler.is_exporting():
        return (keys[:, None] + query[:, :, None]).tanh_() @ weights
    # tanh x = 2 sigmoid 2x - 1, which is several times faster, in parts that stay in the cache.
    count = max(1, CACHED_FLOATS // (keys[0].numel() * query.size(1)))
    parts = zip(keys.split(count), (2 * query.float()).split(count), strict=True)
    doubled = 2 * weights.float()
    with torch.autocast("cpu", enabled=False):
        sums = (torch.add(q[:, :, None], k[:, None], alpha=2) for k, q in parts)
        return torch.cat([part.sigmoid_() @ doubled for part in sums])


def prefers_onednn(device: torch.device) -> bool:
    """torch's float32 products go to MKL, which is far slower than oneDNN on AMD processors."""
    return (
        device.type == "cpu"
        and not os.environ.get("SHOWTELL_PLAIN")
        and torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    )


def _onednn(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class _OneDnnProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _onednn(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        for_x, _, for_bias = ctx.needs_input_grad
        # oneDNN copies a transposed left operand, so the narrower one goes left.
        narrow = grad.size(1) <= x.size(1)
        for_weight = _onednn(grad.T, x.T) if narrow else _onednn(x.T, grad.T).T
        return (
            _onednn(grad, weight.T) if for_x else None,
            for_weight,
            grad.sum(0) if for_bias else None,
        )


class _OneDnnLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, x.size(-1))
        # oneDNN compiles and keeps a kernel for each shape, and each batch has its own number of
        # words. Rounding that up saves a third of the time and half the memory.
        count = len(rows)
        if spare := -count % 32 if count > 64 else 0:
            rows = nn.functional.pad(rows, (0, 0, 0, spare))
        if torch.is_autocast_enabled("cpu"):  # bfloat16 goes to oneDNN by itself
            product = super().forward(rows)
        else:
            product = _OneDnnProduct.apply(rows, self.weight, self.bias)
        return (product[:count] if spare else product).view(*x.shape[:-1], self.out_features)


class _PackedLinear(nn.Linear):
    packed: Tensor  # the weight in oneDNN's blocked layout

    def forward(self, x: Tensor) -> Tensor:
        return _onednn(x, self.packed, self.bias)


class _BitDropout(nn.Dropout):
    """Cuts four masks from each random number, where torch's CPU dropout draws one for each."""

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p):
            return x
        bits = torch.empty((x.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[: x.numel()].view(x.shape)
        keep = draws.ge_(round(self.p * 2**16) - 2**15)
        return x * keep.to(x.dtype).mul_(1 / (1 - self.p))


def for_training(module: M, device: torch.device) -> M:
    """Move a module, and give its layers the fastest kernels. Its weights keep their names."""
    assert isinstance(module, nn.Module)
    module.to(device)
    if prefers_onednn(device):
        faster: dict[type, type] = {nn.Linear: _OneDnnLinear, nn.Dropout: _BitDropout}
        for layer in module.modules():
            layer.__class__ = faster.get(type(layer), type(layer))
    return module


def for_inference(module: M, device: torch.device, precision: str = "float32") -> M:
    """Like `for_training`, but for weights that will never change again, and so can be packed."""
    if precision not in DTYPES:
        raise ShowtellError(f"precision '{precision}' is unknown: choose {' or '.join(DTYPES)}.")
    assert isinstance(module, nn.Module)
    module.to(device, DTYPES[precision])
    return freeze(module, device, precision)


def freeze(module: M, device: torch.device, precision: str) -> M:
    """`for_inference`, for a module that already has its device and precision."""
    if precision == "bfloat16" and not has_bfloat16(device):
        log.warning("warning: %s has no bfloat16, so float32 would be faster", describe(device))
    assert isinstance(module, nn.Module)
    module.eval().requires_grad_(False)
    pack = prefers_onednn(device) and (precision == "float32" or has_bfloat16(device))
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d):
            layer.weight.data = layer.weight.contiguous(memory_format=torch.channels_last)
        elif isinstance(layer, nn.MultiheadAttention) and layer.in_proj_weight is not None:
            # SigLIP's pooling head. torch would copy a frozen weight once for each token.
            layer.in_proj_weight.requires_grad_(True)
        elif pack and type(layer) in (nn.Linear, _OneDnnLinear):
            layer.__class__ = _PackedLinear
            layer.packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight, 64)
    return module
