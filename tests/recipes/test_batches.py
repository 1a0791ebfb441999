from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from recipes.loss import IGNORE
from recipes.shuffle import apportion, shuffled

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


@quick
@given(st.integers(1, 5000), st.text(max_size=5))
def test_every_pass_holds_every_item_once(size, key):
    passes = shuffled(np.arange(3 * size), size, key).reshape(3, size)
    assert (np.sort(passes, axis=1) == np.arange(size)).all()
    assert size < 20 or (passes[0] != passes[1]).any()


def test_a_sorted_corpus_is_mixed_within_every_batch():
    size = 5_000_000_000  # more rows than 32 bits count
    batches = shuffled(np.arange(64_000), size, "key").reshape(1000, 64) / size
    assert batches.mean(axis=1).std() == pytest.approx((1 / 12 / 64) ** 0.5, rel=0.1)  # as for independent draws
    assert abs(np.corrcoef(batches.ravel()[:-1], batches.ravel()[1:])[0, 1]) < 0.02


@quick
@given(st.integers(0, 10**12), st.lists(st.floats(1e-3, 1e4), min_size=1, max_size=7))
def test_shares_are_kept_and_no_source_steps_back(total, shares):
    parts, following = apportion(total, shares), apportion(total + 1, shares)
    assert sum(parts) == total
    assert all(after >= before for before, after in zip(parts, following, strict=True))
    assert all(
        abs(part - total * share / sum(shares)) <= len(shares) for part, share in zip(parts, shares, strict=True)
    )


def test_a_small_source_repeats_alone(trainer):
    batches = trainer.job().batches
    sizes = [batches.count_rows(source.shards.train) for source in batches.sources]
    picks = np.concatenate([batches.picks(step) for step in range(sizes[0] // 4)])
    for index, size in enumerate(sizes):
        seen = Counter(picks[picks[:, 0] == index, 1])
        counts = [seen[row] for row in range(size)]
        assert max(counts) - min(counts) <= 1  # nothing comes again while something is unseen
    assert (picks[:, 0] == 0).mean() == pytest.approx(2 / 3, abs=1e-3)


def test_one_pass_makes_every_token_a_target_once(trainer):
    batches = trainer.job().batches
    stream = batches.sources[0].shards.train
    rows = batches.count_rows(stream)
    batch = batches.read(np.array([(0, row) for row in range(rows)]))
    tokens = torch.from_numpy(stream.windows([0], len(stream))[0])
    assert len(tokens) - rows * 32 <= 32
    assert torch.equal(batch.inputs.flatten(), tokens[: rows * 32])
    assert torch.equal(batch.targets.flatten(), tokens[1 : rows * 32 + 1])


def test_devices_share_out_exactly_one_devices_batch(trainer):
    batches = trainer.job().batches
    (alone,) = batches.ahead([5], rank=0, ranks=1, device=torch.device("cpu"))
    parts = [next(batches.ahead([5], rank, ranks=4, device=torch.device("cpu"))).inputs for rank in range(4)]
    assert sorted(torch.cat(parts).tolist()) == sorted(alone.inputs.tolist())


def test_only_the_seed_changes_the_order_and_nothing_changes_validation(trainer):
    plain = trainer.job().batches
    regrouped = trainer.job(train={"micro_batch_size": 1}).batches
    reseeded = trainer.job(seed=7).batches
    assert (plain.picks(3) == regrouped.picks(3)).all()
    assert (plain.picks(3) != reseeded.picks(3)).any()
    assert (plain.validation_picks(32) == reseeded.validation_picks(32)).all()


def test_sft_epochs_take_every_block_once_each(trainer, corpus):
    job = trainer.job(stage="SFT", stage_args={"sources": {str(corpus / "chat"): 1}}, train={"epochs": 2})
    picks = np.concatenate([job.batches.picks(step) for step in range(job.settings.schedule.steps)])
    blocks = job.batches.count_rows(job.sources[0].shards.train)
    assert Counter(picks[picks[:, 0] == 0, 1]) == dict.fromkeys(range(blocks), 2)
    targets = job.batches.read(picks).targets
    assert (targets != IGNORE).sum() == 2 * job.sources[0].shards.manifest["splits"]["train"]["target_tokens"]
