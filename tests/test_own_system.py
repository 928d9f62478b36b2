"""A researcher's own system, as docs/own.md builds it."""

import json
import re
from pathlib import Path

import pytest
import torch

import humancog
from humancog.systems.registry import systems

PAGE = (Path(__file__).parents[1] / "docs/own.md").read_text()
MINE = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
BRIEF = {"steps": 4, "validations": 1}
ONLY_SCORE = """
import humancog

@humancog.register("rightmost")
class Rightmost(humancog.System):
    def score(self, example):
        return {}
"""


@pytest.fixture(autouse=True)
def with_my_file(small_project, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(small_project.folder)
    Path("settings.ini").write_text(f"[humancog]\nstore = {tmp_path_factory.getbasetemp()}/store")  # one for all
    monkeypatch.setattr("humancog.systems.registry._SYSTEMS", systems())
    Path("mine.py").write_text(MINE)


def test_the_pages_system_learns_and_needs_its_file_to_be_applied(project):
    run = humancog.train(model="mine.py", hidden=16, steps=60, out="run")
    losses = [line["loss"] for line in run.history]
    assert sum(losses[-10:]) < sum(losses[:10]) / 2
    assert run.settings["hidden"] == 16

    predict = "predict", run.dataset().folder / "test.jsonl", "--run", "run", "--out", "mine.jsonl"
    assert "defined in mine.py" in project.humancog(*predict, check=False).stderr
    project.humancog(*predict, "--model", "mine.py")
    assert Path("mine.jsonl").read_text() == Path("run/predictions/test.jsonl").read_text()


def test_an_edit_makes_a_new_run_and_a_comment_does_not():
    first = humancog.train(model="mine.py", **BRIEF)
    Path("mine.py").write_text(MINE + "# A comment\n")
    assert humancog.train(model="mine.py", **BRIEF).folder == first.folder
    Path("mine.py").write_text(MINE.replace("return self.words", "return -self.words"))
    assert humancog.train(model="mine.py", **BRIEF).folder != first.folder


def test_frozen_and_shared_weights_are_kept_and_its_setting_is_read_from_settings_ini():
    frozen = "cfg.hidden).requires_grad_(False)\n        self.again = self.words"
    Path("mine.py").write_text(MINE.replace("4096, cfg.hidden)", f"4096, {frozen}"))
    Path("settings.ini").write_text(Path("settings.ini").read_text() + "\nhidden = 4")
    run = humancog.train(model="mine.py", **BRIEF)
    assert run.settings["hidden"] == 4
    torch.manual_seed(1)
    assert humancog.evaluate(run).score == run.metrics["test"]


def test_no_run_starts_from_one_of_other_sizes_or_other_code():
    parent = humancog.train(model="mine.py", **BRIEF)
    with pytest.raises(humancog.InputError, match="keeps the sizes"):
        humancog.train(model="mine.py", weights=parent.folder, hidden=4, **BRIEF)
    Path("mine.py").write_text(MINE.replace("return self.words", "return -self.words"))
    with pytest.raises(humancog.InputError, match="code that computes other"):
        humancog.train(model="mine.py", weights=parent.folder, folds=2, **BRIEF)


def test_a_system_may_write_nothing_but_how_to_score():
    Path("rightmost.py").write_text(ONLY_SCORE.format("example.scene.people[:, 0]"))
    samples = humancog.dataset().splits["test"]
    made = humancog.predict(humancog.dataset().folder / "test.jsonl", model="rightmost.py", preset="demo")
    assert all(s.boxes[p.boxes[0]][0] == max(box[0] for box in s.boxes) for s, p in zip(samples, made))


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        ("[1.0]", "`score` gave the shape"),
        ("example.scene.people[:, 0] * len(example.origin)", "depend on the names of the files"),
    ],
)
def test_a_wrong_or_leaking_system_is_refused(scores, message):
    Path("rightmost.py").write_text(ONLY_SCORE.format(scores))
    with pytest.raises(humancog.InputError, match=message):
        humancog.train(model="rightmost.py")


def test_a_run_cannot_name_a_file_to_be_run():
    run = humancog.train(model="big-to-small", out="run")
    Path("theirs.py").write_text("open('it ran', 'w')")
    Path("run/config.json").write_text(json.dumps(run.settings | {"model": "theirs.py"}))
    with pytest.raises(humancog.InputError, match="There is no model"):
        humancog.evaluate("run", data=run.dataset().folder)
    assert not Path("it ran").exists()


@pytest.mark.slow
def test_a_class_of_a_notebook_or_script_trains_in_two_processes(project):
    script = MINE + "\nprint(humancog.train(model='mine', hidden=8, processes=2, steps=4).manifest.hardware)"
    assert "2 × " in project.python("-c", script).stdout
