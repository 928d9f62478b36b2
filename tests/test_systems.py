"""Every system that learns does learn, and takes a step at the paper's sizes."""

from pathlib import Path

import pytest
import torch

import humancog
from humancog.data.build import small_demo
from humancog.data.demo import PROPS, write_demo
from humancog.evaluation.inference import prepare
from humancog.evaluation.metrics import accuracy
from humancog.features.precomputed import write_stand_ins
from humancog.systems.layers.bert import FromBert, bert_config
from humancog.systems.registry import preset_config, systems
from humancog.training.loop import take_step, trainer_for

pytestmark = pytest.mark.slow
FROM_BERT = [name for name, kind in systems().items() if issubclass(kind, FromBert)]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("systems")
    (folder / "settings.ini").write_text("[humancog]\nstore = store\n")
    return folder


@pytest.mark.parametrize(
    "model, steps", [("ban-lstm", 150), ("ban-bert", 150), ("vlbert", 250), ("uniter", 250), ("villa", 250)]
)
def test_it_beats_chance_on_the_demo(demo, monkeypatch, model, steps):
    monkeypatch.chdir(demo)
    figure = humancog.train(model=model, steps=steps, validations=1).metrics["test"].overall
    print(model, figure)
    assert figure.low > figure.chance + 0.15


def test_aligned_learns_on_a_small_demo(demo, monkeypatch):
    monkeypatch.chdir(demo)
    settings = {"model": "aligned", "preset": "demo", "data": write_demo(demo / "few", scenes=80)}
    before, after = (humancog.train(**settings, steps=steps).metrics["test"].overall for steps in (0, 200))
    print("aligned", before, after)
    assert after.low > after.chance + 0.15 and after.accuracy > before.accuracy


def test_without_context_objects_the_props_are_a_guess(demo, monkeypatch):
    monkeypatch.chdir(demo)
    run = humancog.train(max_objects=0, steps=300, validations=1)
    data = run.dataset()
    pairs = [pair for pair in zip(data.splits["test"], run.predictions(data, "test")) if len(pair[0].links) == 1]
    prop_words = {"rains", "rain", "birthday", "guide", "dark", "candle", *PROPS}
    props, poses = ([pair for pair in pairs if bool(prop_words & set(pair[0].statement)) == kind] for kind in (1, 0))
    print("props", accuracy(props), "poses", accuracy(poses))
    assert accuracy(props).low < accuracy(props).chance and accuracy(poses).accuracy > 0.85


@pytest.mark.parametrize("preset, width", [("base", 768), ("large", 1024)])
@pytest.mark.parametrize("model", FROM_BERT)
def test_a_step_at_full_size(tmp_path, model, preset, width):
    """With random weights, on stand-ins for UNITER's features. The large BERTs are base's, made as large."""
    data, name = small_demo(tmp_path, scenes=4), preset_config(model, preset).bert
    places = {"store": str(tmp_path / "store"), "features": str(tmp_path / "img_db")}
    cfg = preset_config(model, preset, bert=name.replace("large", "base"), batch_tokens=20, **places)
    write_stand_ins(data.samples, data.images, Path(cfg.features))
    config = bert_config(cfg)
    if "large" in name:
        config.update(
            {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "intermediate_size": 4096}
        )
    assert config.hidden_size == width or model == "ban-lstm"

    system = systems()[model].blank(cfg, config, 2048)
    before = [weight.detach().sum() for weight in system.parameters()]
    trainer = trainer_for(system, prepare(data.samples[:2], data.images, cfg))
    losses = take_step(trainer, trainer.steps.make(400))
    assert torch.isfinite(losses["loss"])
    assert sum(old != new.sum() for old, new in zip(before, system.parameters())) > 0.8 * len(before)
