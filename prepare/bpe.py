"""Train a byte-level BPE on a sample of a corpus's training documents, drawn in the mix's ratio."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice

import tokenizers

from litkiln.errors import UserError
from litkiln.files import write_text
from litkiln.progress import Progress, say
from prepare.config import Corpus, NewTokenizer
from prepare.documents import piece_size, read_documents
from prepare.shards import val_threshold
from prepare.sources import Inputs, list_inputs
from prepare.text import describe, document_files
from prepare.tokenizer import Tokenizer, load_tokenizer
from prepare.writer import claimed, digest

SPECIAL_TOKENS = ["<|user|>", "<|assistant|>", "<|end|>", "<|pad|>"]
# Added but not special, as in OLMo's tokenizer, so that the masks in curated text become these tokens.
PII_TOKENS = ["|||IP_ADDRESS|||", "|||EMAIL_ADDRESS|||", "|||PHONE_NUMBER|||"]
BYTES_PER_TOKEN = 4  # only to compare one source's token budget with another's bytes


def corpus_tokenizer(corpus: Corpus) -> Tokenizer:
    """The tokenizer that the corpus names, or the one that it asks for, trained unless it is there already."""
    settings = corpus.tokenizer
    if isinstance(settings, str):
        return load_tokenizer(settings)
    inputs = {}
    for name, source in corpus.sources.items():
        with claimed(corpus.out / name):
            inputs[name] = list_inputs(source, corpus.out / name)
    # Where OUT is itself the prepared folder, OUT/tokenizer must stay that of its shards until new ones replace them.
    folder = corpus.out / (".tokenizer" if "" in corpus.sources else "tokenizer")
    with claimed(folder):
        described = [(describe(inputs[name].files, source), source.share) for name, source in corpus.sources.items()]
        key, key_file = digest([asdict(settings), corpus.val_fraction, described]), folder / ".key"
        if key_file.is_file() and key_file.read_text() == key and (folder / "tokenizer.json").is_file():
            return load_tokenizer(folder)
        say(f"Training a tokenizer of {settings.vocab_size:,} tokens.")
        with Progress("tokenizer", settings.sample_bytes) as progress:
            tokenizer = train_bpe(sample(corpus, inputs, settings, progress), settings)
        if tokenizer.vocab_size < settings.vocab_size:
            say(f"The sample has merges for only {tokenizer.vocab_size:,} tokens.")
        key_file.unlink(missing_ok=True)
        tokenizer.save(folder)
        write_text(key_file, key)
        return tokenizer


def train_bpe(texts: Iterator[str], settings: NewTokenizer) -> Tokenizer:
    added = PII_TOKENS if settings.pii_tokens else []
    bpe = tokenizers.Tokenizer(tokenizers.models.BPE())
    bpe.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    bpe.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=settings.vocab_size - len(added),
        min_frequency=settings.min_frequency,
        special_tokens=SPECIAL_TOKENS,
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    bpe.train_from_iterator(texts, trainer)
    bpe.add_tokens(added)
    return Tokenizer(bpe.to_str(), {"eos_token": "<|end|>", "pad_token": "<|pad|>"})


def sample(corpus: Corpus, inputs: dict[str, Inputs], settings: NewTokenizer, progress: Progress) -> Iterator[str]:
    shares = {
        name: source.share
        or source.max_bytes
        or BYTES_PER_TOKEN * (source.max_tokens or 0)
        or max(1, sum(file.size for file in inputs[name].files))
        for name, source in corpus.sources.items()
    }
    if len({source.share is None for source in corpus.sources.values()}) > 1:
        raise UserError("Give every source a `share` of the tokenizer's sample, or none of them.")
    threshold, taken = val_threshold(corpus.val_fraction), 0
    for name, source in corpus.sources.items():
        files = document_files(inputs[name], source, corpus.out / name)
        documents = read_documents(files, source, piece_size(files, corpus.val_fraction), Counter())
        training = (text for text, content_hash in documents if content_hash >= threshold)
        enough = taken + settings.sample_bytes * shares[name] / sum(shares.values())
        for text in islice(training, 0, None, settings.sample_every):
            yield text
            taken += len(text.encode())
            progress.update(taken, "sampling text")
            if taken >= enough:
                break
    progress.update(progress.total, "finding merges")
