"""One model on one task: read the task's input, and run the model on it."""

from typing import Any

from evals.choices import read_questions, score_choices
from evals.generation import Generator
from evals.heldout import read_documents, score_documents
from evals.model import Model
from evals.outcome import Outcome
from evals.problems import UNINDENTED_LINE, Problem, function_body, read_problems
from evals.programs import judge
from evals.sandbox import check_sandbox
from evals.subjects import Subject
from evals.tasks import ChoiceTask, CodeTask, HeldOutTask, Options, Task
from export.history import Json
from prepare.benchmark_files import load_rows
from prepare.sft.packing import unpack
from prepare.sft.template import ChatTemplate


def read_input(name: str, task: Task, subject: Subject, options: Options) -> Any:
    """Before any model loads, so that a mistake in the last task does not come after an hour of the first."""
    if isinstance(task, HeldOutTask):
        return read_documents(task, subject, options)
    rows = load_rows(task.data, options.data)[: options.limit]
    if isinstance(task, ChoiceTask):
        return read_questions(name, task, rows)
    check_sandbox()
    return read_problems(name, rows)


def score(name: str, task: Task, given: Any, model: Model, options: Options) -> Outcome:
    if isinstance(task, HeldOutTask):
        return score_documents(name, given, model)
    if isinstance(task, ChoiceTask):
        return score_choices(name, task, given, model)
    return judge(name, task, given, write_answers(name, task, given, model, options.seed), options.time_limit)


def write_answers(name: str, task: CodeTask, problems: list[Problem], model: Model, seed: int) -> list[Json]:
    stop_ids, stubs = {model.tokenizer.eos_id}, task.style == "stub"
    if stubs:
        # Without the last line end: in running text, that shares a token with the next line's indentation.
        prompts = [model.bos + ids for ids in model.tokenizer.encode([p.stub.removesuffix("\n") for p in problems])]
    else:
        template = ChatTemplate(model.tokenizer)
        stop_ids.add(template.end_of_turn_id)
        prompts = [_chat_prompt(template, problem.instruction) for problem in problems]

    def is_complete(text: str) -> bool:
        return stubs and bool(UNINDENTED_LINE.search(text))

    written = Generator(model, task.samples, task.max_new_tokens, stop_ids, is_complete, seed).complete(prompts, name)
    return [
        {"task_id": problem.task_id, "completion": function_body(text).removeprefix("\n") if stubs else text}
        | {"greedy": number == 0}
        for problem, texts in zip(problems, written, strict=True)
        for number, text in enumerate(texts)
    ]


def _chat_prompt(template: ChatTemplate, question: str) -> list[int]:
    """The very tokens that come before a reply in SFT."""
    conversation = [{"role": "user", "content": question}, {"role": "assistant", "content": "def"}]
    tokens, is_reply, _ = unpack(template.encode([template.render(conversation)])[0])
    return tokens[: is_reply.argmax()].tolist()
