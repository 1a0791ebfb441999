"""The output layer and its cross-entropy, a slice of tokens at a time, so that all logits are never held at once."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

IGNORE = -100

# Logits in one slice: enough to keep a GPU's matrix units busy, and few enough to stay in a CPU's cache.
LOGITS_PER_SLICE = {"cuda": 2**28, "cpu": 2**21}
MIN_TOKENS_PER_SLICE = 512

CrossEntropy = Callable[[Tensor, Tensor, float | None, bool], Tensor]


def cross_entropy_in_place(logits: Tensor, targets: Tensor, softcap: float | None, with_gradient: bool) -> Tensor:
    """Each token's loss. `with_gradient` overwrites the logits with the gradient of the losses' sum."""
    scores = logits.float()
    if softcap:
        scores = softcap * torch.tanh(scores / softcap)
    counted = targets[:, None] != IGNORE
    is_target = torch.arange(scores.size(1), device=scores.device) == targets[:, None]
    normaliser = scores.logsumexp(dim=1, keepdim=True)
    losses = (normaliser - (scores * is_target).sum(dim=1, keepdim=True)) * counted
    if with_gradient:
        gradient = ((scores - normaliser).exp() - is_target.float()) * counted
        logits.copy_(gradient * (1 - (scores / softcap) ** 2) if softcap else gradient)
    return losses.squeeze(1)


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
        hidden, weight = hidden.to(dtype), weight.to(dtype)
        losses = torch.empty(len(targets), device=hidden.device)
        size = slice_size(device, vocabulary=len(weight))
        for begin in range(0, len(targets), size):
            rows = slice(begin, begin + size)
            logits = hidden[rows] @ weight.T
            losses[rows] = cross_entropy(logits, targets[rows], softcap, with_gradient)
            if with_gradient:
                hidden_gradient[rows] = logits @ weight
                _add_product(weight_gradient, logits.T, hidden[rows])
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
