"""The FiftyOne App and the prediction browser, as a user opens them and as a user ends them."""

import io
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from browser import PATIENCE, chromium, jupyterlab, run_all
from PIL import ExifTags, Image, ImageDraw
from playwright.sync_api import expect

import humancog
from humancog.benchmark.generated import fill_store, stored_only
from humancog.core.config import FeatureConfig
from humancog.data.build import small_demo
from humancog.data.sample import Sample

NOTEBOOK = Path(__file__).parents[1] / "nbs/explore.ipynb"
MARKUP = "<b>bold</b> $x$ =1+1"
STATEMENT = f"PERSON0 writes {MARKUP} on a very long line that no side bar could hold in one piece."
BOX = (30, 40, 130, 240)  # in the upright photo, which is 300 by 400


@pytest.fixture(autouse=True)
def own_database(tmp_path, monkeypatch):
    "Whatever the user has set up is left alone. The variable also marks each process that a test starts."
    monkeypatch.setenv("FIFTYONE_DATABASE_DIR", str(tmp_path / "database"))
    monkeypatch.setenv("FIFTYONE_CONFIG_PATH", str(tmp_path / "no-config.json"))
    monkeypatch.delenv("FIFTYONE_DATABASE_URI", raising=False)


def started_by_the_test():
    mark = os.environ["FIFTYONE_DATABASE_DIR"]
    found = psutil.process_iter(["environ"])
    return [p for p in found if p.pid != os.getpid() and (p.info["environ"] or {}).get("FIFTYONE_DATABASE_DIR") == mark]


@pytest.fixture
def run(project):
    "A run whose first test statement holds markup, on a TIFF photo that is stored on its side and shows a red person."
    demo, features = small_demo(project.folder / "drawn", scenes=40), stored_only(project.folder)
    upright, exif = Image.new("RGB", (300, 400), "white"), Image.Exif()
    ImageDraw.Draw(upright).rectangle(BOX, "red")
    exif[ExifTags.Base.Orientation] = 6
    upright.rotate(90, expand=True).save(demo.images / "turned.tif", exif=exif)
    words = (0, "writes", MARKUP, STATEMENT.partition(MARKUP)[2].strip())
    turned = Sample("turned", "turned.tif", (BOX, (160, 60, 290, 390)), words, type=MARKUP)
    data = replace(demo, splits=demo.splits | {"test": [turned, *demo.splits["test"]]}).save(project.folder / "set")
    made = humancog.train(data=data.folder, model="big-to-small", out=project.folder / "mine")
    fill_store(data, FeatureConfig(**features), width=4)
    lines = [f"{name} = {value}" for name, value in features.items()]
    (project.folder / "settings.ini").write_text("\n".join(["[humancog]", *lines]))
    return made


def mistakes(run, *splits):
    "The statements that the run's files get wrong, read with nothing of ours."
    wrong = []
    for split in splits:
        files = run.folder.with_name("set") / f"{split}.jsonl", run.folder / f"predictions/{split}.jsonl"
        for sample, made in zip(*(map(json.loads, file.read_text().splitlines()) for file in files)):
            if made["boxes"] != [word[0] for word in sample["statement"] if isinstance(word, list)]:
                wrong.append(sample["annot_id"])
    return wrong


