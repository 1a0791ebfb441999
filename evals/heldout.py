"""Perplexity and bits per byte on text. Bits per byte can be compared across tokenizers."""

import math

from evals.likelihood import score_in_pieces
from evals.model import Model
from evals.outcome import Outcome, exponential, ratio
from litkiln.records import Json

LONGEST_WINDOW = 2048


def score_texts(name: str, documents: dict[str, list[str]], model: Model) -> Outcome:
    """Each document by itself, after an EOS and up to its own, in windows that do not overlap."""
    eos, size = model.tokenizer.eos_id, min(model.context, LONGEST_WINDOW)
    samples: list[Json] = []
    for source, texts in documents.items():
        # One at a time: until they are ids, tokens take hundreds of bytes each.
        encoded = ([*(model.bos or [eos]), *model.tokenizer.encode([text])[0], eos] for text in texts)
        windows = [[([ids[i - 1]], ids[i : i + size]) for i in range(1, len(ids), size)] for ids in encoded]
        for number, scored in enumerate(score_in_pieces(model, windows, f"{name}/{source}")):
            text, losses = texts[number], -scored.log_probabilities.double()
            counts = {"tokens": len(losses), "bytes": len(text.encode())}
            # The EOS stands for no bytes.
            totals = {"nats": float(losses.sum()), "bits": float(losses[:-1].sum()) / math.log(2)}
            samples.append({"task_id": number, "source": source} | counts | totals)
    parts = {f"{name}/{source}": [row for row in samples if row["source"] == source] for source in documents}
    outcome = Outcome(samples)
    for part, rows in ({name: samples} | (parts if len(parts) > 1 else {})).items():
        nats, tokens, bits, sizes = ([row[key] for row in rows] for key in ("nats", "tokens", "bits", "bytes"))
        loss = ratio(nats, tokens)
        per_row = {"bits_per_byte": ratio(bits, sizes), "loss": loss, "perplexity": exponential(loss)}
        outcome.add(
            part, "bits_per_byte", per_row, tokens=sum(tokens), bytes=sum(sizes), tokenizer=model.tokenizer.fingerprint
        )
    return outcome
