"""`litkiln eval`"""

import argparse
from pathlib import Path
from typing import Any

from evals.outcome import Outcome, suite_mean
from evals.scores import add_score, extends, only, settings_of, stored_scores
from evals.subjects import Subject, find_subjects
from evals.tasks import ChoiceTask, CodeTask, HeldOutTask, Options, Task, read_tasks
from export.history import format_score, metrics_of
from litkiln.errors import UserError
from litkiln.files import sha256, write_json
from litkiln.progress import Progress, say
from litkiln.records import Json, read_record
from prepare.benchmark_files import load_rows


def parse_arguments(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="litkiln eval", description="Score a model, or ready completions.")
    add = parser.add_argument
    add(
        "model", nargs="?", metavar="MODEL", help="a Hugging Face folder or id, a checkpoint, or a run (every snapshot)"
    )
    add("--samples", type=Path, metavar="FILE", help="in place of a model: JSON Lines with task_id and completion")
    add("--tasks", required=True, metavar="A,B", help="names in config_hub/evals/ or in lm-eval, or YAML files")
    add("--against", metavar="OTHER", help="a second model or samples file, to say whether the first is better")
    add("--data", type=Path, metavar="DIR", help="a folder of task files (default: download them once)")
    add("--source", action="append", default=[], metavar="TEXT", help="for `heldout`: any text, raw or prepared")
    add("--column", default="text", help="of a --source that is a table (default: %(default)s)")
    add("--limit", type=int, metavar="N", help="take each task's first N rows")
    add("--out", type=Path, metavar="FILE", help="a JSON file for the scores; a run's also go to RUN/scores/")
    add("--replace", action="store_true", help="let scores on other rows or settings replace a run's stored ones")
    add("--unconditional", action="store_true", help="acc_uncond also for hellaswag and piqa, where it is costly")
    add("--seed", type=int, default=0, help="for sampling (default: %(default)s)")
    add("--time-limit", type=int, default=5, metavar="S", help="CPU seconds for each program (default: %(default)s)")
    args = parser.parse_args(argv)
    if bool(args.model) == bool(args.samples):
        parser.error("give either MODEL or --samples FILE")
    if args.time_limit < 1 or args.seed < 0 or (args.limit is not None and args.limit < 1):
        parser.error("--limit and --time-limit must be above 0, and --seed must not be negative")
    args.tasks = [name.strip() for name in args.tasks.split(",") if name.strip()]
    if not args.tasks:
        parser.error("--tasks names no task")
    return args


def main(argv: list[str]) -> None:
    args = parse_arguments(argv)
    if args.out and args.out.exists() and args.out.stat().st_size:
        try:
            read_record(args.out, "model", "results")
        except UserError:
            raise UserError(f"{args.out} exists and holds no scores. Name another file with --out.") from None
    options = Options(args.data, args.limit, args.seed, args.time_limit, args.source, args.column, args.replace)
    tasks, suites = read_tasks(args.tasks)
    if args.source and not any(isinstance(task, HeldOutTask) for task in tasks.values()):
        raise UserError("--source is the text for `heldout`. Add that to --tasks.")
    for task in tasks.values():
        if isinstance(task, ChoiceTask):
            task.unconditional |= args.unconditional

    with Progress("evaluating"):
        if args.samples:
            other = score_samples(Path(args.against), tasks, options) if args.against else None
            scores = score_samples(args.samples, tasks, options)
        else:
            scores, other = score_models(args.model, args.against, tasks, suites, options)
    if other:
        scores["against"] = _show_changes(other, scores)
    if args.out:
        write_json(args.out, scores)
        say(f"Scores are in {args.out}")


def score_models(
    named: str, against: str | None, tasks: dict[str, Task], suites: dict[str, list[str]], options: Options
) -> tuple[Json, Json | None]:
    """The scores of the last checkpoint, with those of any before it under `snapshots`, and the other model's."""
    from evals.inputs import read_input

    subjects, others = find_subjects(named), find_subjects(against)[-1:] if against else []
    inputs = {name: read_input(name, task, subjects[-1], options) for name, task in tasks.items()}
    tests = {name: (task, inputs[name], settings_of(task, inputs[name], options)) for name, task in tasks.items()}
    other = score_subject(others[0], tests, suites, options, own=False) if others else None
    earlier = []
    for number, subject in enumerate(subjects, start=1):
        if len(subjects) > 1:
            say(f"Checkpoint {number} of {len(subjects)}")
        scores = score_subject(subject, tests, suites, options)
        earlier.append({key: scores[key] for key in ("model", "results")})
    if file := subjects[-1].scores_file:
        say(f"Scores are in {file.parent}")
    return scores | ({"snapshots": earlier[:-1]} if earlier[:-1] else {}), other


