import re
import shutil
from pathlib import Path

import pytest
from huggingface_hub import ModelCard

from export.card import code, command
from export.command import export
from litkiln.errors import UserError
from tests.export.runs import train_stages
from tests.recipes.conftest import corpus  # noqa: F401
from tests.recipes.harness import metrics, record


@pytest.fixture
def stages(corpus, tmp_path):  # noqa: F811
    return shutil.copytree(train_stages(corpus), tmp_path / "runs", symlinks=True)


def card_of(checkpoint, out):
    export(checkpoint, out)
    return (out / "README.md").read_text()


def test_a_tuned_models_card_has_its_whole_history(stages, tmp_path, edit_json, monkeypatch):
    data = record(stages / "chat")["data"]
    data[0]["source"] = {"dataset": "me/chats, me/more", "revision": "abc123", "license": "odc-by"}
    edit_json(stages / "chat/final/run.json", data=data)
    card = card_of(stages / "chat", tmp_path / "hf")
    assert ModelCard(card).data.datasets == ["me/chats", "me/more"]
    assert "`me/chats, me/more` at `abc123` | `odc-by`" in card
    assert "| pretrain | random weights | 8 |" in card  # where the cooldown branched off, not where the run ended
    assert re.search(r"\| cooldown \| `.*step-00000008` \| 12 \|.*\n\| sft \| `.*cool` \|", card)
    assert card.count("litgpt pretrain --config") == 3
    assert "| `tie_embeddings` | `True` |" in card and "`optimizer.name` | `Muon`" in card
    assert "55.0% ± 5.0" in card and "44.0%" not in card
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", card, re.DOTALL)[1], {})


def test_losses_and_scores_are_those_of_the_exported_snapshot(stages, tmp_path, edit_json):
    losses = {row["step"]: f"{row['val_loss']:.4f}" for row in metrics(stages / "base") if "val_loss" in row}
    card = card_of(stages / "base/step-00000008", tmp_path / "hf")
    assert f"| step 8 (**these weights**) | 2.05k | {losses[8]} |" in card
    assert f"| step 4 | 1.02k | {losses[4]} |" in card and losses[12] not in card
    assert "22.0%" in card and "33.0%" not in card

    file = stages / "base/scores/step-00000008.json"
    edit_json(file, model=record(file.parent, file.name)["model"] | {"weights_sha256": "of earlier weights"})
    assert "had not been scored" in card_of(stages / "base/step-00000008", tmp_path / "hf")


def test_a_checkpoint_copied_into_another_run_takes_nothing_from_it(stages, tmp_path):
    stray = shutil.copytree(stages / "cool/final", stages / "base/stray")
    (stray / "training_state.pth").unlink()
    card = card_of(stray, tmp_path / "hf")
    assert re.findall(r"\| step .*?\|.*?\| (.*?) \|", card) == [f"{metrics(stages / 'cool')[-1]['val_loss']:.4f}"]


def test_a_damaged_log_is_named(stages, tmp_path):
    file = stages / "base/metrics.jsonl"
    file.write_text(file.read_text().replace('"step": 4,', '"step', 1))
    with pytest.raises(UserError, match=r"metrics\.jsonl, line 4 is damaged"):
        card_of(stages / "base", tmp_path / "hf")


def test_a_stock_checkpoints_card_claims_nothing(make_checkpoint, tmp_path):
    card = card_of(checkpoint := make_checkpoint()[0], tmp_path / "hf")
    assert "no record of its training" in card and "## Lineage" not in card and "apply_chat" not in card
    (checkpoint / "prompt_style.yaml").write_text("class_path: litgpt.prompts.Alpaca")
    assert "apply_chat" in card_of(checkpoint, tmp_path / "hf")


def test_users_text_stays_text_and_secrets_stay_home():
    assert code("a`|<img src=x>\n# b") == "`a'\\|<img src=x> # b`"
    argv = [
        "litgpt",
        "--config",
        "/opt/x/config_hub/a.yaml",
        f"{Path.home()}/data",
        "s3://key:secret@b/c?sig=1",
        "a; b",
    ]
    assert command(argv) == "litgpt --config config_hub/a.yaml data s3://b/c 'a; b'"
