"""A recipe's prepared folders, checked against each other and against the tokenizer before anything trains."""

import math
import tempfile
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path, PurePosixPath

from litkiln.errors import UserError
from prepare.shards import SPLITS, Shards
from prepare.tokenizer import Tokenizer, load_tokenizer


@dataclass(frozen=True)
class Source:
    name: str
    path: str
    share: float
    shards: Shards

    @property
    def fingerprint(self) -> str:
        """Of the content, so that data may move and still be the same."""
        return self.shards.manifest["fingerprint"]

    @property
    def vocab_size(self) -> int:
        return self.shards.manifest["tokenizer"]["vocab_size"]


def open_sources(shares: dict[str, float], kind: str) -> list[Source]:
    if not shares:
        raise UserError("data.init_args.sources is empty. Name at least one prepared folder.")
    for path, share in shares.items():
        if not 0 < share < math.inf:
            raise UserError(f"data.init_args.sources: the share of {path} must be above 0, not {share}.")
    names = source_names(list(shares))
    sources = [Source(name, path, shares[path], Shards(path)) for name, path in zip(names, shares, strict=True)]
    for source in sources:
        if source.shards.manifest["kind"] != kind:
            way_out = "recipes.SFT" if kind == "text" else "recipes.Pretrain, or prepare it again with --sft"
            raise UserError(f"{source.path} holds {source.shards.manifest['kind']} data. Train on it with {way_out}.")
    _check_held_out(sources)
    return sources


def source_names(paths: list[str]) -> list[str]:
    """Each folder's own name, or its whole path where two have the same."""
    names = [PurePosixPath(path).name for path in paths]
    return [name if names.count(name) == 1 else path for name, path in zip(names, paths, strict=True)]


def open_source_tokenizer(shards: Shards) -> Tokenizer:
    with tempfile.TemporaryDirectory() as copy:  # the source may be remote
        shards.fs.get(f"{shards.root}/tokenizer/", copy, recursive=True)
        return load_tokenizer(copy)


def _check_held_out(sources: list[Source]) -> None:
    for source in sources:
        splits = source.shards.manifest["splits"]
        if len(source.shards.val) < 2:
            raise UserError(f"{source.path} has no validation text. Prepare it again with a larger --val-fraction.")
        if any(len(getattr(source.shards, split)) != splits[split]["tokens"] for split in SPLITS):
            raise UserError(
                f"train/ or val/ in {source.path} is not what `litkiln prepare` wrote there, so validation may not "
                "be held out. Prepare it again."
            )
    for source, other in permutations(sources, 2):
        if source.fingerprint == other.fingerprint:
            raise UserError(f"{source.path} and {other.path} hold the same data. Name it once, with both shares.")
        if leaked := source.shards.val_documents_trained_on_by(other.shards):
            raise UserError(
                f"{other.path} trains on {leaked:,} of the validation documents of {source.path}, so validation "
                "would not be held out. Prepare both in one command, or with the same --val-fraction."
            )


def matching_tokenizer(sources: list[Source], tokenizer_dir: Path | None) -> Tokenizer:
    """The recipe's tokenizer, or else the copy in the first source. It must be the one that wrote every source."""
    if tokenizer_dir:
        tokenizer, name = load_tokenizer(str(tokenizer_dir)), f"tokenizer_dir {tokenizer_dir}"
    else:
        tokenizer, name = open_source_tokenizer(sources[0].shards), f"The tokenizer of {sources[0].path}"
    for source in sources:
        way_out = f"Set tokenizer_dir to {source.path}/tokenizer, or prepare the data again with this one."
        if source.shards.manifest["tokenizer"]["fingerprint"] != tokenizer.fingerprint:
            raise UserError(f"{name} is not the tokenizer that {source.path} was prepared with. {way_out}")
        is_chat = source.shards.manifest["kind"] == "sft"
        if is_chat and open_source_tokenizer(source.shards).chat_template != tokenizer.chat_template:
            raise UserError(f"{name} has another chat template than {source.path} was prepared with. {way_out}")
    return tokenizer