@contextmanager
def explore(project, *arguments):
    "`humancog explore` in a process group of its own, as in a terminal, and its address."
    command = [sys.executable, "-m", "humancog", "explore", "--run", "mine", *arguments]
    with subprocess.Popen(command, cwd=project.folder, stdout=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            with suppress(ProcessLookupError):
                process.terminate()


def extent(mask):
    rows, columns = np.nonzero(mask)
    return np.array([columns.min(), rows.min(), columns.max(), rows.max()])


def test_the_app(project, run):
    with explore(project) as (process, url):
        listening = [c.laddr.ip for p in started_by_the_test() for c in p.net_connections() if c.status == "LISTEN"]
        assert listening == ["127.0.0.1"]  # the App; the database has no port
        with chromium() as page:
            elsewhere = set()
            page.on("requestfailed", lambda request: "127.0.0.1" in request.url or elsewhere.add(request.failure))
            page.goto(url)
            tracking = page.request.post(url.partition("datasets")[0] + "graphql", data={"query": "{ doNotTrack }"})
            assert tracking.json()["data"]["doNotTrack"]

            expect(page.locator("[data-cy=saved-views-selection]")).to_contain_text("mine: mistakes")
            expect(page.locator("[data-cy=entry-counts]")).to_have_text(f"{len(mistakes(run, 'test', 'val'))} samples")
            expect(page.locator("[data-cy=tag-statement]").first).to_have_text(STATEMENT)

            page.locator("[data-cy=looker]").first.click()
            modal = page.locator("[data-cy=modal]")
            statement = modal.locator("[data-cy=sidebar-entry-statement]")
            expect(statement).to_have_text(STATEMENT)
            assert statement.evaluate("text => text.scrollWidth <= text.clientWidth")  # not cut short

            photo = modal.locator("canvas[canvas-loaded=true]")
            red, green, blue = np.array(Image.open(io.BytesIO(photo.screenshot())).convert("RGB"), int).T.swapaxes(1, 2)
            person, outline = extent((red > 240) & (green < 20)), extent((red < 50) & (blue - green > 40))
            assert abs(person - outline)[[0, 2, 3]].max() < 10  # its label stands on its top
            assert person[3] - person[1] > 1.8 * (person[2] - person[0])  # upright
            page.screenshot(path=project.folder / "app.png")
        assert elsewhere <= {"csp"}  # the page itself refused them

        os.killpg(process.pid, signal.SIGINT)
        assert (process.wait(PATIENCE), started_by_the_test()) == (0, [])


def accuracy_shown(page, split):
    "What the panel shows for each type: its count of links, and each run's accuracy."
    panel = page.locator("[data-cy=panel-content-humancog_accuracy]")
    expect(panel).to_contain_text(f"Accuracy on {split}")
    rows = [
        [cell.split("\n") for cell in row.locator("td").all_inner_texts()] for row in panel.locator("tbody tr").all()
    ]
    return {first[0]: [int(first[1].split()[0]), *(cell[0] for cell in cells)] for first, *cells in rows}


def accuracy_stored(split, *runs):
    scores = [json.loads((run.folder / "metrics.json").read_text())[split] for run in runs]
    groups = [{"all": score["overall"]} | score["by"]["type"] for score in scores]
    return {name: [each["links"], *(f"{g[name]['accuracy']:.1%}" for g in groups)] for name, each in groups[0].items()}


@pytest.mark.slow
def test_accuracy_by_type_after_a_restart_with_another_split(project, run):
    dice = humancog.train(data=run.manifest.data_folder, model="random", out=project.folder / "dice")
    with chromium() as page:
        with explore(project, "--splits", "test") as (_, url):
            page.goto(url)
            assert accuracy_shown(page, "test") == accuracy_stored("test", run)
            page.locator("[data-cy=checkbox-candidates] input").click()  # which the tab remembers
            page.goto("about:blank")
        with explore(project, "dice", "--splits", "val", "--port", str(urlsplit(url).port)) as (_, url):
            page.goto(url.partition("view=")[0] + url.partition("&")[2])  # all statements, with the boxes of both runs
            assert (
                accuracy_shown(page, "val") == accuracy_stored("val", run, dice) != accuracy_stored("test", run, dice)
            )
            for field in "dice_predicted", "tags", "_label_tags":
                expect(page.locator(f"[data-cy=checkbox-{field}] input")).to_be_checked()


def test_the_notebook_in_jupyterlab(project, run):
    def choose(name, value):
        browser.get_by_label(name, exact=True).select_option(label=value)

    (project.folder / NOTEBOOK.name).write_text(NOTEBOOK.read_text().replace("run = None", "run = 'mine'"))
    with jupyterlab(project.folder, NOTEBOOK.name) as page:
        page.set_viewport_size({"width": 1400, "height": 2400})  # cells out of sight are not drawn
        run_all(page)
        browser, wrong = page.locator(".browser"), mistakes(run, "test")
        expect(browser.locator(".true")).to_have_text(STATEMENT)
        expect(browser.locator(".predicted")).to_have_text(STATEMENT.replace("PERSON0", "PERSON1"))

        before = browser.locator("img").get_attribute("src")
        expect(browser.locator(".objects")).to_contain_text("PERSON0 thing")
        threshold = browser.locator(".widget-slider", has_text="T1").locator(".widget-readout")
        threshold.fill("0.9")
        threshold.press("Enter")
        expect(browser.locator(".objects")).not_to_contain_text("PERSON")
        expect(browser.locator("img")).not_to_have_attribute("src", before)

        choose("Outcome", "mistake")
        expect(browser.locator(".count")).to_have_text(f"of {len(wrong)}")
        browser.get_by_role("button", name="Next").click()
        expect(browser.locator(".about")).to_contain_text(wrong[1])
        choose("Type", MARKUP)
        expect(browser.locator(".about")).to_have_text(f"turned · {MARKUP}")
        expect(browser.locator(".count")).to_have_text("of 1")

        app = page.frame_locator("iframe[title=FiftyOne]")
        expect(app.locator("[data-cy=tag-statement]").first).to_have_text(STATEMENT)
        page.screenshot(path=project.folder / "lab.png")
    assert started_by_the_test() == []


@pytest.mark.slow
def test_papermill_with_the_defaults(project):
    assert "Run left_to_right" in project.papermill("explore").stdout
    assert started_by_the_test() == []


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL], ids=lambda number: number.name)
def test_no_server_outlives_its_user(project, run, ending):
    with explore(project) as (process, _):
        os.killpg(process.pid, ending)
    deadline = time.monotonic() + PATIENCE
    while started_by_the_test() and time.monotonic() < deadline:
        time.sleep(0.2)
    assert started_by_the_test() == []


