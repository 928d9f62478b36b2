"""nbs/review.ipynb as a reviewer uses it, and as papermill runs it."""

import getpass
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from browser import LAPTOP, cell_types, colour_at, fits_in_both_themes, jupyterlab, restart_kernel, run_all
from PIL import Image, ImageColor
from playwright.sync_api import expect

from humancog.data.build import small_demo
from humancog.data.dataset import read_dataset
from humancog.data.drawing import colour
from humancog.data.reviews import read_verdicts, review_order, reviewer_id, save_answer
from humancog.data.sample import Sample

NOTEBOOK = Path(__file__).parents[1] / "nbs/review.ipynb"
MARKUP = "<b>bold</b> $x$ =1+1"
# Ten boxes across the photo, listed from right to left: the one shown as n is number 10 - n in the file.
BOXES = tuple((30.0 * n, 20.0, 30.0 * n + 25, 150.0) for n in reversed(range(10)))


@pytest.fixture
def samples(tmp_path):
    "The four test statements, in the order of the review, of a project in `tmp_path`."
    demo = small_demo(tmp_path / "drawn")
    photos = sorted({sample.img_fn for sample in demo.samples})[:4]
    test = review_order(Sample(photo, photo, BOXES, (3, "writes", MARKUP, ".")) for photo in photos)
    test[1] = replace(test[1], statement=(7, "takes", 2, "'s", "hat", "as", 7, "leaves", "."))
    replace(demo, splits=demo.splits | {"test": test}).save(tmp_path / "set")
    (tmp_path / "settings.ini").write_text("[humancog]\ndata = set")
    shutil.copy(NOTEBOOK, tmp_path)
    return test


def test_a_review_outlives_its_kernel(tmp_path, samples):
    def saved():
        return [said.get(reviewer_id(getpass.getuser())) for said in read_verdicts(tmp_path / "data/reviews", samples)]

    def ready_at(place):
        expect(page.locator(".review[data-state=ready] .place")).to_have_text(place)

    def button(name):
        return review.get_by_role("button", name=re.compile(f"^{name}"))

    with jupyterlab(tmp_path, NOTEBOOK.name) as page:
        run_all(page)
        review, cells = page.locator(".review"), cell_types(page)
        ready_at("Statement 1 of 4")
        expect(review.locator(".statement")).to_have_text(f"PERSONX writes {MARKUP}.")
        assert saved() == [None] * 4

        review.locator(".box").nth(2).click()  # the third person from the left
        ready_at("Statement 2 of 4")
        expect(review.locator(".statement")).to_have_text("PERSONX takes PERSONY's hat as PERSONX leaves.")
        button("4").click()
        page.keyboard.press("Backspace")
        page.keyboard.type("001")  # box 10, which cannot be both persons, then box 1
        ready_at("Statement 3 of 4")
        assert saved() == [[7], [0, 9], None, None]

        page.keyboard.down("a")
        ready_at("Statement 4 of 4")
        page.keyboard.down("a")  # still held
        page.keyboard.up("a")
        page.keyboard.press("ArrowLeft")
        ready_at("Statement 3 of 4")
        expect(review.locator(".chosen")).to_contain_text("Ambiguous")
        assert saved() == [[7], [0, 9], "ambiguous", None]

        # Change that answer, and strike a key both before the next statement comes and just as it does.
        review.evaluate("""(review) => {
            const strike = (key) => review.dispatchEvent(new KeyboardEvent("keydown", { key }));
            strike("u"), strike("5");
            new MutationObserver((_, observer) => (observer.disconnect(), strike("5")))
                .observe(review, { childList: true });
        }""")
        ready_at("Statement 4 of 4")
        assert saved() == [[7], [0, 9], "unreadable", None]
        assert cell_types(page) == cells

        button("Back").click()
        ready_at("Statement 3 of 4")
        restart_kernel(page)
        run_all(page)
        ready_at("Statement 4 of 4")
        expect(review.locator(".count")).to_contain_text("3 answered")
        expect(page.locator("tr", has_text="statements reviewed")).to_contain_text("3 of 4")
        button("Ambiguous").click()
        ready_at("Finished")
        assert saved() == [[7], [0, 9], "unreadable", "ambiguous"]


def test_each_number_in_a_crowd_saves_its_own_person(tmp_path):
    def saved():
        return [said.get(reviewer_id(getpass.getuser())) for said in read_verdicts(tmp_path / "data/reviews", samples)]

    # Ten people at night, in a heap: each one's number lies in others' boxes, most of them smaller ones.
    crowd = tuple((500 + 12.0 * n, 400 - 35.0 * n, 1400 - 40.0 * n, 1000 - 30.0 * n) for n in range(10))[::-1]
    demo, long_ago = small_demo(tmp_path / "drawn"), ("a", "long", "long", "time", "ago", "and") * 6
    Image.new("RGB", (1920, 1080), (15, 15, 25)).save(demo.images / "night.jpg")
    samples = review_order(Sample(f"{n}", "night.jpg", crowd, (0, "came", *long_ago, f"{n}", ".")) for n in range(10))
    replace(demo, splits=demo.splits | {"test": samples}).save(tmp_path / "set")
    (tmp_path / "settings.ini").write_text("[humancog]\ndata = set")
    shutil.copy(NOTEBOOK, tmp_path)

    with jupyterlab(tmp_path, NOTEBOOK.name) as page:
        run_all(page)
        review = page.locator(".review[data-state=ready]")
        expect(review).to_be_attached()
        page.set_viewport_size(LAPTOP)
        fits_in_both_themes(review, tmp_path / "review")

        review.locator(".photo").click()  # in the middle of the heap
        expect(review.locator(".unclear")).to_contain_text("overlap there")
        assert saved() == [None] * 10

        for place in range(10):
            expect(review.locator(".place")).to_have_text(f"Statement {place + 1} of 10")
            tag = review.get_by_title(f"{place + 1}", exact=True).bounding_box()
            x, y = tag["x"] + tag["width"] / 2, tag["y"] + tag["height"] / 2
            drawn = colour_at(review.locator("img"), x, y + 0.33 * tag["height"])  # under the digits
            assert drawn == pytest.approx(ImageColor.getrgb(colour(place)), abs=45)
            page.mouse.click(x, y)
        expect(review.locator(".place")).to_have_text("Finished")
    assert saved() == [[9 - place] for place in range(10)]


def test_papermill_filters_and_answers_nothing(tmp_path, samples):
    def papermill(*parameters):
        command = [sys.executable, "-m", "papermill", NOTEBOOK.name, "out.ipynb", *parameters]
        subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, check=True)

    papermill()
    assert not (tmp_path / "data/reviews").exists()

    for sample, verdict in zip(samples, [[0], "ambiguous", [3], "unreadable"]):
        save_answer(tmp_path / "data/reviews", "Ann", sample, verdict)
    papermill("-p", "out", "filtered", "-p", "filter_splits", "test")
    assert read_dataset(tmp_path / "filtered").splits["test"] == samples[::2]
