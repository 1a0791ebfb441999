"""What each of Muon's defaults is worth: the loss when it alone is taken back, on a part of a case's budget."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.pretrain import CASES, our_recipe
from benchmarks.training import prepare_corpus, save_yaml
from litkiln.files import write_json
from litkiln.records import METRICS, read_metrics
from recipes.recipe import read_recipe
from recipes.train import train

LEVERS = {
    "The defaults": "",
    "AdamW at stock's best rate, with its own initialisation and warm-up": "--optimizer AdamW --optimizer.lr {lr}",
    "The head's rate for embeddings and norms": "--optimizer.embedding_lr {head_lr} --optimizer.vector_lr {head_lr}",
    "GPT-2's initialisation": "--data.init gpt2",
    "A decay over the last fifth only": "--data.decay_fraction 0.2",
    "No momentum warm-up": "--optimizer.momentum_warmup 0",
    "Betas of 0.8 and 0.95 for embeddings and head": "--optimizer.betas [0.8,0.95]",
    "No NorMuon": "--optimizer.even_rows false",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", nargs="?", choices=["micro", "tiny"], default="micro")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="sample data, with text/ in it")
    parser.add_argument("--part", type=float, default=0.35, help="of the case's budget")
    parser.add_argument("--out", type=Path, default=Path("out/bench"))
    args = parser.parse_args()
    case, losses = CASES[args.case], {}
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        prepare_corpus(work / "data", case["sources"], case["model"]["vocab_size"], args.data)
        ours = our_recipe(args.case, work, seed=42, part=args.part)
        argv = ["--config", save_yaml(work / "recipe.yaml", ours), "--eval.max_iters", "20"]
        recipe = read_recipe(argv)
        rates = {"lr": min(case["stock_sweep"], key=case["stock_sweep"].get)}
        rates["head_lr"] = recipe.data.settings(recipe, None).optimizer["head_lr"]
        for index, (name, overrides) in enumerate(LEVERS.items()):
            train(recipe := read_recipe([*argv, "--out_dir", f"{work}/{index}", *overrides.format(**rates).split()]))
            losses[name] = read_metrics(recipe.out_dir / METRICS)[-1]["val_loss"]
            print(f"{losses[name]:.4f} {losses[name] - losses['The defaults']:+.4f}  {name}", flush=True)
    write_json(args.out / f"levers-{args.case}.json", losses)


if __name__ == "__main__":
    main()
