"""How `litgpt pretrain` comes to run litkiln's loop. This is the only place where litkiln reaches into LitGPT.

LitGPT's loop has no hook for a schedule, a loss mask or a choice of strategy. But its command line builds the
recipe's `data` object first, and only then looks up what `pretrain` stands for in its table of commands. So a stage,
when it is built, puts litkiln's loop in that table. A recipe that names no stage never gets here, and runs on stock
LitGPT. tests/recipes/test_handover.py holds the pinned LitGPT to this order of events.
"""

import atexit
import gc
import sys
import traceback
import warnings
from types import TracebackType
from typing import Any

from litkiln.errors import exit_on_user_error


def take_over() -> None:
    # `litgpt ...` keeps the table in the first module, `python -m litgpt ...` in the second.
    for name in ("litgpt.__main__", "__main__"):
        if commands := getattr(sys.modules.get(name), "PARSER_DATA", None):
            commands["pretrain"] = _pretrain


def _pretrain(**_parsed: Any) -> None:
    from recipes.recipe import read_recipe
    from recipes.train import train

    atexit.register(gc.freeze)  # or Python spends over a second on torch's objects on its way out
    # The arguments are read again, because LitGPT's reading no longer tells a written value from a default.
    with exit_on_user_error():
        train(read_recipe(sys.argv[sys.argv.index("pretrain") + 1 :]))


def _explain_refusal(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """LitGPT checks `model_config` and `train` with bare assertions, before it builds the stage."""
    from recipes.recipe import refusal

    if any(frame.name == "instantiate_classes" for frame in traceback.extract_tb(trace)):
        print(f"error: {refusal(error)}", file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, trace)


# The warm-up that this warning has in mind is LitGPT's default, which litkiln does not use.
warnings.filterwarnings("ignore", message="`--train.lr_warmup_steps` should be less")
if sys.argv[1:2] == ["pretrain"]:
    sys.excepthook = _explain_refusal
