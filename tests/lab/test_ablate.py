"""`litkiln ablate` on a tiny recipe."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from evals.ablate import runs
from evals.ablate.study import read_study
from evals.lab import LabModel
from litkiln.cli import main as litkiln
from litkiln.errors import UserError
from tests.recipes.harness import Trainer, assert_same_weights, column, record

VARIANTS = {
    "luck": {"seed": 10},
    "frozen": {"optimizer.lr": 1e-7},
    "wild": {"optimizer": {"class_path": "SGD", "init_args": {"lr": 1e30}}},
}


def write_study(trainer, variants, **settings):
    baseline = trainer.argv("recipe", steps=16, train={"save_interval": 100}, eval={"max_new_tokens": 0})[1]
    study = {"out": str(trainer.folder / "study"), "baseline": Path(baseline).name, "variants": variants}
    (file := trainer.folder / "study.yaml").write_text(
        yaml.safe_dump(study | {"seeds": [1, 2], "checks": 3} | settings)
    )
    return str(file)


def rows(out):
    return {row["name"]: row for row in record(out, "study.json")["results"]}


@pytest.fixture(scope="module")
def done(corpus, tmp_path_factory):
    """A study that was interrupted in its second round, and started again."""
    trainer = Trainer(corpus, tmp_path_factory.mktemp("ablate"))
    file, honest, finished = write_study(trainer, VARIANTS), runs._failure, []

    def interrupt(run, exit_code):
        finished.append(run)
        if len(finished) == 10:
            raise KeyboardInterrupt
        return honest(run, exit_code)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(runs, "_failure", interrupt)
        litkiln(["ablate", file, "--workers", "2"])
    litkiln(["ablate", file, "--workers", "2"])
    return trainer, file, trainer.folder / "study"


def test_a_run_of_the_study_is_the_recipes_own_run(done):
    trainer, _, out = done
    alone = trainer("alone", steps=16, seed=2)
    assert_same_weights(alone / "final", out / "baseline/seed-2/final")
    assert rows(out)["baseline"]["losses"][1] == pytest.approx(column(alone, "val_loss")[-1], abs=1e-4)
    last = record(out / "baseline/seed-2", "checks.json")["checks"][-1]
    assert sum(last["by_position"]) / 32 == pytest.approx(last["loss"], abs=1e-4)
    assert len(record(out / "baseline/seed-2")["launches"]) == 3


def test_losers_end_early_and_stay_in_the_table(done):
    table = rows(out := done[2])
    assert [table[name]["ending"] for name in VARIANTS] == [None, "stopped", "diverged"]
    assert table["luck"]["at_equal_tokens"]["verdict"] == "within noise" and (out / "luck/seed-11/final").exists()
    assert table["frozen"]["at_equal_tokens"]["mean"] > 0.25 and not (out / "frozen/seed-1/final").exists()
    assert "losses" not in table["frozen"] and "at_equal_tokens" not in table["wild"]
    assert table["luck"]["tokens_per_second"] > 0 and table["luck"]["memory_gb"] > 0
    for file in ("report.html", "table.md"):
        assert all(word in (out / file).read_text() for word in (*VARIANTS, "diverged", "stopped", "within noise"))
    assert (out / "report.html").read_text().count("<svg") == 6 and (out / "plot.png").stat().st_size > 10_000


def test_finish_takes_up_a_stopped_variant_and_trains_nothing_twice(done, tmp_path):
    _, file, out = done
    shutil.copytree(out, copy := tmp_path / "moved", symlinks=True)
    litkiln(["ablate", file, "--finish", "--out", str(copy)])
    assert rows(copy)["frozen"]["ending"] is None and rows(copy)["frozen"]["at_equal_tokens"]["mean"] > 0.25
    assert rows(copy)["luck"] == rows(out)["luck"]
    with pytest.raises(SystemExit, match=r"baseline/seed-1 was trained with other settings \(max_norm: 1.0 -> 2"):
        litkiln(["ablate", file, "--out", str(copy), "--train.max_norm", "2"])
    with pytest.raises(SystemExit, match="activation_checkpointing: False -> True"):
        litkiln(["ablate", file, "--out", str(copy), "--data.activation_checkpointing", "true"])


def test_some_variants_and_seeds_of_a_study_get_a_report_of_their_own(done, tmp_path):
    _, file, out = done
    copy, page = shutil.copytree(out, tmp_path / "copy", symlinks=True), tmp_path / "page.html"
    command = ["ablate", file, "--out", str(copy), "--variants", "luck", "--seeds", "2", "--report", str(page)]
    litkiln([*command, "--about", "Only <b>luck</b>."])
    assert {name: row["losses"] for name, row in rows(copy).items()} == {
        name: rows(out)[name]["losses"][1:] for name in ("baseline", "luck")
    }
    assert "Only &lt;b&gt;luck" in page.read_text()
    page.write_text("mine")
    for more, message in ([], "not a report"), (["--variants", "lucky"], "It has: "), (["--devices", "2"], "--workers"):
        with pytest.raises(SystemExit, match=message):
            litkiln(command + more)


def test_code_that_was_edited_is_never_mixed_with_the_old(trainer, monkeypatch):
    file = write_study(trainer, {"xl": {"data.lab": {"chunk": 16, "xl": True}}}, seeds=[1], checks=1)
    xl, out = read_study(Path(file), {})[1][1], trainer.folder / "study"
    job = runs.checked_job(xl)
    held_out = runs.HeldOut.of(job)
    monkeypatch.setitem(runs.LAB_CODE, "xl", "edited")  # here, and not in the workers
    (run,) = runs.plan_runs(xl, job, out, 1, held_out)
    assert "changed while the study was starting" in next(runs.Workers(1).advance([run], held_out))[1]

    (run.folder / "checks.json").write_text(json.dumps(run.scores() | {"checks": [{}]}))
    monkeypatch.setitem(runs.LAB_CODE, "model", "edited")
    with pytest.raises(UserError, match=r"recipes/lab.model: \w+ -> edited"):
        runs.plan_runs(xl, job, out, 1, held_out)[0].scores()


def test_another_mix_or_length_is_scored_on_the_baselines_text_and_a_failure_spares_the_rest(trainer):
    other = {
        "data.sources": {str(trainer.corpus / "code"): 1},
        "train": {"max_seq_length": 16, "global_batch_size": 16},
        "data.lab": {"chunk": 8, "xl": True},
    }
    file = write_study(trainer, {"other": other, "blocked": {}}, seeds=[1], checks=1)
    (out := trainer.folder / "study").mkdir()
    (out / "study.json").write_text("{}")
    (out / "blocked/seed-1/metrics.jsonl").mkdir(parents=True)
    with pytest.raises(SystemExit, match="blocked failed"):
        litkiln(["ablate", file])
    assert "metrics.jsonl" in rows(out)["blocked"]["reason"]
    assert rows(out)["other"]["at_equal_tokens"]["verdict"] == "needs more seeds"
    assert len(record(out / "other/seed-1", "checks.json")["checks"][0]["by_position"]) == 32
    batches = trainer.job().batches
    batch, model = batches.read(batches.validation_picks(32), "val"), LabModel(out / "other/seed-1/final").network
    losses = model(batch.inputs.view(-1, 16), batch.targets.view(-1, 16))[1].view(2, -1).mean(dim=1) / 16
    assert rows(out)["other"]["losses"][0] == pytest.approx((2 * losses[0] + losses[1]).item() / 3, abs=1e-4)


@pytest.mark.parametrize(
    ("variants", "message"),
    [
        ({"typo": {"train.max_nrom": 2}}, "typo: .*max_nrom"),
        ({"typo": {"data.lab.xll": True}}, "typo: .*Did you mean `xl`"),
        ({"../up": {}}, "needs another name"),
        ({"Baseline": {}}, "needs another name"),
        ({"two": {"devices": 2}}, "must leave these to the study"),
        ({"near": {"seed": 1}}, "baseline's seed 2"),
        ({"short": {"train.max_tokens": 512}}, "too few for 3 checks"),
    ],
)
def test_a_faulty_variant_is_refused_before_anything_trains(variants, message, trainer):
    with pytest.raises(SystemExit, match=f"(?s){message}"):
        litkiln(["ablate", write_study(trainer, variants)])
    assert not (trainer.folder / "study").exists()


def test_a_baseline_may_give_its_length_in_epochs(trainer):
    file = write_study(trainer, {"slow": {"optimizer.lr": 0.01}}, checks=1)
    recipe = yaml.safe_load((baseline := trainer.folder / "recipe.yaml").read_text())
    recipe["train"] |= {"max_tokens": None, "epochs": 1, "max_steps": 2}
    baseline.write_text(yaml.safe_dump(recipe))
    litkiln(["ablate", file, "--workers", "1"])
    assert len(rows(trainer.folder / "study")["slow"]["losses"]) == 2
