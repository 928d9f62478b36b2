"""The rules as a whole: a regression set, how much they match, and what holds for any pair."""

import csv
import json
import os
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from humancog.core.errors import InputError
from humancog.data.statements import RULES, to_statement

OBJECTS = ["person", "person", "person", "vase"]


def test_the_regression_set():
    """Its pairs were written to trip the rules up. None is VCR's."""
    with Path(__file__).with_name("statements.tsv").open(encoding="utf-8", newline="") as file:
        expected = {(row["question"], row["answer"]): row["statement"] for row in csv.DictReader(file, delimiter="\t")}
    assert {pair: str(to_statement(*pair, OBJECTS) or "(unmatched)") for pair in expected} == expected


@pytest.mark.parametrize("name", ["vcr-questions.jsonl", "vcr/train.jsonl"])
def test_most_real_pairs_match(name):
    if "HUMANCOG_SHARED" not in os.environ:
        pytest.skip("HUMANCOG_SHARED names no folder of real data")
    lines = (Path(os.environ["HUMANCOG_SHARED"]) / "data" / name).read_text(encoding="utf-8").splitlines()
    records = list(map(json.loads, lines))
    made = [to_statement(r["question"], r["answer_choices"][r["answer_label"]], r["objects"]) for r in records]
    assert made.count(None) <= 0.02 * len(made)


def test_paper_rules_leave_out_only_the_other_questions():
    for rule in RULES:
        expected = None if rule.asks in ("whether", "when") else to_statement(*rule.example, OBJECTS)
        assert to_statement(*rule.example, OBJECTS, paper_rules=True) == expected


def test_tokens_keep_a_genitive_apart_from_its_link():
    question = ["Why", "can", "'", "t", [0], "find", [1], "'", "s", [3], "?"]
    made = to_statement(question, ["It", "'", "s", "gone"], OBJECTS)
    assert made.statement == [[0], "can't", "find", [1], "'s", "vase", "because", "it's", "gone", "."]


def test_a_tag_that_points_at_nothing_is_an_error():
    with pytest.raises(InputError, match=r"\[5\] points outside"):
        to_statement("Who is [5]?", "A stowaway.", OBJECTS)


def as_tokens(text):
    return [list(map(int, re.findall(r"\d", t))) or t for t in re.findall(r"\[.*?\]|\w+|\S", text)]


strays = "' s t n't 's , . ? - \" [ and or not if to the of his her him he it they is do no yes because what so by"
noise = st.sampled_from(strays.split()) | st.text(max_size=3) | st.lists(st.integers(0, len(OBJECTS) - 1), max_size=3)


@st.composite
def texts(draw, side):
    """A question or answer from the table of rules, with some words cut out and others put in."""
    tokens = as_tokens(draw(st.sampled_from(RULES)).example[side])
    for _ in range(draw(st.integers(0, 2))):
        i = draw(st.integers(0, len(tokens)))
        tokens[i : i + draw(st.integers(0, 2))] = draw(st.lists(noise, max_size=2))
    return tokens


def tagged(tokens):
    return {i for token in tokens if isinstance(token, list) for i in token}


pairs = given(texts(0) | st.lists(noise), texts(1) | st.lists(noise))
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


@seeded
@pairs
def test_a_statement_is_well_formed_and_invents_no_link(question, answer):
    if rendering := to_statement(question, answer, OBJECTS):
        assert rendering.statement[-1] == "." and all(rendering.statement)
        assert tagged(rendering.statement) <= {i for i in tagged(question + answer) if OBJECTS[i] == "person"}


@seeded
@pairs
def test_renumbering_only_renumbers(question, answer):
    """The numbers of the persons are the labels, so no rule may depend on them."""

    def renumbered(tokens):
        return [[{0: 2, 1: 0, 2: 1}.get(i, i) for i in token] if isinstance(token, list) else token for token in tokens]

    before, after = (
        to_statement(question, answer, OBJECTS),
        to_statement(renumbered(question), renumbered(answer), OBJECTS),
    )
    assert (after and (after.statement, after.rule)) == (before and (renumbered(before.statement), before.rule))


@seeded
@given(
    st.sampled_from(["Why can't", "Why doesn't", "Won't", "What'll", "Where'd", "Shouldn't"]),
    st.sampled_from(["[0] row", "[1]'s friend sail", "they land"]),
    st.sampled_from(["He's", "They're", "[0] isn't", "No, she won't be", "[2]'s", "It'd be"]),
)
def test_contractions_may_be_split_or_joined(opening, clause, subject):
    pair = [f"{opening} {clause}?", f"{subject} in [1]'s way."]
    joined = [
        [list(map(int, t[1])) if t[0] == "[" else t for t in re.findall(r"\[\d\]|[\w']+|\S", text)] for text in pair
    ]
    treebank = [text.replace("n't", " n't") for text in pair]
    for written in (joined, treebank, map(as_tokens, pair)):
        assert to_statement(*written, OBJECTS) == to_statement(*pair, OBJECTS)
