import gzip
import json
import random
import subprocess
import sys

import pytest
import yaml

from litkiln.errors import UserError
from litkiln.settings import config_hub_path, read_settings, read_yaml
from prepare.attempts import attempt
from prepare.command import main as prepare
from prepare.curate import pipeline
from prepare.curate.command import main
from prepare.curate.config import Curation
from prepare.shards import Shards
from prepare.tokenizer import load_tokenizer

DOLMA = config_hub_path("prepare", "curate-dolma.yaml")
VOCABULARY = {
    "en": "the and that with have river stone garden window morning people travel bright quiet market letter",
    "de": "der und dass mit haben fluss stein garten fenster morgen leute reisen hell ruhig markt brief",
    "toxic": "blockhead nincompoop dunce",
    "nsfw": "saucy racy risque",
}
QUESTION = "Which of the following best explains why the garden by the river stays bright in the morning?"


def sentence(rng, kind="en"):
    return " ".join(rng.choices(VOCABULARY[kind].split(), k=12)) + "."


def page(seed, kind="en"):
    rng = random.Random(seed)
    return "\n".join(sentence(rng, kind) for _ in range(8))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A real fastText model, small, with a label for each of the pipeline's three."""
    folder, rng = tmp_path_factory.mktemp("model"), random.Random(0)
    lines = [f"__label__{kind} {sentence(rng, kind)}\n" for _ in range(200) for kind in VOCABULARY]
    (folder / "train.txt").write_text("".join(lines))
    # In a process of its own: fastText fills only part of its first weights when it trains on one thread, and counts
    # on fresh memory for the rest.
    train = "fasttext.train_supervised('train.txt', dim=8, lr=0.5, epoch=10, thread=12, verbose=0).save_model('m.bin')"
    subprocess.run([sys.executable, "-c", f"import fasttext; {train}"], cwd=folder, check=True)
    return folder / "m.bin"


