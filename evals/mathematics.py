"""Word problems, few-shot: the model's greedy solution is right if math-verify finds the reference answer in it."""

from importlib.util import find_spec
from pathlib import Path

from evals.generation import Generator, cut_at, holds
from evals.inputs import Exercise
from evals.likelihood import bits_per_byte, encode_pair
from evals.model import Model
from evals.outcome import Outcome
from evals.sandbox import run_programs
from evals.tasks import MathTask, Options

# sympy evaluates what it parses, and 9^9^9^9 is enough to use up any machine. So it runs in the sandbox, which also
# keeps the time. Parsers are built on first use: these answers get that done once for all forks.
CHECKER = r"""
import logging, sys
sys.path += {folders!r}
import math_verify
logging.disable()

def is_right(answer, solution):
    gold, found = (math_verify.parse(text, parsing_timeout=None) for text in (rf"$\boxed{{{{{{answer}}}}}}$", solution))
    return math_verify.verify(gold, found, timeout_seconds=None)

for answer in ("2", r"\frac{{1}}{{2}}", r"3\sqrt{{2}} + x^2", r"(1, \pi]", r"\text{{a}}"):
    is_right(answer, "1.5"), is_right("3", f"${{answer}}$")
math_verify.is_right = is_right
"""
CHECKER_NEEDS = ("math_verify", "latex2sympy2_extended", "sympy", "mpmath", "antlr4")


def score_exercises(name: str, task: MathTask, exercises: list[Exercise], model: Model, options: Options) -> Outcome:
    generator = Generator(model, 0, task.max_new_tokens, {model.tokenizer.eos_id}, holds(task.stop), options.seed)
    shots, prompts = zip(*(_prompt(exercise, model, generator.room) for exercise in exercises), strict=True)
    solutions = [exercise.solution for exercise in exercises]
    requests = [encode_pair(model, *pair) for pair in zip(prompts, solutions, strict=True)]
    per_row = {"bits_per_byte": bits_per_byte(model, requests, solutions, name)}
    if not task.generate:
        return Outcome().add(name, "bits_per_byte", per_row, fewest_shots=min(shots))

    written = generator.complete([model.bos + ids for ids in model.tokenizer.encode(prompts)], name)
    completions = [cut_at(text, task.stop) for (text,) in written]
    verdicts = check_answers(name, task, exercises, completions, options.time_limit)
    samples = [
        {"task_id": row, "prompt": exercise.question, "completion": text, "passed": verdict == "passed"}
        | {"verdict": f"the answer is {exercise.answer}" if verdict == "AssertionError" else verdict}
        for row, (exercise, text, verdict) in enumerate(zip(exercises, completions, verdicts, strict=True))
    ]
    right = [float(verdict == "passed") for verdict in verdicts]
    return Outcome(samples).add(name, "acc", {"acc": right} | per_row, fewest_shots=min(shots))


def check_answers(name: str, task: MathTask, exercises: list[Exercise], texts: list[str], seconds: int) -> list[str]:
    if task.marker:
        texts = [text.partition(task.marker)[2].strip().partition("\n")[0] or text for text in texts]
    tests = [f"assert is_right({each.answer!r}, {text!r})" for each, text in zip(exercises, texts, strict=True)]
    folders = {str(Path(spec.origin).parents[1]) for spec in map(find_spec, CHECKER_NEEDS) if spec and spec.origin}
    programs = [("from math_verify import is_right", test) for test in tests]
    return run_programs(programs, seconds, name, setup=CHECKER.format(folders=sorted(folders)))


def _prompt(exercise: Exercise, model: Model, room: int) -> tuple[int, str]:
    """With as many whole examples as the context has room for."""
    for shots in range(len(exercise.examples), -1, -1):
        prompt = "".join(exercise.examples[:shots]) + exercise.question
        if len(model.bos + model.tokenizer.encode([prompt])[0]) <= room:
            break
    return shots, prompt
