"""`litkiln run` on toy systems: what it skips, what it refuses, and how it stops."""

import json
import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from litkiln import run
from litkiln.cli import main as litkiln
from litkiln.errors import UserError

SETTING = {"about": "A toy.", "downloads": "Three files.", "time": "No time."}
STEPS = {
    "text": {
        "run": "litkiln prepare --config config_hub/text.yaml",
        "writes": ["data"],
        "small": {"changes": {"sources.web.path": "$DATA/web.txt"}},
    },
    "chat": {"run": "litkiln prepare --sft", "writes": ["data/chat"]},
    "train": {"run": "litgpt pretrain --config config_hub/train.yaml", "writes": ["run/final"]},
    "study": {"run": "litkiln ablate config_hub/study.yaml", "writes": ["study"], "small": {"options": "--seeds 1"}},
}
SMALL = ["--small", "--data", "my data"]


class Toy:
    """Its commands only write their step's folder, unless `endings` has an exit code for them."""

    def __init__(self):
        self.endings, self.words = {}, {}
        self.write(STEPS)

    def write(self, steps):
        system = {"full": SETTING, "small": SETTING, "steps": steps}
        Path("config_hub/systems/toy.yaml").write_text(yaml.safe_dump(system, sort_keys=False))

    def command(self, words):
        name = "chat" if "--sft" in words else {"prepare": "text", "pretrain": "train", "ablate": "study"}[words[1]]
        self.words[name] = words
        if name not in self.endings:
            (folder := Path(STEPS[name]["writes"][0])).mkdir(parents=True, exist_ok=True)
            (folder / "file").write_text("whole")
        return self.endings.get(name, 0)

    def __call__(self, *options):
        self.words = {}
        litkiln(["run", "toy", "--out", "out", *options])
        return list(self.words)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("config_hub/systems").mkdir(parents=True)
    Path("my data").mkdir()
    Path("my data/web.txt").write_text("text")
    files = {"text": "sources: {web: {path: hub, min_chars: 9}}", "study": "baseline: base.yaml"}
    for name in ("text", "train", "study", "base"):
        Path(f"config_hub/{name}.yaml").write_text(files.get(name, "seed: 1"))
    return tmp_path


@pytest.fixture
def toy(folder, monkeypatch):
    toy = Toy()
    monkeypatch.setattr(run, "run_here", toy.command)
    monkeypatch.setattr(run, "run_apart", toy.command)
    return toy


def append(file):
    Path(file).write_text(Path(file).read_text() + "\n# edited")


def test_the_small_setting_changes_files_and_commands_and_all_lies_in_out(toy, folder):
    before = set(folder.iterdir())
    assert toy(*SMALL, "--devices", "2") == list(STEPS)
    assert toy.words["text"] == ["litkiln", "prepare", "--config", "settings/text.yaml"]
    assert toy.words["study"][-4:] == ["--seeds", "1", "--devices", "2"] and toy.words["train"][-1] == "2"
    source = yaml.safe_load(Path("out/settings/text.yaml").read_text())["sources"]["web"]
    assert source == {"path": str(folder / "my data/web.txt"), "min_chars": 9}
    assert set(folder.iterdir()) - before == {folder / "out"}


def test_any_series_of_edits_reruns_from_the_first_step_that_they_touch(toy):
    edits = [
        (0, lambda: append("my data/web.txt")),
        (0, lambda: append("config_hub/text.yaml")),
        (0, lambda: Path("out/data/file").unlink(missing_ok=True)),
        (2, lambda: append("config_hub/train.yaml")),
        (2, lambda: shutil.rmtree("out/run", ignore_errors=True)),
        (3, lambda: append("config_hub/base.yaml")),
        (3, lambda: append("out/study/file")),
        (4, lambda: Path("out/data/.lock").touch()),
        (4, lambda: os.utime("config_hub/train.yaml")),
    ]
    toy(*SMALL)
    for seed in range(14):
        chosen = [edits[seed]] if seed < len(edits) else random.Random(seed).sample(edits, 2)
        for _, edit in chosen:
            edit()
        assert toy(*SMALL) == list(STEPS)[min(first for first, _ in chosen) :]
        assert toy(*SMALL) == []
    assert toy(*SMALL, "--train.micro_batch_size", "2") == ["train", "study"]


@pytest.mark.parametrize(("code", "words"), [(0, "stopped before it wrote run/final"), (1, "failed"), (143, "interr")])
def test_a_step_that_does_not_get_to_its_end_stops_the_rest_and_is_run_again(code, words, toy, capsys):
    toy.endings = {"train": code}
    with pytest.raises(SystemExit) as ending:
        toy()
    assert ending.value.code == (code or 1) and "study" not in toy.words and words in capsys.readouterr().err
    toy.endings = {}
    assert toy() == ["train", "study"]


