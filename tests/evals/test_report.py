import json
import re
import shutil
from html.parser import HTMLParser

import pytest

from evals import report
from evals.charts import Chart, Line
from export.history import read_run
from litkiln.errors import UserError
from litkiln.files import write_json
from tests.export.runs import train_stages, write_score
from tests.recipes.conftest import corpus  # noqa: F401
from tests.recipes.harness import TOKENS_PER_STEP, metrics, record


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(file.read_text(encoding="utf-8"))
        self.words = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def stages(corpus, tmp_path):  # noqa: F811
    return shutil.copytree(train_stages(corpus), tmp_path / "runs", symlinks=True)


def page_of(*runs):
    out = runs[0].parent / "page.html"
    report.main([*map(str, runs), "--out", str(out)])
    return Page(out)


def test_several_runs_on_one_self_contained_page(stages):
    page = page_of(stages / "base", stages / "cool", stages / "chat")
    assert page.tags.count("svg") == 7  # loss, three sources, rate, gradient norm, one task
    assert all(f"{metrics(stages / run)[-1]['val_loss']:.4f}" in page.words for run in ("base", "cool", "chat"))
    assert "33.0% ± 5.0 44.0% ± 5.0 55.0% ± 5.0" in page.words
    assert "smoke pass@1 44.0% ± 5.0 55.0% ± 5.0 +11.0 ± 3.1 points better" in page.words
    assert all(title in page.words for title in ("after SFT", "after the cooldown", "of base", "chat against base"))
    assert not {"script", "link", "img"} & set(page.tags)
    assert all(value.startswith("#") for name, value in page.attributes if name in ("src", "href", "xlink:href"))


def test_stages_lie_end_to_end_with_the_cooldown_marked(stages):
    shown = report.arrange([read_run(stages / name) for name in ("base", "cool", "chat")])
    chart = report.task_chart(shown, "smoke")
    steps = [[tokens / TOKENS_PER_STEP for tokens in line.tokens] for line in chart.lines]
    assert steps[:2] == [[4, 8, 12], [8, 12]] and steps[2][0] == 12 < steps[2][1]
    assert [line.values for line in chart.lines] == [(0.11, 0.22, 0.33), (0.22, 0.44), (0.44, 0.55)]
    assert [line.cooldown for line in chart.lines[:2]] == [None, (8 * TOKENS_PER_STEP, 12 * TOKENS_PER_STEP)]


def test_a_tuned_run_alone_finds_its_parents_scores(stages):
    report.main([str(stages / "chat")])
    assert "+11.0 ± 3.1 points" in Page(stages / "chat/report.html").words


def test_before_and_after_for_a_model_from_the_hub(stages):
    run = record(stages / "chat")
    run["parent"] |= {"named_as": "org/model", "run": None, "step": None, "tokens": None}
    write_json(stages / "chat/run.json", run)
    model = {"path": "org/model", "weights_sha256": "0", "step": None, "tokens": None}
    write_json(stages / "chat/scores/before.json", record(stages / "base/scores", "final.json") | {"model": model})
    assert "33.0% ± 5.0 55.0% ± 5.0 +22.0 ± 4.2 points" in page_of(stages / "chat").words


def test_model_output_and_names_stay_text(stages):
    hostile = '</pre><script>alert("x")</script><img src=x onerror=alert(1)> {{ 7*7 }} $\\frac$ &amp;'
    sample = {"task_id": hostile, "prompt": hostile, "completion": hostile + "\ud83d", "passed": False}
    write_score(stages / "base/final", 0.5, [sample])
    with (stages / "base/metrics.jsonl").open("a") as file:
        file.write(json.dumps({"step": 13, "tokens": 4000, "sample": hostile}) + "\n")
    renamed = (stages / "base").rename(stages / "<img src=x>_$a^$")
    page = page_of(renamed, stages / "cool")
    assert page.text.count(hostile) == 4 and renamed.name in page.text
    assert not {"script", "img"} & set(page.tags)


def test_a_run_in_progress_with_skipped_steps_and_no_scores(stages):
    run = stages / "base"
    shutil.rmtree(run / "scores")
    shutil.rmtree(run / "final")
    rows = [*metrics(run)[:2], {"step": 3, "tokens": 768, "loss": None, "skipped": 3}]
    rows.append({"step": 4, "tokens": 1024, "loss": float("inf"), "grad_norm": float("nan")})
    (run / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows) + '{"step": 5, "tok')
    assert all(words in page_of(run).words for words in ("not finished", "3 skipped", "None yet"))
    (run / "metrics.jsonl").unlink()
    assert "No step has been logged" in page_of(run).words


def test_a_long_run_stays_small_and_keeps_its_spike():
    values = [3.0] * 200_000
    values[123_456] = 9.0
    chart = Chart("Loss", "", [Line("run", "#000", range(len(values)), values)], scale="loss")
    svg = chart.svg()
    heights = [
        float(y) for y in re.findall(r"L [\d.]+ ([\d.]+)", max(re.findall(r' d="(.*?)"', svg, re.DOTALL), key=len))
    ]
    assert len(svg) < 60_000 and max(heights) - min(heights) > 100


def test_rare_passes_are_among_the_samples_shown():
    rows = [{"task_id": task, "passed": (task, n) == (250, 4)} for task in range(257) for n in range(5)]
    chosen = report.varied(rows)
    assert len({row["task_id"] for row in chosen}) == len(chosen) == report.MOST_SAMPLES
    assert chosen[-1] == {"task_id": 250, "passed": True}


def test_mistakes_are_named_and_nothing_is_overwritten(stages):
    with pytest.raises(UserError, match="nowhere does not exist"):
        page_of(stages / "nowhere")
    with pytest.raises(UserError, match="is a checkpoint"):
        page_of(stages / "base/final")
    with pytest.raises(UserError, match="is not a report"):
        report.main([str(stages / "base"), "--out", str(stages / "base/metrics.jsonl")])
    write_json(stages / "base/scores/new.json", {"format_version": 2, "model": {}, "results": {}})
    with pytest.raises(UserError, match=r"new\.json has format version 2"):
        page_of(stages / "base")


def test_scores_on_other_rows_are_neither_joined_nor_paired(stages):
    file = stages / "base/scores/step-00000008.json"
    write_json(file, record(file.parent, file.name) | {"settings": {"smoke": {"data_sha256": "other"}}})
    chart = report.task_chart(report.arrange([read_run(stages / name) for name in ("base", "cool")]), "smoke")
    assert [line.values for line in chart.lines] == [(0.11, 0.33), (0.44,)]
    assert "+22.0 points not paired" in page_of(stages / "base", stages / "cool").words


def test_while_no_code_passes_the_page_shows_what_does_move(stages):
    for file in stages.glob("*/scores/*.json"):
        score = record(file.parent, file.name)
        shares = {"pass@1": 0.0, "pass@10": 0.0, "syntax": score["results"]["smoke"]["pass@1"]}
        write_json(file, score | {"results": {"smoke": shares | {f"{name}_stderr": 0.0 for name in shares}}})
    chart = report.task_chart(report.arrange([read_run(stages / "base")]), "smoke")
    assert chart.lines[0].values == (0.11, 0.22, 0.33) and chart.note == "syntax, since pass@1 is 0 throughout"
    changes = page_of(stages / "cool", stages / "chat").words.partition("Before and after SFT")[2]
    assert "syntax 44.0%" in changes and "pass@10" not in changes and "chat against cool" not in changes
