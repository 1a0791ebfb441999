"""The output layer and its cross-entropy, a slice of tokens at a time, so that all logits are never held at once."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

IGNORE = -100

# Logits in one slice: enough to keep a GPU's matrix units busy, and few enough to stay in a CPU's cache.
LOGITS_PER_SLICE = {"cuda": 2**28, "cpu": 2**21}
MIN_TOKENS_PER_SLICE = 512
BITS = math.log2(math.e)  # logits are kept in bits, because 2 ** x costs a CPU half as much as e ** x
SAFE_BITS = 80  # float32 reaches 2 ** 127, and the products that follow need room

CrossEntropy = Callable[[Tensor, Tensor, float | None, bool], tuple[Tensor, Tensor, Tensor]]


def cross_entropy_in_place(
    logits: Tensor, targets: Tensor, softcap: float | None, shifted: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Each token's loss, its softmax's denominator, and that times the gradient at the target's logit.

    The other logits are overwritten with theirs. `shifted` subtracts each token's largest logit first.
    """
    scores = logits.float()
    if softcap:
        scores = softcap * torch.tanh(scores / softcap)
        slopes = 1 - (scores / softcap) ** 2
    if shifted:
        scores.sub_(scores.amax(dim=1, keepdim=True))
    at_target = scores.gather(1, targets)
    totals = scores.exp2_().sum(dim=1, keepdim=True)
    losses = (totals.log2() - at_target) / BITS
    at_target = torch.expm1(-losses) * totals
    if softcap:
        scores, at_target = scores * slopes, at_target * slopes.gather(1, targets)
    logits.copy_(scores)
    return losses, totals, at_target.to(logits.dtype)


class HeadLoss(torch.autograd.Function):
    """Gives the summed loss and each token's. Gradients are worked out going forward, while a slice is at hand."""

    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        weight: Tensor,
        targets: Tensor,
        softcap: float | None,
        cross_entropy: CrossEntropy,
        with_gradient: bool,
    ) -> tuple[Tensor, Tensor]:
        device = hidden.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else weight.dtype
        if with_gradient:
            ctx.gradients = hidden_gradient, weight_gradient = torch.empty_like(hidden), torch.zeros_like(weight)
        weight, losses = weight.to(dtype), torch.empty(len(targets), 1, device=hidden.device)
        counted, targets = targets[:, None] != IGNORE, targets[:, None].clamp(min=0)

        def score(rows: slice, shifted: bool) -> tuple[Tensor, ...]:
            features = (hidden[rows] * BITS).to(dtype)
            # A CPU multiplies a tenth faster when the logits lie in memory word by word, not token by token.
            logits = (weight @ features.T).T if device == "cpu" else features @ weight.T
            return logits, *cross_entropy(logits, targets[rows], softcap and softcap * BITS, shifted)

        # The shift costs a CPU two passes over the logits, and few models need it. A GPU would wait to find out.
        size, shifted = slice_size(device, vocabulary=len(weight)), device != "cpu"
        for begin in range(0, len(targets), size):
            rows = slice(begin, begin + size)
            logits, losses[rows], totals, at_target = score(rows, shifted)
            if not shifted and (shifted := not totals.log2().abs().max() < SAFE_BITS):
                logits, losses[rows], totals, at_target = score(rows, shifted)
            if with_gradient:  # the softmax's division is left to the small side of each product
                logits.scatter_(1, targets[rows], at_target)
                hidden_gradient[rows] = (logits @ weight) * (counted[rows] / totals)
                _add_product(weight_gradient, logits.T, (hidden[rows] * (counted[rows] / totals)).to(dtype))
        losses = (losses * counted).squeeze(1)
        ctx.mark_non_differentiable(losses)
        return losses.sum(), losses

    @staticmethod
    def backward(ctx: Any, scale: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        gradients, ctx.gradients = ctx.gradients, None
        return *(gradient.mul_(scale) for gradient in gradients), None, None, None, None


def slice_size(device: str, vocabulary: int) -> int:
    tokens = max(MIN_TOKENS_PER_SLICE, LOGITS_PER_SLICE.get(device, 0) // vocabulary)
    return 1 << (tokens - 1).bit_length()  # a power of two divides the usual batches, so one kernel serves all slices


def _add_product(total: Tensor, left: Tensor, right: Tensor) -> None:
    if total.dtype == left.dtype:
        total.addmm_(left, right)
    else:  # a bf16 product, summed in float32
        total += left @ right
