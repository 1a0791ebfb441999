"""The shipped systems: every setting is checked without running it, and the quickest one runs."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import pytest

from evals.tasks import HarnessTask, read_tasks
from export.history import read_run
from litkiln.cli import main as litkiln
from litkiln.settings import config_hub_path, read_settings
from litkiln.system import commands_of, read_system
from prepare.config import Corpus
from prepare.curate.config import Curation
from recipes.recipe import read_recipe


class Parsed(Exception):
    pass


def arguments_of(words):
    """As the command's own parser reads them. The command gets no further."""

    def stopping(parse):
        def stop(parser, argv):
            if parser.prog == "litkiln":
                return parse(parser, argv)
            raise Parsed(parse(parser, argv))

        return stop

    def conduct(study, arms, workers, page):
        raise Parsed(argparse.Namespace(study=study, arms=arms, page=page))

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Parsed) as parsed:
        for name in ("parse_args", "parse_intermixed_args"):
            patch.setattr(argparse.ArgumentParser, name, stopping(getattr(argparse.ArgumentParser, name)))
        patch.setattr("evals.ablate.command.conduct", conduct)
        litkiln(words[1:])
    return parsed.value.args[0]


def reads_and_writes(words):
    if words[0] == "litgpt":
        recipe = read_recipe(words[2:])
        reads = [*recipe.data.sources, recipe.tokenizer_dir, recipe.initial_checkpoint_dir]
        return reads, [recipe.out_dir, recipe.out_dir / "final"]
    args = arguments_of(words)
    match words[1]:
        case "curate":
            curation = read_settings(args.config, Curation)
            paths = [source.path for source in curation.sources.values()]
            reads = [path for each in paths for path in ([each] if isinstance(each, str) else each)]
            return reads, [curation.out, *(curation.out / name / "documents" for name in curation.sources)]
        case "prepare":
            corpus = read_settings(args.config, Corpus)
            reads = [path for source in corpus.sources.values() for path in source.paths]
            folders = [corpus.out] + [corpus.out / name for name in corpus.sources if corpus.sft is None]
            if isinstance(corpus.tokenizer, str):
                reads.append(("" if corpus.tokenizer.startswith(("data/", "/")) else "hf://") + corpus.tokenizer)
                return reads, [*corpus.out.parents, *folders, *(folder / "tokenizer" for folder in folders[1:])]
            return reads, [*corpus.out.parents, *folders, *(folder / "tokenizer" for folder in folders)]
        case "eval":
            tasks = read_tasks(args.tasks.split(","))[0].values()
            assert not any(isinstance(task, HarnessTask) for task in tasks)  # as a misspelt name would be
            downloads = not args.data and any(hasattr(task, "data") and not task.data.rows for task in tasks)
            return [args.model, *args.source, "hf://tasks" * downloads], [Path(Path(args.model).parts[0], "scores")]
        case "export":
            return [args.checkpoint], [args.out]
        case "report":
            return args.runs, [args.out]
    sources = [source for arm in args.arms for source in arm.recipe["data"]["init_args"]["sources"]]
    return sources, [args.study.out, args.page.file]


SETTINGS = [(name, small) for name in ("mork-2", "qwen-finemath", "olmo", "bakallm") for small in (False, True)]


@pytest.mark.parametrize(("name", "small"), [*SETTINGS, ("demo", True)])
def test_each_command_parses_and_reads_what_an_earlier_one_wrote(name, small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("config_hub").symlink_to(config_hub_path())
    outside = ("/samples/", "stdlib://") if small else ("hf://",)
    written, unread = set(), {}
    for command in commands_of(read_system(config_hub_path(), name), small, Path("/samples"), []):
        reads, writes = ({str(path) for path in paths if path} for paths in reads_and_writes(command.words()))
        assert {path for path in reads if not path.startswith(outside)} <= written, command.name
        assert set(command.step.writes) <= writes and not any(map(os.path.isabs, writes)), command.name
        written |= writes
        unread = {step: paths for step, paths in unread.items() if not paths & reads}
        if command.line.startswith(("litkiln curate", "litkiln prepare", "litgpt")):
            unread[command.name] = writes
    assert "report.html" in written and not unread


def test_make_runs_the_small_mork_2_and_then_has_nothing_to_do(shared_data, tmp_path):
    from transformers import AutoConfig

    def make():
        command = [
            "make",
            "mork-2",
            "SMALL=1",
            f"DATA={shared_data}",
            f"OUT={out}",
            f"BIN={Path(sys.executable).parent}/",
        ]
        made = subprocess.run(
            command, cwd=work, env=os.environ | {"HF_HUB_OFFLINE": "1"}, capture_output=True, text=True
        )
        assert made.returncode == 0, made.stderr
        return made.stderr

    work, out = tmp_path / "work", tmp_path / "out"
    litkiln(["init", str(work)])
    assert "[10/10] report" in make()
    assert sorted(path.name for path in work.iterdir()) == ["Makefile", "config_hub"]
    runs = [read_run(out / name) for name in ("pretrain", "cooldown", "sft")]
    assert all(run.curve("val_loss")[-1]["val_loss"] < run.curve("val_loss")[0]["val_loss"] for run in runs)
    assert len(runs[0].scores) == 3 and all({"smoke", "mid", "mbpp"} <= set(each["results"]) for each in runs[0].scores)
    before, after = (run.scores[-1]["results"]["mbpp_instruct"]["bits_per_byte"] for run in runs[1:])
    assert after < before
    assert AutoConfig.from_pretrained(out / "hf").vocab_size == 2048 and "mbpp" in (out / "hf/README.md").read_text()
    assert "Before and after SFT" in (out / "report.html").read_text()
    again = make()
    assert again.count("  done ") == 10 and "/10]" not in again
