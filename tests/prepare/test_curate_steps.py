import random

import numpy as np
import pytest
from datatrove.data import Document

from litkiln.errors import UserError
from prepare.curate import duplicates
from prepare.curate.code import Code, LicenceHeader
from prepare.curate.config import Datatrove
from prepare.curate.privacy import Pii, Secrets, mask
from prepare.curate.quality import C4, Column, Gopher, Length, Repeats

WORDS = [f"word{a}{b}" for a in "abcdefghij" for b in "abcdefghij"]
PROSE = "the cat and " + " ".join(WORDS)
PYTHON = '"""Greets people."""\n\n\ndef greet(name):\n    return "Hello, " + name\n'


def run(step, text, **metadata):
    """The reason for which the step removes a text, or what it leaves of it."""
    doc = Document(text, "here", metadata=metadata)
    verdict = step.filter(doc)
    return doc.text if verdict is True else verdict[1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (PROSE, PROSE),
        ("the the " + " ".join(WORDS[:48]), None),  # 50 words, and two hits of one stop word, are enough
        ("the the " + " ".join(WORDS[:47]), "too few words"),
        ("\n\n".join(["the cat and", *WORDS]), None),  # blank lines are not duplicates
        ("the " * 100_001, "too many words"),
        (PROSE + " ab" * 105, "word length"),
        (PROSE + "".join(f" #{word}" for word in WORDS[:12]), "symbols"),
        (PROSE + "".join(f" {n}" for n in range(100, 127)), "words without letters"),
        (PROSE.replace("and", "dog"), "no stop words"),
        ("\n".join(f"*{word}" for word in WORDS) + " the and", "bullet lines"),
        (PROSE + "…\nmore", "ellipsis lines"),
        (PROSE + "\nHome\nHome", "duplicate lines"),
        (PROSE + "".join(f" extraordinary circumstance {word}" for word in WORDS[:8]), "top 2-gram"),
        (PROSE + " " + " ".join(WORDS[:15]), "repeated 5-grams"),
    ],
    ids=range(14),
)
def test_gopher(text, expected):
    assert run(Gopher(), text) == (expected or text)


def test_c4_deletes_lines_that_do_not_end_like_a_sentence():
    assert run(C4(), 'Menu\nIt is.\n\nIs it? \r\nHe said "no"\nRead more »') == 'It is.\nIs it? \r\nHe said "no"'


@pytest.mark.parametrize(
    ("length", "times", "removed"), [(1, 100, True), (1, 99, False), (13, 100, True), (14, 200, False)]
)
def test_repeats(length, times, removed):
    text = "Start " + " ".join(WORDS[:length] * times) + " end"
    assert run(Repeats(), text) == ("repeated phrase" if removed else text)


def test_length_and_columns():
    assert [run(Length(min_words=3, max_chars=7), text) for text in ("a b ", "a b c", "a b c d e")] == [
        "too short",
        "a b c",
        "too long",
    ]
    assert [run(Column("Score", min=3), "x", score=score) for score in (2, "3", None)] == [
        "low Score",
        "x",
        "low Score",
    ]
    assert run(Column("over_18", exclude=[True]), "x", metadata={"over_18": "TRUE"}) == "excluded over_18"
    with pytest.raises(UserError, match=r"no column 'score'.*votes"):
        run(Column("score", min=3), "x", votes=1)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a.b+c@mail.example.org.", "|||EMAIL_ADDRESS|||."),
        ("<josé@example.com>", "<|||EMAIL_ADDRESS|||>"),
        ("at 192.0.2.255:80, 192.0.2.1.", "at |||IP_ADDRESS|||:80, |||IP_ADDRESS|||."),
        ("(202) 555-0143, 1-202-555-0143 or 202.555.0143.", "{0}, {0} or {0}.".format("|||PHONE_NUMBER|||")),
        ("Tel:+44 (0)20 7946 0018", "Tel:|||PHONE_NUMBER|||"),
        ("@property, a@b, 1.2.3, 1.2.3.4.5, 300.1.2.3, 2024-01-15, 3.1415926535, ISBN 978-0-306-40615-7", None),
    ],
)
def test_pii_is_masked_and_lookalikes_are_not(text, expected):
    assert mask(text)[0] == (expected or text)


