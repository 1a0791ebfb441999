"""Rules for prose, as Dolma defines them.

datatrove's own Gopher and C4 filters follow other definitions (spaCy's words, mean word length, more C4 rules) and keep
other documents. The `datatrove` step runs those.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from statistics import median
from typing import Any

import numpy as np
from datatrove.data import Document

from litkiln.errors import UserError
from prepare.curate.step import Step, Verdict, column, first_broken
from prepare.decontaminate import ngrams

LETTER = re.compile(r"[^\W\d_]")
TOKEN = re.compile(r"\w+|[^\w\s]+")


@dataclass
class Gopher(Step):
    min_words: int = 50
    max_words: int = 100_000
    min_median_word_length: float = 3
    max_median_word_length: float = 10
    max_symbol_words: float = 0.1
    min_letter_words: float = 0.8
    min_stop_words: int = 2
    stop_words: list[str] = field(default_factory=lambda: ["the", "be", "to", "of", "and", "that", "have", "with"])
    max_bullet_lines: float = 0.9
    max_ellipsis_lines: float = 0.3
    max_duplicate_lines: float = 0.3
    max_top_ngram: list[float] = field(default_factory=lambda: [0.20, 0.18, 0.16])  # for n = 2, 3, 4
    max_repeated_ngrams: list[float] = field(default_factory=lambda: [0.15, 0.14, 0.13, 0.12, 0.11, 0.10])  # n = 5...

    def filter(self, doc: Document) -> Verdict:
        words = doc.text.split()
        if not self.min_words <= len(words) <= self.max_words:
            return False, "too few words" if len(words) < self.min_words else "too many words"
        counts, letters = Counter(words), sum(map(len, words))
        lines = Counter(line for line in doc.text.splitlines() if line.strip())
        repeated = {line: count for line, count in lines.items() if count > 1}
        verdict = first_broken(
            {
                "word length": not self.min_median_word_length
                <= median(map(len, words))
                <= self.max_median_word_length,
                "symbols": _share(counts, lambda word: "#" in word or "…" in word) > self.max_symbol_words,
                "words without letters": _share(counts, LETTER.search) < self.min_letter_words,
                "no stop words": sum(counts[word] for word in self.stop_words) < self.min_stop_words,
                "bullet lines": _share(lines, lambda line: line[0] in "*-") > self.max_bullet_lines,
                "ellipsis lines": _share(lines, lambda line: line[-1] == "…") > self.max_ellipsis_lines,
                "duplicate lines": sum(repeated.values()) / lines.total() > self.max_duplicate_lines
                or sum(len(line) * count for line, count in repeated.items()) / letters > self.max_duplicate_lines,
            }
        )
        return self._repetition(words, letters) if verdict is True else verdict

    def _repetition(self, words: list[str], letters: int) -> Verdict:
        for n, most in enumerate(self.max_top_ngram, start=2):
            for ngram, count in Counter(ngrams(words, n)).most_common(1):
                if count * len("".join(ngram)) / letters > most:
                    return False, f"top {n}-gram"
        for n, most in enumerate(self.max_repeated_ngrams, start=5):
            counts = Counter(ngrams(words, n))
            if len(counts) == counts.total():
                break  # then no longer n-gram repeats either
            sizes = [(count, count * len("".join(ngram))) for ngram, count in counts.items()]
            if sum(size for count, size in sizes if count > 1) / sum(size for _, size in sizes) > most:
                return False, f"repeated {n}-grams"
        return True


def _share(counts: Counter[str], test: Any) -> float:
    return sum(count for item, count in counts.items() if test(item)) / counts.total()


@dataclass
class C4(Step):
    """Deletes the lines that do not end like a sentence."""

    endings: str = '.?!"'

    def filter(self, doc: Document) -> Verdict:
        endings = tuple(self.endings)
        doc.text = "\n".join(line for line in doc.text.split("\n") if line.rstrip().endswith(endings))
        return True


@dataclass
class Repeats(Step):
    """Removes a document that says a short phrase over and over. A token here is a word or a run of punctuation."""

    times: int = 100
    longest_phrase: int = 13

    def filter(self, doc: Document) -> Verdict:
        tokens = np.fromiter(map(hash, TOKEN.findall(doc.text)), np.int64)
        for length in range(1, min(self.longest_phrase, len(tokens) // max(self.times, 1)) + 1):
            if b"\x01" * length * (self.times - 1) in (tokens[length:] == tokens[:-length]).tobytes():
                return False, "repeated phrase"
        return True


@dataclass
class Length(Step):
    min_words: int = 0
    min_chars: int = 0
    max_chars: int | None = None

    def filter(self, doc: Document) -> Verdict:
        words = len(doc.text.split(maxsplit=self.min_words))
        return first_broken(
            {
                "too short": words < self.min_words or len(doc.text) < self.min_chars,
                "too long": self.max_chars is not None and len(doc.text) > self.max_chars,
            }
        )


@dataclass
class Column(Step):
    """Removes a document by another column of its row: too few votes, a banned forum."""

    name: str = field()  # or it would take datatrove's `name` for its default
    min: float | None = None
    exclude: list[Any] = field(default_factory=list)

    def filter(self, doc: Document) -> Verdict:
        value = column(doc, self.name)
        if value is None and self.name.lower() not in doc.metadata:
            raise UserError(f"{doc.id} has no column {self.name!r}. It has: {', '.join(doc.metadata)}.")
        # Compared as text, because CSV has nothing else.
        if str(value).lower() in (str(excluded).lower() for excluded in self.exclude):
            return False, f"excluded {self.name}"
        try:
            return first_broken({f"low {self.name}": self.min is not None and float(value or 0) < self.min})
        except (TypeError, ValueError):
            raise UserError(f"{doc.id}: the column {self.name!r} must be a number, not {value!r:.80}.") from None
