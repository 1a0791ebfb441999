import pytest

from litkiln.cli import main as litkiln
from tests.recipes.conftest import corpus  # noqa: F401
from tests.recipes.harness import Trainer


@pytest.fixture(scope="session")
def run(corpus, tmp_path_factory):  # noqa: F811
    """A briefly trained run with two snapshots, and its export beside it as hf/."""
    trainer = Trainer(corpus, tmp_path_factory.mktemp("scored"))
    train = {"save_interval": 1000, "max_tokens": 40 * 8 * 128}
    run = trainer(model_config={"block_size": 128, "n_query_groups": 1}, train=train, eval={"interval": 1000})
    litkiln(["export", str(run), str(run.with_name("hf"))])
    return run