@pytest.mark.slow
def test_two_apps_share_the_database_and_tags_outlive_a_kill(project, run):
    script = "import humancog, os; app = humancog.explore('mine'); "
    with explore(project) as (process, url):
        again = "app = humancog.explore('mine'); app.dataset.limit(2).tag_samples('odd'); print(app.url, flush=True); "
        other = project.python("-c", script + again + "os.kill(os.getpid(), 9)", check=False)
        assert urlsplit(other.stdout).path == urlsplit(url).path + "-2"  # a twin, so the first App is as it was
        assert "mongod" in [p.name() for p in started_by_the_test()]
        process.kill()
    assert "{'odd': 2}" in project.python("-c", script + "print(app.dataset.count_sample_tags())").stdout
    assert started_by_the_test() == []


OWN_SYSTEM = """
import humancog

@humancog.register("first")
class First(humancog.System):
    Config = humancog.Config

    def score(self, example):
        return self.tensor([-example.scene.people[:, 0]] * len(example.mentions))
"""


def test_a_run_of_ones_own_system_needs_its_file_only_on_other_data(project):
    (project.folder / "first.py").write_text(OWN_SYSTEM)
    demo = small_demo(project.folder)
    demo.save(project.folder / "set")
    replace(demo, splits=demo.splits | {"test": demo.splits["train"]}).save(project.folder / "other")
    script = """
import humancog, subprocess, sys
from humancog.apps.cases import gather
from humancog.systems.registry import systems
subprocess.run([sys.executable, *"-m humancog train --data set --model first.py --out own".split()], check=True)
assert list(gather("own").runs) == ["own"] and "first" not in systems()
assert gather("own", "test", "first.py", data="other").scores["test"]["own"].overall.links
"""
    project.python("-c", script)


def test_nothing_else_imports_fiftyone(project):
    modules = "humancog.cli, humancog.apps.browser, humancog.apps.fiftyone.explore, humancog.benchmark.table"
    project.python("-c", f"import sys, {modules}; assert 'fiftyone' not in sys.modules")
