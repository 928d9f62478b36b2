"""Measure ordinary words on real photos. With `-s`, this prints the table of docs/results.md.

Statements are generated for the validation photos of flickr-commonsense. What is true of each person comes from the
boxes and from Flickr30k Entities' captions, and never from the code that is measured.
"""

import os
import random
import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from humancog.data.free_text import parse_free_text
from humancog.data.photos import overlaps
from humancog.data.sample import Sample
from humancog.data.sample_files import read_samples
from humancog.evaluation.inference import predictions, prepare
from humancog.evaluation.understanding import understood
from humancog.features.regions import Scene, to_examples
from humancog.training.loading import chosen_system

DATA = Path(os.environ.get("HUMANCOG_SHARED", "nowhere")) / "data"
PHRASE = re.compile(r"\[/EN#(\d+)/(\S+) ([^\]]+)\]")
ALONE = [
    "the one {}",
    "Who is {}?",
    "PERSONX is standing {}",
    "find the person {}",
    "PERSONX, {}, is having a good day",
]
ACTS = [("feeding", "fed", "feeds"), ("helping", "helped", "helps"), ("looking at", "looked at", "looks at")]
ACTS += [("teaching", "taught", "teaches"), ("carrying", "carried", "carries"), ("chasing", "chased", "chases")]


@dataclass
class Photo:
    scene: Scene
    nouns: dict[int, str]  # man, woman, boy or girl, where the captions agree
    worn: dict[int, list[str]]  # "a red shirt"


def annotated(sample, scene):
    "Find what the captions call each candidate, and what they say that the candidate wears."
    photo, chains = DATA / sample.img_fn, defaultdict(list)
    for thing in ElementTree.parse(photo.parents[1] / f"Annotations/{photo.stem}.xml").findall("object[bndbox]"):
        for name in thing.findall("name"):
            chains[name.text].append([float(thing.findtext(f"bndbox/{k}")) for k in ("xmin", "ymin", "xmax", "ymax")])
    nouns, worn = defaultdict(set), defaultdict(list)
    for line in (photo.parents[1] / f"Sentences/{photo.stem}.txt").read_text().splitlines():
        for found, following in pairwise([*PHRASE.finditer(line), None]):
            if found[2] != "people" or len(chains[found[1]]) != 1:
                continue
            person = int(overlaps(np.array(chains[found[1]]) / (scene.size * 2), scene.people)[0].argmax())
            nouns[person] |= {*re.findall(r"\b(?:man|woman|boy|girl)$", found[3].lower())}
            between = following and line[found.end() : following.start()].strip()
            if between in ("in", "wearing") and following[2] == "clothing":
                worn[person].append(following[3].lower())
    return Photo(scene, {person: min(said) for person, said in nouns.items() if len(said) == 1}, dict(worn))


