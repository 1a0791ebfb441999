"""One model on one task."""

from typing import Any

from evals.answers import score_code
from evals.choices import score_choices
from evals.heldout import score_texts
from evals.mathematics import score_exercises
from evals.model import Model
from evals.outcome import Outcome
from evals.tasks import ChoiceTask, CodeTask, HeldOutTask, MathTask, Options, Task


def score(name: str, task: Task, given: Any, model: Model, options: Options) -> Outcome:
    match task:
        case HeldOutTask():
            return score_texts(name, given, model)
        case ChoiceTask():
            return score_choices(name, task, given, model)
        case CodeTask():
            return score_code(name, task, given, model, options)
        case MathTask():
            return score_exercises(name, task, given, model, options)
    from evals.harness import score_harness_task

    return score_harness_task(name, given, model, options)
