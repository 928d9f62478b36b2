"""Edit a copy of the package as a researcher would, and see which of the features that 0.1.0 stored are made again."""

import json
import shutil
from pathlib import Path

import pytest

import humancog

RELEASED = Path(__file__).parent / "fixtures/0.1.0"
JOB = """
import json, sys
from pathlib import Path
from safetensors.numpy import load_file
from humancog.core.config import FeatureConfig
from humancog.data.sample_files import read_samples
from humancog.features.editions import features_identity
from humancog.features.prompts import Prompts
from humancog.features.scenes import plain_scenes, with_features

detector, encoder = sys.argv[1:]
cfg = FeatureConfig(detector=detector, encoder=encoder, store="store", precision="fp32")
samples, images = read_samples(Path("dataset/test.jsonl"))[:1], Path("demo/vcr1images")
before, prompts = set(Path("store").glob("*/*.safetensors")), "siglip" in encoder
(scene,) = with_features(plain_scenes(samples, images), samples, images, cfg)
if prompts:
    Prompts(cfg).store(["A hat"])
made = sum(len(load_file(path)["keys"]) for path in set(Path("store").glob("*/*.safetensors")) - before)
print(json.dumps([features_identity(cfg, prompts), made, len(scene.people), "transformers" in sys.modules]))
"""


class Copy:
    """A project with the released files, which imports its own copy of the package."""

    def __init__(self, project):
        self.project, self.models = project, ["given", "timm/resnet18.a1_in1k"]
        shutil.copytree(RELEASED, project.folder, dirs_exist_ok=True)
        shutil.copytree(Path(humancog.__file__).parent, project.folder / "humancog")

    def edit(self, module, old, new):
        path = self.project.folder / f"humancog/features/{module}.py"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def job(self):
        """The features' identity, and how many entries were made."""
        identity, made, self.people, self.loaded = json.loads(self.project.python("-c", JOB, *self.models).stdout)
        return identity, made


@pytest.fixture
def copy(project):
    return Copy(project)


def test_a_comment_keeps_the_store_and_a_change_does_not(copy):
    copy.edit("pixels", "    def normalise(", "    # A comment.\n    def normalise(")
    assert copy.job() == ("", 0)
    assert copy.job() == ("", 0) and not copy.loaded  # a fully stored job loads no model

    copy.edit("encoders", "output.pooler_output.flatten(1)", "cells.amax(1)")
    identity, made = copy.job()
    assert identity and made == copy.people + 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "edit",
    [
        ("pixels", "(255 * torch.tensor(", "(250 * torch.tensor("),
        ("regions", "(x1, y1, x2, y2))", "(x1, y1, x2 - 1, y2))"),
        ("pixels", 'timm["interpolation"].upper()', '"NEAREST"'),
    ],
)
def test_a_released_store_is_not_served_to_changed_code(copy, edit):
    module, old, new = edit
    copy.edit(module, old, new)
    identity, made = copy.job()
    assert identity and made == copy.people + 1
    copy.edit(module, "import numpy as np", "import numpy as np  # a comment")
    assert copy.job() == (identity, 0)
    copy.edit(module, new, old)
    assert copy.job() == ("", 0)


@pytest.mark.slow
def test_a_change_to_one_stage_keeps_the_others(copy):
    copy.models = ["facebook/detr-resnet-50", "google/siglip2-base-patch16-224"]
    assert copy.job() == ("", copy.people + 2)
    copy.edit("detectors", 'r["scores"].numpy()', 'r["scores"].numpy() ** 0.9')
    detector, made = copy.job()
    assert detector and made == 1  # the context
    copy.edit("encoders", "text.lower()", "text")
    both, made = copy.job()
    assert both.startswith(f"{detector}-") and made == 1  # the prompt