@pytest.fixture
def config(tmp_path, model, small_tasks):
    """Dolma's web pipeline as shipped, with local models and a local benchmark, on three files that are a task each."""
    rng = random.Random(1)
    files = [
        [page(0), page(1, "de"), "Too short, and that is the end.", f"Home | About\n{page(2)}", " "],
        [page(3), page(0), f"{page(4)} {sentence(rng, 'toxic')} The river.\n{sentence(rng, 'nsfw')}"],
        [f"{page(5)}\nWrite to ann@example.org.", f"{page(6)}\n{page(0).splitlines()[0]}", f"{page(7)}\n{QUESTION}"],
    ]
    (tmp_path / "raw").mkdir()
    for number, texts in enumerate(files):
        rows = [{"text": text, "metadata": {"url": f"u{hash(text)}{number}"}} for text in texts]
        rows[0]["metadata"]["url"] = "first" if number < 2 else None
        (tmp_path / "raw" / f"{number}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    task = {"data": {"rows": [{"question": QUESTION}]}, "decontaminate": {"text": ["question"]}}
    (tmp_path / "quiz.yaml").write_text(yaml.dump(task))
    steps = read_yaml(DOLMA)["pipelines"]["web"]
    for settings in (settings for step in steps if isinstance(step, dict) for settings in step.values()):
        settings.update({"model": str(model)} if "model" in settings else {})
        settings.update({"tasks": [str(tmp_path / "quiz.yaml")]} if "tasks" in settings else {})
    source = {"path": str(tmp_path / "raw"), "pipeline": "web"}
    return {"out": str(tmp_path / "out"), "sources": {"web": source}, "pipelines": {"web": steps}}


@pytest.fixture
def curate(tmp_path, config):
    """Runs the file, and returns the report and the documents."""

    def run(*options, out="out", **keys):
        (tmp_path / "curate.yaml").write_text(yaml.dump({"executor": {"workers": 1}, **config, **keys}))
        main(["--config", str(tmp_path / "curate.yaml"), "--out", str(tmp_path / out), *options])
        files = sorted((tmp_path / out / "web/documents").iterdir())
        documents = [json.loads(line) for file in files for line in gzip.decompress(file.read_bytes()).splitlines()]
        return json.loads((tmp_path / out / "web/manifest.json").read_bytes()), documents

    return run


def test_dolmas_web_pipeline_removes_masks_and_accounts_for_everything(curate, capsys):
    report, documents = curate()
    assert documents == [
        {"origin": "0.jsonl, line 1", "text": page(0)},
        {"origin": "0.jsonl, line 4", "text": page(2)},
        {"origin": "1.jsonl, line 3", "text": f"{page(4)} The river."},
        {"origin": "2.jsonl, line 1", "text": f"{page(5)}\nWrite to |||EMAIL_ADDRESS|||."},
        {"origin": "2.jsonl, line 2", "text": page(6)},
    ]
    assert [(step["step"], step["removed"], step["edited"]) for step in report["steps"]] == [
        ("read", {"empty": 1}, 0),
        ("language", {"not en": 1}, 0),
        ("deduplicate", {"repeated url": 1}, 0),
        ("deduplicate", {"repeated document": 1}, 0),
        ("gopher", {"too few words": 1}, 0),
        ("c4", {}, 1),
        ("repeats", {}, 0),
        ("classifier", {}, 1),
        ("classifier", {}, 1),
        ("pii", {}, 1),
        ("deduplicate", {}, 1),
        ("decontaminate", {"quiz": 1}, 0),
    ]
    assert (report["read"], report["kept"]) == (11, 5)
    assert report["steps"][5]["examples"] == {"edited": [{"origin": "0.jsonl, line 4", "text": "Home | About"}]}
    assert "ann@" not in json.dumps(report) and "1 too few words" in capsys.readouterr().out


def test_output_is_the_same_for_any_workers(curate, shop):
    assert curate() == curate("--workers", "2", out="two")
    assert shop.contents(shop.folder / "two") == shop.contents(shop.out)


@pytest.mark.parametrize(
    ("fixture", "executor"),
    [
        ("ray_cluster", {"kind": "ray", "options": {"mem_per_cpu_gb": 0.1}}),
        ("slurm", {"kind": "slurm", "options": {"partition": "cpu", "time": "00:10:00"}}),
    ],
)
def test_a_cluster_writes_what_one_process_does(curate, config, shop, request, capsys, fixture, executor):
    del config["pipelines"]["web"][1:3]  # one deduplication is enough, and each starts tasks
    curate()
    request.getfixturevalue(fixture)
    curate(out="cluster", executor=executor)
    assert shop.contents(shop.folder / "cluster") == shop.contents(shop.out)
    assert capsys.readouterr().err.count(f"Running 3 tasks on {executor['kind']}") == 2


@pytest.mark.parametrize("stop_at", [1, 4, 10])
def test_a_stopped_run_does_only_what_is_left(curate, tmp_path, monkeypatch, stop_at):
    expected, run_stage, done = curate(out="whole"), pipeline.run_stage, []

    def stopping(task):
        done.append((task.stage, task.number))
        if len(done) == stop_at + 1:
            raise OSError("No space left on device")
        run_stage(task)

    monkeypatch.setattr(pipeline, "run_stage", stopping)
    with pytest.raises(OSError):
        curate()
    assert {path.name[0] for path in (tmp_path / "out/web").iterdir()} == {"."}
    assert curate() == expected and len(done) == len(set(done)) + 1
    assert curate() == expected and len(done) == len(set(done)) + 1  # up to date


def test_changed_inputs_steps_and_damaged_output_are_done_again(curate, tmp_path):
    _, documents = curate()
    (tmp_path / "out/web/documents/00001.jsonl.gz").unlink()
    assert curate()[1] == documents
    assert "ann@example.org" in json.dumps(curate("--skip", "pii")[1])
    (tmp_path / "raw/2.jsonl").unlink()
    assert curate("--skip", "pii")[1] == documents[:3]


def test_the_later_of_two_attempts_at_a_task_changes_nothing(tmp_path):
    with attempt(tmp_path / "task") as slow:
        (slow / "result").write_text("slow")
        with attempt(tmp_path / "task") as quick:
            (quick / "result").write_text("quick")
    assert [path.read_text() for path in tmp_path.glob("*/*")] == ["quick"]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("gofer", r"pipelines.web\[0\]` must be one step.*gopher"),
        ({"column": {"min": 3}}, r"column\.name` is missing"),
        ({"gopher": {"min_word": 3}}, "Did you mean `min_words`"),
        ({"classifier": {"model": "missing.bin", "label": "x"}}, "no fastText model at"),
        ({"classifier": {"model": __file__, "label": "x"}}, "is not a fastText model"),
        ({"language": {"label": "fr"}}, "no label 'fr'. It has: .*de"),
    ],
)
def test_a_wrong_step_is_refused_before_any_work(curate, tmp_path, model, step, message):
    step = {"language": {"model": str(model), **step["language"]}} if "language" in step else step
    with pytest.raises(UserError, match=message):
        curate(pipelines={"web": [step]})
    assert not (tmp_path / "out").exists()


