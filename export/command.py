"""`litkiln export CHECKPOINT OUT`"""

import argparse
import os
from pathlib import Path

from litkiln.errors import UserError
from litkiln.files import sha256, staged_folder, write_json, write_text
from litkiln.progress import Progress, say
from litkiln.records import FORMAT_VERSION, Json, read_json, read_record
from recipes.checkpoint import PROGRESS, WEIGHTS, find_checkpoint, read_config, verify_file

RECORD = "export.json"


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="litkiln export", description="Turn a checkpoint into a Hugging Face folder, and check it against LitGPT."
    )
    parser.add_argument("checkpoint", type=Path, help="a checkpoint's folder, or a run's (its final checkpoint)")
    parser.add_argument("out", type=Path, help="a new or empty folder, or an earlier export to replace")
    parser.add_argument(
        "--dtype", choices=("float32", "bfloat16", "float16"), default="float32", help="default: %(default)s"
    )
    parser.add_argument(
        "--shard-gb", type=float, default=5, metavar="GB", help="the most that one weights file holds (default: 5)"
    )
    parser.add_argument("--gguf", action="store_true", help="also write model.gguf, for llama.cpp")
    parser.add_argument("--push", metavar="OWNER/NAME", help="upload the folder to a private Hugging Face repository")
    parser.add_argument("--public", action="store_true", help="with --push: the repository may be public")
    args = parser.parse_args(argv)
    if args.public and not args.push:
        parser.error("--public goes with --push")
    if not args.shard_gb > 0:
        parser.error("--shard-gb must be above 0")

    if args.push:
        from export.hub import check_destination, push

        check_destination(args.push, args.public)
    export(args.checkpoint, args.out, args.dtype, args.shard_gb * 1e9, args.gguf, args.push)
    if args.push:
        say(f"Uploaded to {push(args.out, args.push, args.public)}")


def export(
    checkpoint: Path,
    out: Path,
    dtype: str = "float32",
    shard_bytes: float = 5e9,
    gguf: bool = False,
    repository: str | None = None,
) -> Json:
    """Write `out` whole and checked, or leave it as it was. Returns the export's record."""
    check_replaceable(out)
    checkpoint = find_checkpoint(checkpoint)
    with Progress(f"exporting {checkpoint}"), staged_folder(out) as folder:
        record = _write(checkpoint, folder, out.resolve(), dtype, shard_bytes, gguf, repository)
        check_replaceable(out)  # again: a large export takes minutes

    for row in record["parity"]:
        say(
            f"  {row['prompt']} prompt, {row['runtime']}: logits within {row['logit_difference']:.1e}, "
            f"{row['same_tokens']} of {row['tokens']} greedy tokens equal"
            + (" (the others are ties)" if row["same_tokens"] < row["tokens"] else "")
        )
    say(f"Exported to {out}")
    return record


def _write(
    checkpoint: Path, folder: Path, out: Path, dtype: str, shard_bytes: float, gguf: bool, repository: str | None
) -> Json:
    """Fill `folder`, which will become `out`. Imports come late, so that a mistake does not wait for them."""
    from export.card import model_card, training_facts

    verify_file(checkpoint / WEIGHTS)
    position = read_json(checkpoint / PROGRESS) or {}
    record: Json = {
        "format_version": FORMAT_VERSION,
        "checkpoint": os.path.relpath(checkpoint.resolve(), out),
        "weights_sha256": sha256(checkpoint / WEIGHTS),
        "step": position.get("step"),
        "tokens": position.get("tokens"),
        "dtype": dtype,
    }
    facts = training_facts(checkpoint, record)

    from export.folder import exported_config, write_model
    from export.llama_cpp import check_gguf_possible, write_gguf
    from export.parity import check_parity
    from export.tokenizer import trained_with
    from recipes.huggingface import counterpart

    tokenizer, bos_id = trained_with(checkpoint)
    config = exported_config(read_config(checkpoint), tokenizer)
    if gguf:
        check_gguf_possible(config, tokenizer)
    say(f"Writing {checkpoint} as {counterpart(config).class_name} in {dtype}")
    write_model(checkpoint, config, tokenizer, bos_id, folder, dtype, shard_bytes)
    if gguf:
        say("Writing model.gguf")
        write_gguf(folder, config, tokenizer, out.name)
    record["parity"] = check_parity(checkpoint, folder, tokenizer, bos_id)
    write_text(folder / "README.md", model_card(checkpoint, folder, record, facts, repository or out.name))
    record["files"] = {file.name: sha256(file) for file in sorted(folder.iterdir())}
    write_json(folder / RECORD, record)
    return record


def check_replaceable(out: Path) -> None:
    """Only what an export wrote, and nobody has changed since, may be replaced."""
    if out.resolve() == Path.cwd():
        raise UserError("An export replaces its folder, so that cannot be the working folder. Name a new one.")
    if not out.exists():
        return
    if not out.is_dir():
        raise UserError(f"{out} is a file. Name a new folder for the export.")
    written = read_record(out / RECORD, "files")["files"] if (out / RECORD).is_file() else {}
    for file in sorted(out.iterdir()):
        if file.name != RECORD and not (file.name in written and sha256(file) == written[file.name]):
            problem = "has changed since it was exported" if file.name in written else "was not written by an export"
            raise UserError(f"{file} {problem}, and would be lost. Move it away, or export to another folder.")
