"""nbs/ground.ipynb as it is shown to a colleague."""

import base64
from pathlib import Path

import numpy as np
import pytest
from browser import LAPTOP, colour_at, fits_in_both_themes, jupyterlab, run_all
from PIL import Image
from playwright.sync_api import expect

from humancog.apps.ground_widget import sample_photo

NOTEBOOK = Path(__file__).parents[1] / "nbs/ground.ipynb"
WORDS = "<b>bold</b> $x$ 你好"


class Screen:
    """The Ground screen in a page, and what a user does with it."""

    def __init__(self, page):
        self.page, self.root = page, page.locator(".ground[data-state=ready]")
        self.answer, self.problem = self.root.locator(".answer"), self.root.get_by_role("alert")
        self.photo = self.root.locator(".photo img")

    def ask(self, statement):
        self.page.get_by_label("Statement").fill(statement)
        self.page.keyboard.press("Enter")

    def choose(self, path):
        with self.page.expect_file_chooser() as chooser:
            self.root.get_by_role("button", name="Photo").click()
        chooser.value.set_files(path)

    def drop(self, path):
        script = """(content) => {
            const dropped = new DataTransfer();
            dropped.items.add(new File([Uint8Array.from(atob(content), (c) => c.charCodeAt(0))], "photo"));
            return dropped;
        }"""
        dropped = self.page.evaluate_handle(script, base64.b64encode(path.read_bytes()).decode())
        self.root.dispatch_event("drop", {"dataTransfer": dropped})

    def point(self, x, y):
        "A point of the window, from fractions of the photo."
        place = self.photo.bounding_box()
        return place["x"] + x * place["width"], place["y"] + y * place["height"]

    def drag(self, x1, y1, x2, y2):
        start, end = self.point(x1, y1), self.point(x2, y2)
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=2)
        self.page.mouse.up()

    def side_of(self, name):
        "Where on the photo a name is written."
        tag = self.root.locator(f".tag[title$={name}]").bounding_box()
        return "left" if tag["x"] + tag["width"] / 2 < self.point(0.5, 0)[0] else "right"


def save_large(photo, path):
    "Save a photo as large as a camera's: 24 megapixels, and with its grain, over 15 MB."
    grain = np.random.default_rng(0).integers(0, 40, (4000, 6000, 1), np.uint8)
    Image.fromarray(np.asarray(photo.resize((6000, 4000))).clip(0, 215) + grain).save(path, quality=98)
    assert path.stat().st_size > 15e6


def test_each_statement_is_answered_on_the_photo_in_view(tmp_path):
    # No model runs: the first photo's boxes are given, and the others' are drawn by hand.
    (tmp_path / "settings.ini").write_text("[humancog]\nmodel = left-to-right\ndetector = none")
    boxes = "boxes = [[20, 15, 365, 510], [512, 60, 850, 510]]"
    (tmp_path / NOTEBOOK.name).write_text(NOTEBOOK.read_text().replace("boxes = None", boxes))
    save_large(Image.new("RGB", (3, 2), (200, 0, 0)), tmp_path / "red.jpg")
    Image.new("RGB", (300, 400), (0, 0, 200)).save(tmp_path / "blue.png")
    (tmp_path / "broken.jpg").write_text("no photo")

    with jupyterlab(tmp_path, NOTEBOOK.name) as page:
        page.set_viewport_size(LAPTOP)
        run_all(page)
        screen = Screen(page)
        expect(screen.answer).to_contain_text("PERSONY is box 1")
        expect(screen.root).to_be_in_viewport(ratio=0.99)  # with no scrolling
        screen.ask(f"PERSONY writes {WORDS} to PERSONX")
        expect(screen.answer).to_contain_text(f"PERSONY writes {WORDS} to PERSONX")
        expect(screen.root).to_be_in_viewport(ratio=0.99)
        assert (screen.side_of("PERSONY"), screen.side_of("PERSONX")) == ("left", "right")

        screen.choose(tmp_path / "red.jpg")
        screen.ask("PERSONX waves")  # without waiting for the upload
        expect(screen.problem).to_have_text("No person was found in the photo. Drag on the photo to add a person.")
        screen.drag(0.1, 0.3, 0.2, 0.9)
        expect(screen.answer).to_contain_text("PERSONX waves")
        assert colour_at(screen.photo, *screen.point(0.15, 0.6)) == pytest.approx([220, 20, 20], abs=15)
        screen.drag(0.9, 0.9, 0.6, 0.2)
        expect(screen.root.locator(".box")).to_have_count(2)
        assert screen.side_of("PERSONX") == "left"

        screen.root.get_by_label("System").select_option("big-to-small")
        expect(screen.answer).to_contain_text("PERSONX is box 1")
        assert screen.side_of("PERSONX") == "right"
        screen.root.get_by_role("button", name="Why?").click()
        expect(screen.root.locator(".why")).not_to_be_empty()
        screen.root.get_by_label("Remove box 1").click()
        expect(screen.answer).to_contain_text("only one person")

        screen.choose(tmp_path / "broken.jpg")
        expect(screen.problem).to_contain_text("cannot read the photo that you chose")
        screen.ask("PERSONX smiles")
        expect(screen.problem).to_have_text("Choose a photo, or drop one here.")
        expect(screen.photo).to_have_count(0)

        screen.drop(tmp_path / "blue.png")
        expect(screen.problem).to_contain_text("No person was found")
        screen.drag(0.2, 0.2, 0.8, 0.8)
        expect(screen.answer).to_contain_text("PERSONX smiles")
        assert colour_at(screen.photo, *screen.point(0.5, 0.5)) == pytest.approx([0, 0, 200], abs=5)

        run_all(page)  # a second time
        expect(screen.answer).to_contain_text("will soon go to space")
        fits_in_both_themes(screen.root, tmp_path / "ground")


@pytest.mark.slow
def test_the_default_system_finds_people_in_a_large_photo(tmp_path):
    (tmp_path / NOTEBOOK.name).write_text(NOTEBOOK.read_text())
    save_large(sample_photo().transpose(Image.Transpose.FLIP_LEFT_RIGHT), tmp_path / "mirrored.jpg")

    with jupyterlab(tmp_path, NOTEBOOK.name) as page:
        page.set_viewport_size(LAPTOP)
        run_all(page)
        screen = Screen(page)
        expect(screen.answer).to_be_attached(timeout=600_000)  # models may have to be downloaded
        screen.root.get_by_role("button", name="Why?").click()
        expect(screen.root.locator(".why")).not_to_be_empty()
        assert screen.side_of("PERSONX") == "left"
        fits_in_both_themes(screen.root, tmp_path / "ground")

        screen.choose(tmp_path / "mirrored.jpg")
        screen.ask("PERSONX is an astronaut")
        expect(screen.answer).to_contain_text("is an astronaut")
        assert screen.side_of("PERSONX") == "right"