def test_a_model_at_a_url_is_downloaded_once(curate, model, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", str(tmp_path / "assets"), raising=False)
    report, _ = curate(
        pipelines={"web": [{"classifier": {"model": model.as_uri(), "label": "de", "unit": "document"}}]}
    )
    assert report["steps"][1]["removed"] == {"de": 1}
    assert [path.read_bytes() for path in tmp_path.glob("assets/**/*.bin")] == [model.read_bytes()]
    with pytest.raises(UserError, match=r"Could not download.*--skip"):
        curate(pipelines={"web": [{"language": {"model": f"{model.as_uri()}.gone"}}]})


def test_folders_that_hold_something_else_are_left_alone(curate, config, tmp_path):
    (tmp_path / "mine/web").mkdir(parents=True)
    (tmp_path / "mine/web/notes.txt").write_text("Mine.")
    with pytest.raises(UserError, match="did not write"):
        curate(out="mine")
    (tmp_path / "mine/web/.litkiln").touch()
    (tmp_path / "mine/web/manifest.json").write_text('{"kind": "text"}')
    with pytest.raises(UserError, match="holds prepared shards"):
        curate(out="mine")
    with pytest.raises(UserError, match=r"0.jsonl, line 1 has no column 'body'.*text, metadata"):
        curate(sources={"web": config["sources"]["web"] | {"column": "body"}})


def test_a_folder_of_source_files_needs_no_yaml(tmp_path):
    code = '"""Greets people."""\n\n\ndef greet(name):\n    return "Hello, " + name\n'
    (tmp_path / "src").mkdir()
    for name, text in {"a.py": f"# Copyright X\n{code}", "b.py": code, "c.svg": code, "d.png": "\0"}.items():
        (tmp_path / "src" / name).write_text(text)
    main([str(tmp_path / "src"), "--out", str(tmp_path / "out"), "--pipeline", "code", "--skip", "decontaminate"])
    written = gzip.decompress((tmp_path / "out/documents/00000.jsonl.gz").read_bytes())
    assert json.loads(written) == {"origin": "a.py, line 1", "text": code}


def test_the_shipped_pipelines_name_declared_tasks():
    from prepare.decontaminate import declaration

    curation = read_settings(DOLMA, Curation)
    steps = [step for name in curation.pipelines for kind, step in curation.steps(name) if kind == "decontaminate"]
    assert len(steps) == len(curation.pipelines) and all(declaration(task) for step in steps for task in step.tasks)


def test_real_text_is_curated_and_its_masks_become_tokens(shared_data, tmp_path):
    text, olmo = shared_data / "text", shared_data / "tokenizers/olmo"
    question = json.loads((shared_data / "evals/arc_easy_validation.jsonl").read_text().splitlines()[1])["question"]
    (tmp_path / "leak.txt").write_text(f"{page(0)}\n{question}")
    inputs = [text / "c4_en_train_sample.parquet", text / "dolma_cc_en_head-0091.jsonl.gz", tmp_path / "leak.txt"]
    options = ["--out", tmp_path / "out", "--skip", "language,classifier", "--data", shared_data / "evals"]
    main(list(map(str, inputs + options)))
    report = json.loads((tmp_path / "out/manifest.json").read_bytes())
    assert report["read"] == 211 and report["steps"][-1]["removed"] == {"arc_easy": 1}

    prepare([str(tmp_path / "out"), "--tokenizer", str(olmo), "--out", str(tmp_path / "shards"), "--val-fraction", "0"])
    shards = Shards(tmp_path / "shards")
    ids = shards.train.windows([0], len(shards.train))[0]
    assert shards.manifest["splits"]["train"]["documents"] == report["kept"] > 150
    assert (ids == 50278).sum() == load_tokenizer(olmo).decode(ids).count("|||PHONE_NUMBER|||") > 0