def places(people):
    "List the places that are plain to see, each with its candidate."
    x1, y1, x2, y2 = people.T
    across, height, area = (x1 + x2) / 2, y2 - y1, (x2 - x1) * (y2 - y1)
    row, found = across.argsort(), []
    if np.diff(across[row]).min() > 0.03:
        found += [("on the left", row[0]), ("on the far right", row[-1]), ("furthest to the left", row[0])]
        found += [("second from the right", row[-2]), ("third from the left", row[2])] if len(row) > 2 else []
        found += [("in the middle", row[len(row) // 2])] if len(row) % 2 else []
    if np.diff(np.sort(height))[-1] > 0.05:
        found.append(("tallest", height.argmax()))
    if area.argmin() == y2.argmin() and np.diff(np.sort(y2))[0] > 0.05:
        found.append(("at the back", y2.argmin()))
    if area.argmax() == y2.argmax() and np.diff(np.sort(y2))[-1] > 0.05:
        found.append(("closest to the camera", y2.argmax()))
    return found


def place_cases(photo, rng):
    "Give kinds of case, each with its texts and a test of the boxes that they get."
    row = (photo.scene.people[:, 0] + photo.scene.people[:, 2]).argsort().tolist()
    for place, person in places(photo.scene.people):
        is_right = lambda got, person=person: got[0] == person  # noqa: E731
        yield "A place", [rng.choice(ALONE[:2] if place == "tallest" else ALONE).format(place)], is_right
        if person in photo.nouns and "from" not in place and place != "tallest":
            looks = f" in {photo.worn[person][0]}" if person in photo.worn else ""
            yield "A place with a description", [f"the {photo.nouns[person]}{looks} {place}"], is_right
        if place == "on the left":
            texts = ["PERSONX is to the right of the person on the left"]
            yield "A place beside another person", texts, lambda got: got == [row[1], row[0]]
    for side, order in ("left", row), ("right", row[::-1]):
        first, second = (photo.nouns.get(person) for person in order[:2])
        if first and second and first != second and len(row) > 2:
            yield (
                "The first of a kind from one side",
                [f"the {second} on the {side}"],
                lambda got, o=order: got == o[1:2],
            )


def passive_cases(rng):
    ing, done, does = rng.choice(ACTS)
    passive = f"PERSONY is being {done} by PERSONX"
    yield "A passive and its active agree", [f"PERSONX is {ing} PERSONY", passive], lambda a, p: a == p[::-1]
    yield "The same, in different tenses", [f"PERSONX {does} PERSONY", passive], lambda a, p: a == p[::-1]


def description_cases(photo, rng):
    for person, things in photo.worn.items():
        if hats := [thing for thing in things if thing.endswith((" hat", " cap", " helmet"))]:
            thing = f"a {hats[0].split()[-1]}"
        elif shirts := re.search(r"\b(red|blue|green|yellow|pink|orange|white|black)\b", things[0]):
            thing = shirts[1]
        else:
            continue
        denial = rng.choice(["not wearing {}", "PERSONX isn't wearing {}", "Who doesn't wear {}?"]).format(thing)
        yield "A denial moves the answer", [f"wearing {thing}", denial], lambda yes, no: yes != no
        yield "A denial avoids the wearer", [denial], lambda got, person=person: got != [person]
    if len(photo.nouns) == len(photo.scene.people) or len(photo.scene.people) == 2:
        unique = [person for person, noun in photo.nouns.items() if [*photo.nouns.values()].count(noun) == 1]
        unique = unique if len(photo.nouns) > 1 else []
        for person in unique:
            yield "A noun", [f"the {photo.nouns[person]}"], lambda got, person=person: got == [person]
        if len(unique) > 1:
            pair = rng.sample(unique, 2)
            text = f"the {photo.nouns[pair[0]]} is with the {photo.nouns[pair[1]]}"
            yield "Two nouns", [text], lambda got: got == pair
    biggest = np.prod(photo.scene.people[:, 2:] - photo.scene.people[:, :2], 1).argmax()
    for person in photo.worn.keys() & photo.nouns.keys() - {biggest}:
        text = f"the {photo.nouns[person]} in {photo.worn[person][0]}"
        yield "A description of one who is not the biggest", [text], lambda got, person=person: got == [person]


def measure(system, photos):
    "Give each kind of case its marks, without the reading and with it."
    rng, cases, samples, scenes = random.Random(0), [], [], []
    for photo in photos:
        boxes = tuple(map(tuple, photo.scene.people.tolist()))
        for kind, texts, is_right in (*place_cases(photo, rng), *passive_cases(rng), *description_cases(photo, rng)):
            cases.append((kind, range(len(samples), len(samples) + len(texts)), is_right))
            samples += [Sample("", "", boxes, parse_free_text(text)[0]) for text in texts]
            scenes += [photo.scene] * len(texts)
    examples, marks = to_examples(samples, scenes), defaultdict(list)
    both = predictions(system, samples, examples), [each.prediction for each in understood(system, samples, examples)]
    for kind, numbers, is_right in cases:
        marks[kind].append([is_right(*(made[number].boxes for number in numbers)) for made in both])
    return marks


@pytest.mark.slow
@pytest.mark.skipif(not (DATA / "flickr-commonsense").exists(), reason="HUMANCOG_SHARED has no real photos")
def test_ordinary_words_are_understood_on_real_photos():
    system = chosen_system(None)
    samples = list({sample.img_fn: sample for sample in read_samples(DATA / "flickr-commonsense/val.jsonl")}.values())
    examples = prepare(samples, DATA, system.cfg)
    marks = measure(system, [annotated(sample, example.scene) for sample, example in zip(samples, examples)])
    for kind, rows in marks.items():
        print("| {} | {} | {:.0%} | {:.0%} |".format(kind, len(rows), *np.mean(rows, 0)))
    for kind in "A place", "A place with a description", "A passive and its active agree", "A denial moves the answer":
        assert np.mean(marks[kind], 0)[1] >= 0.9, kind
