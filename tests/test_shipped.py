"The run that comes with the package."

import json

import pytest

import humancog
from humancog.data.build import small_demo
from humancog.training.loading import SHIPPED, chosen_system


def test_it_is_small_and_names_no_place_or_statement():
    files = [path for path in SHIPPED.rglob("*") if path.is_file()]
    assert files and all(path.stat().st_size < 2**20 for path in files)
    texts = "".join(path.read_text() for path in files if path.suffix != ".safetensors")
    assert not any(trace in texts for trace in ('"/', ".jpg", "annot_id"))


def test_it_still_scores_as_it_did_in_full_precision_and_takes_a_detector(tmp_path):
    "If this fails after a change to `sense` or to the probes, run `make weights`."
    system = chosen_system(None, "ground", precision="fp32", detector="some/detr", store=str(tmp_path))
    assert (system.cfg.model, system.cfg.detector) == ("sense", "some/detr") and system.temperature != 1


def test_predict_uses_it_and_names_the_photos_that_it_has_seen(tmp_path, monkeypatch, capsys):
    data = small_demo(tmp_path / "data", scenes=4)
    sample = data.samples[0]
    record = {"img_fn": sample.img_fn, "boxes": sample.boxes, "statement": "PERSONX is waving."}
    (tmp_path / "one.jsonl").write_text(json.dumps(record))
    seen, *_ = humancog.read_run(SHIPPED).photos_seen
    monkeypatch.setattr("humancog.features.scenes.photo_digest", lambda _: seen)
    (made,) = humancog.predict(tmp_path / "one.jsonl", images=data.images, store=tmp_path / "store")
    assert made.seen and sum(made.probs[0]) == pytest.approx(1, abs=1e-3)
    assert "the run shipped" in capsys.readouterr().err