@pytest.mark.parametrize("pattern", ["{}/my data", "{}/my data/*.txt", "../my data", "~/my data"])
def test_preparation_runs_again_when_the_users_own_text_changes(pattern, toy, folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    corpus = {"out": "data", "sources": {"web": {"path": [pattern.format(folder)]}}}
    Path("config_hub/text.yaml").write_text(yaml.safe_dump(corpus))
    assert toy() == list(STEPS) and toy() == []
    for edit in (lambda: append("my data/web.txt"), Path("my data/more.txt").touch):
        edit()
        assert toy() == list(STEPS) and toy() == []


def test_from_spares_the_steps_whose_outputs_were_deleted_for_good(toy):
    toy("--until", "chat")
    shutil.rmtree("out/data")
    assert toy("--from", "train", "--plan") == [] and toy("--from", "train") == ["train", "study"]
    assert toy() == []


def test_later_steps_stay_unfinished_when_an_edit_is_undone_after_a_failure(toy):
    toy()
    toy.endings = {"train": 1}
    with pytest.raises(SystemExit):
        toy("--devices", "8")
    toy.endings = {}
    assert toy() == ["train", "study"]


def test_the_plan_comes_first_and_until_keeps_what_is_finished(toy, capsys):
    assert toy("--plan") == toy("--plan", "--small") == [] and not Path("out").exists()
    assert toy("--until", "chat") == ["text", "chat"]
    capsys.readouterr()
    assert toy() == ["train", "study"]
    plan = " ".join(capsys.readouterr().err.partition("[3/4]")[0].split())
    assert all(words in plan for words in ("Three files.", "No time.", "done chat", "to do train litgpt pretrain"))
    assert toy("--until", "text") == toy() == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--small"], "needs DATA=DIR.*web.txt"),
        (["--small", "--data", "nowhere"], "no such folder"),
        (["--small", "--data", "config_hub"], "lacks.*web.txt"),
        (["--data", "my data"], "Add SMALL=1"),
        (["--until", "tran"], "There are: text, chat"),
        (["--train.max_tokens=9"], "not an option that suits all of train, study"),
        (["--eval.max_iters", "9"], "not an option"),
        (["--eval.intervl", "9"], "not an option"),
        (["small"], "--KEY VALUE"),
    ],
)
def test_mistakes_are_refused_before_any_work(options, message, toy):
    with pytest.raises(SystemExit, match=message):
        toy(*options)
    assert not Path("out").exists()


def test_a_folder_of_the_other_setting_or_with_the_users_files_is_refused(toy):
    toy(*SMALL)
    with pytest.raises(SystemExit, match="folder of `toy-small`"):
        toy()
    for name in ("settings", "config_hub"):
        Path("mine", name, name).mkdir(parents=True)
        with pytest.raises(SystemExit, match=f"{name} is in the way"):
            toy("--out", f"mine/{name}")
    assert toy("--out", ".") == list(STEPS) and not Path("config_hub").is_symlink()


def test_what_a_late_step_needs_is_asked_first(toy, monkeypatch):
    def no_sandbox():
        raise UserError("There is none.")

    monkeypatch.setattr("evals.sandbox.check_sandbox", no_sandbox)
    monkeypatch.setattr(run, "find_spec", lambda _: None)
    for need, message in (("sandbox", "There is none"), ("curate", r"litkiln\[curate\]")):
        toy.write(STEPS | {"study": STEPS["study"] | {"needs": need}})
        with pytest.raises(SystemExit, match=f"study cannot run here.*{message}"):
            toy()
        assert not Path("out").exists()
    toy.write(STEPS | {"chat": STEPS["chat"] | {"needs": "sandbox", "optional": True}})
    assert toy() == ["text", "train", "study"]


@pytest.mark.parametrize("options", [[], ["--small"]], ids=["apart", "here"])
def test_real_commands_run_in_out_and_their_refusals_are_shown(options, folder, capfd):
    good, bad = {"run": "litkiln init a", "writes": ["a"]}, {"run": "litkiln prepare nothing", "writes": ["b"]}
    Toy().write({"good": good, "bad": bad})
    with pytest.raises(SystemExit, match="1"):
        litkiln(["run", "toy", "--out", "out", *options])
    said = capfd.readouterr().err
    assert Path("out/a/Makefile").exists() and "error: Give " in said and "The step bad failed" in said


def test_a_step_of_its_own_gets_sigterm_and_time_to_save_and_downloads_into_out(folder, monkeypatch):
    Path("step.py").write_text("""
import json, os, pathlib, signal
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
os.kill(os.getppid(), signal.SIGTERM)
signal.sigwait({signal.SIGTERM})
pathlib.Path("saved").write_text(json.dumps(os.environ.get("HF_HUB_CACHE")))
""")
    monkeypatch.setenv("PYTHONPATH", str(folder))
    for name in ("HF_HOME", "HF_HUB_CACHE"):
        monkeypatch.delenv(name, raising=False)
    assert run.run_apart(["step"]) == 143 and json.loads(Path("saved").read_text()) == str(folder / "downloads/hub")
    monkeypatch.setenv("HF_HOME", "mine")
    assert run.run_apart(["step"]) == 143 and json.loads(Path("saved").read_text()) is None


@pytest.mark.parametrize(
    ("variables", "command"),
    [
        ([], "litkiln run olmo"),
        (["SMALL=0", "ARGS=--devices 8"], "litkiln run olmo --devices 8"),
        (["SMALL=1", "DATA=my data", "OUT=o"], 'litkiln run olmo --small --data "my data" --out "o"'),
        (["SMALL=maybe"], ""),
    ],
)
def test_make_hands_on_its_variables(variables, command, tmp_path):
    litkiln(["init", str(tmp_path)])
    make, bare = ["make", "--dry-run", "olmo", *variables], {"PATH": os.environ["PATH"]}
    made = subprocess.run(make, cwd=tmp_path, env=bare, capture_output=True, text=True)
    assert made.stdout.split() == command.split() and bool(made.returncode) == (not command)
