import os
from pathlib import Path

import pytest

# Tests talk only to servers that they start themselves, and to the model hub for the few models that they name.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    HF_HUB_DISABLE_TELEMETRY="1",
    OMP_NUM_THREADS="1",  # the models are tiny, and the tests run side by side
    RAY_USAGE_STATS_ENABLED="0",
    WANDB_ERROR_REPORTING="false",
    WANDB_MODE="offline",
)


@pytest.fixture(scope="session")
def shared_data():
    """Real text, benchmarks and tokenizers, kept beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("../shared/data is not here")
    return folder
