"""What a release wrote, every later release must open. fixtures/README.md says how it was made."""

import json
import shutil
from pathlib import Path
from unittest.mock import patch

import msgspec
import numpy as np
import pytest
from safetensors.numpy import load_file

import humancog
from humancog.data.reviews import read_verdicts, save_answer
from humancog.evaluation.predictions import read_predictions
from humancog.features.store import find
from humancog.systems.registry import system_named

FIXTURES = Path(__file__).parent / "fixtures"
RUNS = [("0.1.0", "run")] + [
    ("0.2.0", f"runs/{name}") for name in ("context", "ban-lstm", "big-to-small", "aligned", "vlm")
]
CONTEXT = {"data": "dataset", "preset": "demo", "bert": "bert", "steps": 20, "lr": 3e-3, "validations": 2}


@pytest.fixture
def release(request, project, monkeypatch):
    """Works in a copy of what a release wrote."""
    shutil.copytree(FIXTURES / request.param, project.folder, dirs_exist_ok=True)
    monkeypatch.chdir(project.folder)


def of_releases(*names):
    return pytest.mark.parametrize("release", names, indirect=True)


each_release = of_releases("0.1.0", "0.2.0")
each_run = pytest.mark.parametrize(("release", "folder"), RUNS, indirect=["release"])


def written(name):
    return json.loads(Path(name).read_text())


def holds(opened, content, but=()):
    """Whether what was opened has every value of a file's content. It may have newer fields too."""
    if isinstance(content, dict):
        fields = json.loads(msgspec.json.encode(opened))
        return all(name in fields and holds(fields[name], content[name], but) for name in content.keys() - but)
    return opened == content


@each_release
def test_the_data_set_opens_whole(release):
    data = humancog.read_dataset("dataset")
    assert {written(path)["inputs"]["data"] for path in Path().glob("**/run.json")} == {data.fingerprint}
    assert holds(data.report, written("dataset/report.json") | {"images": str(data.images)})
    assert data.images.samefile("demo/vcr1images")


@each_run
def test_the_run_opens_whole(release, folder):
    run, settings, metrics = (
        humancog.read_run(folder),
        written(f"{folder}/config.json"),
        written(f"{folder}/metrics.json"),
    )
    assert run.settings == settings
    assert all(settings.get(name, value) == value for name, value in vars(run.config).items() if name != "steps")
    assert holds(run.manifest, written(f"{folder}/run.json"))
    assert holds(run.metrics, metrics)
    assert [line["step"] for line in run.history] == list(range(1, run.config.steps + 1))
    for split in "val", "test":
        assert len(run.predictions(run.dataset(), split)) == run.metrics[split].overall.statements
        again = humancog.score(f"{folder}/predictions/{split}.jsonl", f"dataset/{split}.jsonl")
        assert holds(again, metrics[split], but={"low", "high"})  # intervals on a few links have become wider


def assert_predicts_as_it_did(folder, **settings):
    then = read_predictions(f"{folder}/predictions/test.jsonl", humancog.read_samples("dataset/test.jsonl"))
    now = humancog.predict("dataset/test.jsonl", folder, precision="fp32", **settings)
    assert [made.boxes for made in now] == [made.boxes for made in then]
    for new, old in zip(now, then):
        np.testing.assert_allclose(new.probs, old.probs, atol=2e-3)


@each_run
def test_the_run_predicts_what_it_predicted(release, folder, capfd):
    assert_predicts_as_it_did(folder)
    assert "photos" not in capfd.readouterr().err  # the released store served, and nothing was extracted


@of_releases("0.1.0")
def test_features_that_are_made_anew_serve_an_old_run(release):
    assert_predicts_as_it_did("run", store="empty")
    assert humancog.evaluate("run", "train").seen == len(written("run/trained_on.json"))


@of_releases("0.2.0")
def test_an_old_run_is_found_under_its_old_name(release):
    old = Path("runs/context").rename("runs/demo-context-demo-steps20-0123abcd")
    assert humancog.train(**CONTEXT).folder.samefile(old)


@of_releases("0.2.0")
def test_an_old_run_is_not_applied_by_code_that_scores_otherwise(release):
    kind = system_named("context")
    forward = kind.forward

    def negated(self, batch):
        output = forward(self, batch)
        output.scores = (-output.scores).where(output.scores.isfinite(), output.scores)
        return output

    with patch.object(kind, "forward", negated), pytest.raises(humancog.InputError, match="other probabilities"):
        humancog.evaluate("runs/context")


@of_releases("0.2.0")
def test_a_killed_run_goes_on_to_the_same_losses(release, capfd):
    run = humancog.train(**CONTEXT, out="runs/killed", precision="fp32")
    assert "an unfinished run goes on" in capfd.readouterr().err
    losses = [[line["loss"] for line in each.history] for each in (run, humancog.read_run("runs/context"))]
    np.testing.assert_allclose(*losses, rtol=1e-3)


@of_releases("0.2.0")
def test_a_seeded_run_has_the_losses_that_it_had(release):
    run = humancog.train(**CONTEXT, out="again", precision="fp32")
    losses = [[line["loss"] for line in each.history] for each in (run, humancog.read_run("runs/context"))]
    np.testing.assert_allclose(*losses, rtol=1e-3)


@each_release
def test_the_store_opens_whole(release):
    shards = list(Path("store").glob("*/*.safetensors"))
    assert shards
    for shard in shards:
        tensors = load_file(shard)
        keys = [key.tobytes().hex() for key in tensors["keys"]]
        entries = find(shard.parent, set(keys))
        for column in "boxes", "scores", "features":
            opened = np.concatenate([getattr(entries[key], column) for key in keys])
            np.testing.assert_array_equal(opened, tensors[column])


@of_releases("0.1.0")
def test_the_review_opens_whole_and_can_go_on(release):
    samples, review = humancog.read_samples("dataset/test.jsonl"), Path("review")
    verdicts = [[said[reviewer] for reviewer in sorted(said)] for said in read_verdicts(review, samples)]
    assert verdicts == [["ambiguous", "unreadable"], [[0], [1]], [[1], [1]], [[0, 1], [0, 1]]]
    found = humancog.findings(samples, review)
    assert (found.reviewers, found.agreement, found.ambiguous, found.human.accuracy) == (2, 0.75, 0.25, 0.8)

    save_answer(review, "Made Up Two", samples[1], [0])
    assert humancog.findings(samples, review).agreement == 1


@of_releases("0.2.0")
def test_the_later_review_opens_whole(release):
    samples = humancog.read_samples("dataset/test.jsonl")
    verdicts = [[said[reviewer] for reviewer in sorted(said)] for said in read_verdicts(Path("review"), samples)]
    assert verdicts == [["ambiguous", samples[0].persons]] + [[s.persons, s.persons] for s in samples[1:]]


@each_release
def test_runs_are_compared_at_their_stored_accuracies(release):
    folders = sorted(path.parent for path in Path().glob("**/run.json"))
    stored = [written(folder / "metrics.json")["test"]["overall"]["accuracy"] for folder in folders]
    assert [score.overall.accuracy for score in humancog.compare(folders).scores.values()] == pytest.approx(stored)
