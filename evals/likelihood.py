"""Log-probabilities of continuations. Sequences that begin alike share the work for their common beginning.

In sorted order each sequence shares its longest prefix with the one before it. So a row holds a tree: a sequence adds
only its new tokens, and the mask lets each token see its own ancestors. Nothing is padded.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor
from transformers import DynamicCache

from evals.model import Model
from evals.outcome import ratio
from litkiln.errors import UserError
from litkiln.progress import Progress

Request = tuple[list[int], list[int]]  # context and continuation, neither empty
TOKENS_PER_ROW = {"cpu": 384, "cuda": 2048}  # smaller rows leave cores idle, and larger ones outgrow a CPU's cache


class Scored(NamedTuple):
    log_probabilities: Tensor  # of each token in a continuation
    is_greedy: bool  # each was the likeliest

    @property
    def total(self) -> float:
        return self.log_probabilities.double().sum().item()


@dataclass
class Tree:
    tokens: list[int] = field(default_factory=list)
    paths: dict[int, list[int]] = field(default_factory=dict)  # for each sequence, the places of its tokens

    def logits(self, model: Model, places: Tensor, cache: DynamicCache) -> Tensor:
        size = len(self.tokens)
        positions, visible = torch.zeros(size, dtype=torch.long), torch.zeros(size, size, dtype=torch.bool)
        for path in map(torch.tensor, self.paths.values()):
            positions[path] = torch.arange(len(path))
            new = path[~visible[path, path]]
            visible[new[:, None], path] = True
        return model.logits(torch.tensor([self.tokens]), positions[None], visible.tril()[None], places, cache)[0]


def trees(sequences: list[list[int]], model: Model) -> Iterator[Tree]:
    tree, previous, size = Tree(), -1, TOKENS_PER_ROW[model.device.type]
    for index in sorted(range(len(sequences)), key=sequences.__getitem__):
        sequence = sequences[index]
        shared = shared_length(sequences[previous], sequence) if tree.paths else 0
        # A full row still takes a sequence that it mostly holds already, such as a question's last choice.
        room = size if shared < len(sequence) / 2 else 2 * (size + shared)
        if tree.paths and len(tree.tokens) + len(sequence) - shared > room:
            yield tree
            tree, shared = Tree(), 0
        new = range(len(tree.tokens), len(tree.tokens) + len(sequence) - shared)
        tree.paths[index] = [*tree.paths.get(previous, [])[:shared], *new]
        tree.tokens += sequence[shared:]
        previous = index
    yield tree


def shared_length(first: list[int], second: list[int]) -> int:
    differing = (place for place, pair in enumerate(zip(first, second, strict=False)) if pair[0] != pair[1])
    return next(differing, min(len(first), len(second)))


def encode_pair(model: Model, context: str, continuation: str) -> Request:
    """Tokenized together, as in running text, and cut where lm-eval cuts."""
    alone, together = model.tokenizer.encode([context.rstrip(), context + continuation])
    # A token that spans the border belongs to the choice, which could otherwise be left with nothing to score.
    border = min(shared_length(alone, together), len(together) - 1)
    return model.bos + together[:border] or [model.tokenizer.eos_id], together[border:]


def score_requests(model: Model, requests: list[Request], title: str, longest: int | None = None) -> list[Scored]:
    """A long context loses its beginning. A continuation over `longest` is scored half a context at a time."""

    def pieces(context: list[int], ids: list[int]) -> list[Request]:
        size = len(ids) if len(ids) <= (longest or model.context) else max(1, model.context // 2)
        return [(context + ids[:start], ids[start : start + size]) for start in range(0, len(ids), size)]

    return score_in_pieces(model, [pieces(*request) for request in requests], title)


def score_in_pieces(model: Model, texts: list[list[Request]], title: str) -> list[Scored]:
    """Each text's pieces, end to end."""
    scored = iter(_score(model, [piece for pieces in texts for piece in pieces], title))
    parts = (zip(*islice(scored, len(pieces)), strict=True) for pieces in texts)
    return [Scored(torch.cat(values), all(greedy)) for values, greedy in parts]


def bits_per_byte(model: Model, requests: list[Request], answers: list[str], title: str) -> list[float]:
    """Of reference answers, by row. Even a long one begins with half a context of its prompt."""
    scored = score_requests(model, requests, f"{title}: references", longest=model.context // 2)
    return ratio([-each.total / math.log(2) for each in scored], [len(answer.encode()) for answer in answers])


@torch.no_grad()
def _score(model: Model, requests: list[Request], title: str) -> list[Scored]:
    inputs = [(context + continuation)[-model.context - 1 : -1] for context, continuation in requests]
    results: dict[int, Scored] = {}
    with Progress(title, len(requests)) as progress:
        for tree in trees(inputs, model):
            scored = [path[-len(requests[index][1]) :] for index, path in tree.paths.items()]
            places, rows = torch.tensor([place for path in scored for place in path]).unique(return_inverse=True)
            targets = [token for index in tree.paths for token in requests[index][1]]
            logits = tree.logits(model, places, DynamicCache())
            # log_softmax, in place: the logits are far larger than anything else here.
            below_best = logits.sub_(logits.amax(dim=1, keepdim=True))[rows, targets]
            values = below_best - logits.exp_().sum(dim=1).log()[rows]
            if values.isnan().any():  # every choice would tie, and the first be taken for the model's answer
                raise UserError("The model's logits are NaN: its training diverged. Score an earlier checkpoint.")
            parts = torch.stack([values, below_best]).cpu().split([len(path) for path in scored], dim=1)
            results |= {i: Scored(part[0], not part[1].any()) for i, part in zip(tree.paths, parts, strict=True)}
            progress.update(len(results))
    return [results[index] for index in range(len(requests))]