def test_six_pieces_of_pii_remove_the_document():
    assert run(Pii(), "a@example.org " * 5) == "|||EMAIL_ADDRESS||| " * 5
    assert run(Pii(), "a@example.org " * 6) == "too much personal information"


def test_secrets():
    assert (
        run(Secrets(), f"key = '{'AKIA' + 'X' * 16}'")
        == run(Secrets(), "-----BEGIN RSA " + "PRIVATE KEY")
        == "credential"
    )
    assert run(Secrets(), PYTHON) == PYTHON


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("a.py", PYTHON, None),
        ("a.JSON", PYTHON, "data file"),
        ("a.txt", '<?xml version="1.0"?>\n' + PYTHON, "XML"),
        ("a.py", PYTHON * 30 + "x" * 1001, "long line"),
        ("a.c", "x" * 101, "long lines"),
        ("a.c", "a = [[[[[[[[[[]]]]]]]]]]", "few alphanumerics"),
        ("a.c", "a = 10 20 30 40", "few letters"),
        ("a.js", 'let address = "http://example.org";', "no comments"),
        ("a.js", "let address = somewhere; // far off", None),
        ("a.py", "# " + PROSE[:90] + "\npass", "all comments"),
        ("a.html", "<![ x]><script>\n" + "let something;\n" * 20 + "</script><p>Hello</p>", "HTML without text"),
        ("a.html", "<p>Hello to all of you</p>\n" * 20, None),
    ],
    ids=range(12),
)
def test_code(path, text, expected):
    assert run(Code(), text, path=path) == (expected or text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#!/bin/sh\n# Copyright X\n#\n# MIT\n\nls\n# Licence\n", "#!/bin/sh\nls\n# Licence\n"),
        ("/* Copyright X\n */\n#include <a.h>\n", "#include <a.h>\n"),
        ("// Licensed under X\n#include <a.h>\n", "#include <a.h>\n"),
        ("/* Fast. */ int a; /* Copyright X */\nint b;\n", None),
        ("# Sorts things.\nx = 1  # Copyright X\n", None),
    ],
)
def test_only_an_opening_licence_comment_is_deleted(text, expected):
    assert run(LicenceHeader(), text) == (expected or text)


def test_our_steps_run_in_datatrove_and_its_steps_here():
    documents = (Document(text, "") for text in (f"Menu\n{PROSE}.", "Too short."))
    assert [doc.text for doc in C4()(Gopher()(documents))] == [f"{PROSE}."]
    assert Datatrove("RegexFilter", {"regex_exp": "spam"}).filter(Document("spam", "")) is False
    assert run(Datatrove("SymbolLinesFormatter"), "One.\n----\nTwo.") == "One.\nTwo."
    with pytest.raises(UserError, match=r"no step 'Gopher'.*GopherQualityFilter"):
        Datatrove("Gopher").check()


@pytest.mark.parametrize("bucket_hashes", [7, 10**6])
def test_all_but_the_first_copy_of_a_hash_are_repeats(tmp_path, monkeypatch, bucket_hashes):
    monkeypatch.setattr(duplicates, "BUCKET_HASHES", bucket_hashes)
    rng = random.Random(0)
    values = [0, 2**63, 2**64 - 1, *(rng.getrandbits(64) for _ in range(40))]
    tasks = [rng.choices(values, k=count) for count in (60, 0, 5, 90)]
    parts = [tmp_path / str(number) for number in range(4)]
    for hashes, part in zip(tasks, parts, strict=True):
        part.mkdir()
        duplicates.save_hashes(hashes, part)
    for bucket in duplicates.buckets(parts, tmp_path / "repeats"):
        duplicates.find_repeats(bucket)
    found = np.concatenate([duplicates.load_repeats(n, part, tmp_path / "repeats") for n, part in enumerate(parts)])
    everything = [value for hashes in tasks for value in hashes]
    assert found.tolist() == [value in everything[:position] for position, value in enumerate(everything)]