def score_subject(
    subject: Subject,
    tests: dict[str, tuple[Task, Any, Json]],
    suites: dict[str, list[str]],
    options: Options,
    own: bool = True,
) -> Json:
    """Unless it is the command's `own` model, the held-out text is another model's, and is not stored."""

    def keep(name: str, settings: Json, outcome: Outcome, for_good: bool) -> None:
        add_score(scores, name, settings, outcome)
        if for_good and subject.scores_file:  # after every task, so that an interruption loses one at most
            add_score(stored, name, settings, outcome)
            write_json(subject.scores_file, stored)

    stored, model = stored_scores(subject.scores_file, subject.identity), None
    scores = dict(stored)
    for name, (task, given, settings) in tests.items():
        if (earlier := stored["settings"].get(name)) != settings:
            is_free = not earlier or extends(settings, earlier) or (own and options.replace)
            if own and not is_free:
                say(f"{subject.scores_file} keeps its {name}, of other rows or settings. See --out and --replace.")
            with Progress(f"loading {subject.name}"):  # only now, so that stored scores need no torch
                from evals.model import load
                from evals.scoring import score

                model = model or load(subject)
            outcome = score(name, task, given, model, options)
            keep(name, settings, outcome, is_free and (own or not isinstance(task, HeldOutTask)))
    for suite, members in suites.items():
        results = [scores["results"].get(member) for member in members]  # an lm-eval tag has only parts
        mean = suite_mean(results) if all(results) else None
        if mean and scores["settings"].get(suite) != {"tasks": members}:
            all_stored = all(stored["settings"].get(member) == scores["settings"][member] for member in members)
            keep(suite, {"tasks": members}, Outcome(results={suite: mean}), all_stored)
    return _show(only(scores, [*tests, *suites]))


def score_samples(file: Path, tasks: dict[str, Task], options: Options) -> Json:
    from evals.problems import read_problems
    from evals.programs import judge, read_answers
    from evals.sandbox import check_sandbox

    name, task = next(iter(tasks.items()))
    if len(tasks) > 1 or not isinstance(task, CodeTask):
        raise UserError("--samples goes with one code task, such as --tasks humaneval.")
    problems = read_problems(name, load_rows(task.data, options.data))
    answers = read_answers(file, problems, options.limit)
    check_sandbox()
    identity = {"path": str(file), "samples_sha256": sha256(file), "weights_sha256": None, "step": None, "tokens": None}
    scores, outcome = stored_scores(None, identity), judge(name, task, problems, answers, options.time_limit)
    add_score(scores, name, settings_of(task, problems, options), outcome)
    return _show(scores)


def _width(scores: Json) -> int:
    return max(map(len, scores["results"])) + 1


def _show(scores: Json) -> Json:
    print(scores["model"]["path"])
    for name, result in scores["results"].items():
        figures = [f"{metric} {format_score(result, metric)}" for metric in metrics_of(result)]
        figures += [f"{baseline} {result[baseline]:.1%}" for baseline in ("chance", "majority") if baseline in result]
        if result.get("fewest_shots", 0) < scores["settings"].get(name, {}).get("shots", 0):
            figures.append(f"as few as {result['fewest_shots']} shots")
        figures += ["GIVES ONE ANSWER THROUGHOUT"] * result.get("one_answer", False)
        print(f"  {name:<{_width(scores)}} {'   '.join(figures)}")
    return scores


def _show_changes(other: Json, scores: Json) -> Json:
    from evals.compare import compare, format_change

    changes = {name: compare(other, scores, name) for name in scores["results"]}
    print(f"{scores['model']['path']} against {other['model']['path']}, row by row")
    for name, metrics in changes.items():
        figures = [f"{metric} {format_change(each, metric)}: {each['verdict']}" for metric, each in metrics.items()]
        print(f"  {name:<{_width(scores)}} {'   '.join(figures) or 'has no scores by row'}")
    return {"model": other["model"], "results": other["results"], "changes": changes}
