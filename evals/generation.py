"""Batched generation with a KV cache. A prompt is read once for all its samples, and finished rows leave the batch."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from transformers import DynamicCache

from evals.model import Model
from litkiln.progress import Progress

TEMPERATURE, TOP_K = 0.8, 50
ROWS_PER_BATCH = {"cpu": 64, "cuda": 256}


@dataclass
class Generator:
    model: Model
    samples: int  # for each prompt, after one greedy completion
    max_new_tokens: int
    stop_ids: set[int]
    is_complete: Callable[[str], bool]
    seed: int

    def complete(self, prompts: list[list[int]], title: str) -> list[list[str]]:
        """A prompt that leaves too little of the context for an answer loses its beginning."""
        room = self.model.context - min(self.max_new_tokens, self.model.context // 2)
        order = sorted(range(len(prompts)), key=lambda number: len(prompts[number]))
        size = max(1, ROWS_PER_BATCH[self.model.device.type] // (self.samples + 1))
        texts: dict[int, list[str]] = {}
        with Progress(title, len(prompts)) as progress:
            for begin in range(0, len(order), size):
                texts |= self._batch({number: prompts[number][-room:] for number in order[begin : begin + size]})
                progress.update(len(texts))
        return [texts[number] for number in range(len(prompts))]

    @torch.no_grad()
    def _batch(self, prompts: dict[int, list[int]]) -> dict[int, list[str]]:
        model, each, width = self.model, self.samples + 1, max(map(len, prompts.values()))
        tokens = torch.tensor([[0] * (width - len(prompt)) + prompt for prompt in prompts.values()])
        real = torch.arange(width, 0, -1) <= torch.tensor([len(prompt) for prompt in prompts.values()])[:, None]
        visible = (real[:, None] | torch.eye(width, dtype=torch.bool)).tril()
        cache = DynamicCache()
        logits = model.logits(tokens, (real.cumsum(1) - 1).clamp(min=0), visible, torch.tensor([width - 1]), cache)

        rows: list[tuple[list[int], list[int]]] = [(prompt, []) for prompt in prompts.values() for _ in range(each)]
        # Each row has random numbers of its own, so what it writes does not depend on its batch.
        seeds = [(self.seed, number, sample) for number in prompts for sample in range(each)]
        dice = torch.tensor(np.array([np.random.default_rng(seed).random(self.max_new_tokens) for seed in seeds]))
        active, source = torch.arange(len(rows)), torch.arange(len(prompts)).repeat_interleave(each)
        for step in range(self.max_new_tokens):
            chosen = _choose(logits[source, 0], dice[active, step], greedy=active % each == 0)
            pairs = zip(active.tolist(), chosen.tolist(), strict=True)
            going = torch.tensor([self._extend(rows[row][0], rows[row][1], token) for row, token in pairs])
            if not going.any() or step + 1 == self.max_new_tokens:
                break
            if step == 0 or not going.all():
                cache.batch_select_indices(source[going].to(model.device))
            real = torch.nn.functional.pad(real[source[going]], (0, 1), value=True)
            active, source = active[going], torch.arange(int(going.sum()))
            logits = model.logits(
                chosen[going, None], real.sum(1, keepdim=True) - 1, real[:, None], torch.tensor([0]), cache
            )
        texts = [self._text(*row) for row in rows]
        return {number: texts[place * each : (place + 1) * each] for place, number in enumerate(prompts)}

    def _extend(self, prompt: list[int], written: list[int], token: int) -> bool:
        """Add the token to a row, and say whether the row goes on."""
        if token in self.stop_ids:
            return False
        written.append(token)
        return len(prompt) + len(written) <= self.model.context and not self.is_complete(self._text(prompt, written))

    def _text(self, prompt: list[int], written: list[int]) -> str:
        # Decoded whole and after some of the prompt: some tokenizers drop a space at the start of a text.
        decode = self.model.tokenizer.reference.decode
        return decode(prompt[-4:] + written, False)[len(decode(prompt[-4:], False)) :]


def _choose(logits: torch.Tensor, dice: torch.Tensor, greedy: torch.Tensor) -> torch.Tensor:
    best, tokens = (tensor.cpu() for tensor in logits.topk(min(TOP_K, logits.size(1))))
    places = ((best / TEMPERATURE).softmax(dim=1).cumsum(dim=1)[:, :-1] < dice[:, None]).sum(dim=1)
    return tokens[torch.arange(len(tokens)), places * ~greedy]
