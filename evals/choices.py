"""Multiple choice, zero-shot: the choice to which the model gives the most probability is its answer."""

import statistics
from collections import Counter

import numpy as np

from evals.inputs import Question
from evals.likelihood import encode_pair, score_requests
from evals.model import Model
from evals.outcome import Outcome
from evals.tasks import ChoiceTask
from litkiln.records import Json

NO_QUESTION = "Answer:"  # unconditional accuracy subtracts a choice's log-probability after this alone
QUESTIONS_AT_ONCE = 4000  # their tokens are in memory together


def score_choices(name: str, task: ChoiceTask, questions: list[Question], model: Model) -> Outcome:
    starts = range(0, len(questions), QUESTIONS_AT_ONCE)
    titles = [f"{name}, part {n} of {len(starts)}" if len(starts) > 1 else name for n in range(1, len(starts) + 1)]
    parts = [
        _likelihoods(questions[start : start + QUESTIONS_AT_ONCE], task.unconditional, model, title)
        for start, title in zip(starts, titles, strict=True)
    ]
    scores = {metric: np.concatenate([part[metric] for part in parts]) for metric in parts[0]}
    borders, answers = np.cumsum([len(q.contexts) for q in questions])[:-1], [q.answer for q in questions]
    chosen = {key: [int(part.argmax()) for part in np.split(values, borders)] for key, values in scores.items()}

    right = {key: np.equal(picks, answers).astype(int).tolist() for key, picks in chosen.items()}
    facts: Json = {"chance": statistics.fmean(1 / len(q.contexts) for q in questions)}
    if len(set(answers)) > 1:  # in SciQ the right choice is always the last, which the model cannot see
        facts["majority"] = Counter(answers).most_common(1)[0][1] / len(answers)
        facts["one_answer"] = len(set(chosen[task.primary])) == 1
    samples = [
        {"task_id": row, "answer": answers[row], "chosen": chosen[task.primary][row], "log_likelihoods": part.tolist()}
        for row, part in enumerate(np.split(scores["acc"], borders))
    ]
    return Outcome(samples).add(name, task.primary, right, **facts)


def _likelihoods(questions: list[Question], unconditional: bool, model: Model, title: str) -> dict[str, np.ndarray]:
    """For each metric, what it ranks every choice by."""
    pairs = [pair for q in questions for pair in zip(q.contexts, q.continuations, strict=True)]
    requests = [encode_pair(model, *pair) for pair in pairs]
    if unconditional:
        requests += [encode_pair(model, NO_QUESTION, continuation) for _, continuation in pairs]
    plain, alone = np.split([scored.total for scored in score_requests(model, requests, title)], [len(pairs)])
    return {
        "acc": plain,
        "acc_norm": plain / [max(1, len(continuation.removeprefix(" "))) for _, continuation in pairs],
        "acc_token": plain / [len(continuation) for _, continuation in requests[: len(pairs)]],
    } | ({"acc_uncond": plain - alone} if unconditional else {})
