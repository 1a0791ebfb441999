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


def score_choices(name: str, task: ChoiceTask, questions: list[Question], model: Model) -> Outcome:
    pairs = [pair for q in questions for pair in zip(q.contexts, q.continuations, strict=True)]
    requests = [encode_pair(model, *pair) for pair in pairs]
    if task.unconditional:
        requests += [encode_pair(model, NO_QUESTION, continuation) for _, continuation in pairs]
    plain, unconditional = np.split([scored.total for scored in score_requests(model, requests, name)], [len(pairs)])
    scores = {
        "acc": plain,
        "acc_norm": plain / [max(1, len(continuation.removeprefix(" "))) for _, continuation in pairs],
        "acc_token": plain / [len(continuation) for _, continuation in requests[: len(pairs)]],
    }
    if task.unconditional:
        scores["acc_uncond"] = plain - unconditional
    borders, answers = np.cumsum([len(q.contexts) for q in questions])[:-1], [q.answer for q in questions]
    chosen = {key: [int(part.argmax()) for part in np.split(values, borders)] for key, values in scores.items()}

    right = {key: np.equal(picks, answers).astype(int).tolist() for key, picks in chosen.items()}
    facts: Json = {"chance": statistics.fmean(1 / len(q.contexts) for q in questions)}
    if len(set(answers)) > 1:  # in SciQ the right choice is always the last, which the model cannot see
        facts["majority"] = Counter(answers).most_common(1)[0][1] / len(answers)
        facts["one_answer"] = len(set(chosen[task.primary])) == 1
    samples = [
        {"task_id": row, "answer": answers[row], "chosen": chosen[task.primary][row], "log_likelihoods": part.tolist()}
        for row, part in enumerate(np.split(plain, borders))
    ]
    return Outcome(samples).add(name, task.primary, right, **facts)
