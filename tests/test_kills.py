"""Each long job is killed at seeded moments, or runs out of disk, and still ends with the results of an unbroken one.

A moment is the n-th call of a function that marks the job's progress, plus a share of the time between two calls. The
job is held at the next call until the kill lands, so nothing depends on the machine's speed.

Run as a script, this file is one process of a job that has several.
"""

import json
import os
import pkgutil
import random
import re
import resource
import shutil
import signal
import sys
import threading
import time
from dataclasses import astuple, dataclass
from itertools import count
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from notebook_plugin import FORKS
from safetensors.numpy import load_file

from humancog.cli import main
from humancog.core.errors import InputError
from humancog.data.build import open_data
from humancog.data.dataset import read_dataset
from humancog.data.demo import write_demo
from humancog.data.photos import open_photo
from humancog.data.reviews import read_verdicts, save_answer
from humancog.features.store import find
from humancog.systems.registry import preset_config

slow = pytest.mark.slow
PATIENCE = 900  # seconds after which a job counts as hung
STEPS = 36  # a state is saved after every third
STEP, ENTRY, FILE = "humancog.training.loop.take_step", "humancog.features.store.StoreWriter.add", "os.fsync"


@dataclass(frozen=True)
class Moment:
    marker: str  # the function whose calls are progress
    call: int = 0  # 0 is never
    delay: float = 0.0
    room: int = 0  # if given, the job is not killed, but no file can grow past this many bytes


def moment(seed, marker, first, last):
    rng = random.Random(seed)
    return Moment(marker, rng.randint(first, last), rng.uniform(0, 1.2))


def perform(job, arguments, when, victim):
    function, calls, times = pkgutil.resolve_name(when.marker), count(1), [time.monotonic()]

    def progress(*args, **kwargs):
        if when.marker == STEP and args[0].system.cfg.steps != STEPS:  # the probe of the code, and not the run
            return function(*args, **kwargs)
        call = next(calls)
        times.append(time.monotonic())
        os.write(1, b"<progress>")
        if call == when.call and when.room:
            resource.setrlimit(resource.RLIMIT_FSIZE, (when.room, when.room))
        elif call == when.call:
            delay = when.delay * min(times[-1] - times[-2], 1)
            threading.Timer(delay, os.kill, (victim, signal.SIGKILL)).start()
        elif call > when.call > 0 and not when.room:
            time.sleep(2 * PATIENCE)
        return function(*args, **kwargs)

    with (
        patch(when.marker, progress),
        patch("humancog.training.resuming.SOONEST", 0),  # these jobs are too quick to be worth saving
        patch("humancog.features.store.StoreWriter.patience", 0),
    ):
        sys.exit(job(arguments))


def forked(folder, log, job, arguments, when):
    import torch

    os.environ.update(CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1")
    torch.set_num_threads(1)
    os.chdir(folder)
    with log.open("a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    perform(job, arguments, when, os.getpid())


class Job:
    """`job(arguments)` in a process of its own, with `folder` as its project."""

    numbers = count()

    def __init__(self, folder, arguments, when, job=main):
        self.log = folder / f"{next(self.numbers)}.log"
        self.process = FORKS.Process(target=forked, args=(folder, self.log, job, [*map(str, arguments)], when))
        self.process.start()

    def ends(self, status=0):
        self.process.join(PATIENCE)
        found = self.process.exitcode
        self.process.kill()
        self.output = self.log.read_text()
        self.progress = self.output.count("<progress>")
        assert found == status, self.output[-4000:]
        return self

    def is_killed(self):
        return self.ends(-signal.SIGKILL)

    def runs_out_of_disk(self):
        assert re.search("humancog: There is no room to write .* Free some space", self.ends(2).output)
        assert "Traceback" not in self.output


def files(folder):
    """The content of each file. The empty room of a draft that had not begun may outlive its job by a minute."""
    found = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in found.items() if not name.endswith(".part/.lock")}


# Training


def save_tiny_bert(arguments):
    from transformers import AutoTokenizer, BertConfig, BertModel

    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2}
    BertModel(BertConfig(**sizes)).save_pretrained("bert")
    AutoTokenizer.from_pretrained(preset_config("context", "demo").bert).save_pretrained("bert")
    return main(arguments)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A project with a tiny model, a filled store and the run `unbroken`."""
    folder = tmp_path_factory.mktemp("home")
    write_demo(folder / "data/demo", scenes=12)
    settings = {"store": folder / "store", "bert": folder / "bert", "steps": STEPS, "batch_tokens": 120, "lr": 0.003}
    settings |= {"dropout": 0.1, "feature_dropout": 0.1, "precision": "fp32"}
    (folder / "settings.ini").write_text("[humancog]\n" + "".join(f"{n} = {v}\n" for n, v in settings.items()))
    assert Job(folder, ["train", "--out=unbroken"], Moment(STEP), save_tiny_bert).ends().progress == STEPS
    return folder


def assert_same_run(one, other):
    def content(folder):
        found = files(folder)
        found["history.jsonl"] = [json.loads(line) | {"seconds": 0} for line in found["history.jsonl"].splitlines()]
        found["config.json"] = json.loads(found["config.json"]) | {"out": None}
        found["run.json"] = json.loads(found["run.json"]) | {"commit": None, "token": None}
        return found

    ours, theirs = content(one), content(other)
    assert [name for name in ours | theirs if ours.get(name) != theirs.get(name)] == []


def resumed_after(job):
    return int(re.search(r"Going on after step (\d+)", job.output)[1])


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=slow) for seed in (1, 2, 3))])
def test_training_goes_on_after_a_kill(home, tmp_path, seed):
    command, when = ["train", "--out", tmp_path], moment(seed, STEP, 7, STEPS - 1)
    Job(home, command, when).is_killed()
    assert not (tmp_path / "run.json").exists()

    again = Job(home, command, Moment(STEP)).ends()
    assert when.call - 6 <= resumed_after(again) == STEPS - again.progress  # one state may have been half written
    assert_same_run(tmp_path, home / "unbroken")


@slow
@pytest.mark.parametrize("seed", [0, 1])
def test_training_survives_kills_while_it_writes(home, tmp_path, seed):
    command, rng = ["train", "--out", tmp_path], random.Random(seed)
    for _ in range(2):  # while a state is written
        Job(home, command, moment(rng.random(), FILE, 4, 7)).is_killed()
    Job(home, command, moment(rng.random(), "humancog.training.saving.write_json", 2, 3)).is_killed()  # and the run
    assert Job(home, command, Moment(STEP)).ends().progress <= 3
    assert_same_run(tmp_path, home / "unbroken")


@slow
def test_training_goes_on_after_a_full_disk_and_is_kept_from_other_settings(home, tmp_path):
    command = ["train", "--out", tmp_path]
    Job(home, command, Moment(STEP, 14, room=100_000)).runs_out_of_disk()
    kept = files(tmp_path)
    assert "an unfinished run that differs in lam" in Job(home, [*command, "--lam=0.5"], Moment(STEP)).ends(2).output
    assert files(tmp_path) == kept

    assert resumed_after(Job(home, command, Moment(STEP)).ends()) in (9, 12)
    assert_same_run(tmp_path, home / "unbroken")


@slow
def test_two_jobs_on_one_run_train_it_once(home, tmp_path):
    jobs = [Job(home, ["train", "--out", tmp_path], Moment(STEP)) for _ in range(2)]
    assert sorted(job.ends().progress for job in jobs) == [0, STEPS]
    assert_same_run(tmp_path, home / "unbroken")


def in_two_processes(arguments):
    from humancog.training.launching import launch

    launch([__file__, str(os.getpid()), *arguments], 2)


@slow
def test_two_processes_die_with_their_job_and_go_on(home, tmp_path):
    def job(out, when):
        return Job(home, [json.dumps(astuple(when)), "train", "--out", tmp_path / out], Moment(STEP), in_two_processes)

    job("unbroken", Moment(STEP)).ends()
    job("killed", moment(0, STEP, 7, STEPS - 1)).is_killed()  # a process that outlived it would keep the lock
    again = job("killed", Moment(STEP)).ends()
    assert again.progress == 2 * (STEPS - resumed_after(again))
    assert_same_run(tmp_path / "killed", tmp_path / "unbroken")


def edit(path, pattern, new):
    path.write_text(re.sub(pattern, new, path.read_text(), count=1))


@slow
@pytest.mark.parametrize("change", ["photo", "box", "statement", "model"])
def test_a_changed_input_gets_neither_the_finished_run_nor_old_features(home, tmp_path, change):
    copy = shutil.copytree(home, tmp_path / "copy")
    sample, flags = open_data(None, copy / "data").splits["train"][0], []
    photo = copy / "data/demo/vcr1images" / sample.img_fn
    if change == "photo":
        open_photo(photo).convert("L").save(photo)
    elif change == "box":
        edit(photo.with_suffix(".json"), r"\d+(?=,)", lambda x1: str(int(x1[0]) + 1))
    elif change == "statement":
        edit(copy / "data/demo/train.jsonl", '"put"', '"lay"')
    else:
        flags = ["--encoder=timm/resnet50.a1_in1k"]

    refused = Job(copy, ["train", "--out=unbroken", *flags], Moment(STEP)).ends(2)
    assert (
        "holds a run that differs in " + {"photo": "photos", "model": "encoder"}.get(change, "data") in refused.output
    )
    assert files(copy / "unbroken") == files(home / "unbroken")

    extracted = Job(copy, ["extract", "--store", copy / "store", *flags], Moment(ENTRY)).ends().progress
    everything = len(features(home / "store"))
    assert extracted == {"photo": 1 + len(sample.boxes), "box": 1, "statement": 0, "model": everything}[change]


# Extraction


def features(store):
    (folder,) = {shard.parent for shard in store.glob("*/*.safetensors")}
    keys = {key.tobytes().hex() for path in folder.glob("*.safetensors") for key in load_file(path)["keys"]}
    return {key: entry.read("features") for key, entry in find(folder, keys).items()}


def assert_same_features(store, home):
    ours, theirs = features(store), features(home / "store")
    assert ours.keys() == theirs.keys()
    for key in ours:
        np.testing.assert_allclose(ours[key], theirs[key], atol=1e-3, rtol=2e-3)  # a photo's rest is a smaller batch


@slow
@pytest.mark.parametrize("seed", [0, 1])
def test_extraction_goes_on_after_a_kill_and_a_full_disk(home, tmp_path, seed):
    command, entries = ["extract", "--store", tmp_path], len(features(home / "store"))
    when = moment(seed, ENTRY, 3, entries // 2)
    Job(home, command, when).is_killed()
    assert len(features(tmp_path)) >= when.call - 1
    Job(home, command, Moment(ENTRY, 3, room=3000)).runs_out_of_disk()

    stored = len(features(tmp_path))
    assert Job(home, command, Moment(ENTRY)).ends().progress == entries - stored > 0
    assert_same_features(tmp_path, home)
    assert not [name for name in files(tmp_path) if ".part" in name]


@slow
def test_two_jobs_share_a_store(home, tmp_path):
    for job in [Job(home, ["extract", "--store", tmp_path], Moment(ENTRY)) for _ in range(2)]:
        job.ends()
    assert_same_features(tmp_path, home)


# Building and reviewing


@slow
@pytest.mark.parametrize("call", [1, 2, 3, 4])
def test_a_build_that_is_killed_is_not_read_and_is_done_again(home, tmp_path, call):
    command = ["build", home / "data/demo", "--out", tmp_path]
    Job(home, command, moment(call, FILE, call, call)).is_killed()
    with pytest.raises(InputError, match=r"did not finish|No such file"):
        read_dataset(tmp_path)

    assert main([*map(str, command)]) == 0
    assert files(tmp_path) == files(open_data(None, home / "data").folder)


@slow
def test_a_build_goes_on_after_a_full_disk(home, tmp_path):
    command = ["build", home / "data/demo", "--out", tmp_path]
    Job(home, command, Moment(FILE, 1, room=3000)).runs_out_of_disk()
    assert main([*map(str, command)]) == 0
    assert files(tmp_path) == files(open_data(None, home / "data").folder)


def draw_and_build(arguments):
    open_data(write_demo(Path("data/demo"), scenes=12), Path("data"))


@slow
@pytest.mark.parametrize("calls", [(2, 11), (13, 16)], ids=["drawing", "building"])
def test_the_demo_is_drawn_and_built_whole_or_not_at_all(home, tmp_path, monkeypatch, calls):
    Job(tmp_path, [], moment(0, FILE, *calls), draw_and_build).is_killed()
    assert not list(tmp_path.glob("data/built/[!.]*")) and list(tmp_path.rglob("*.part"))

    monkeypatch.chdir(tmp_path)
    draw_and_build([])
    assert files(tmp_path / "data/demo") == files(home / "data/demo")
    assert open_data(None, tmp_path / "data").splits == open_data(None, home / "data").splits
    assert not [name for name in files(tmp_path) if ".part" in name]


def review(arguments):
    data, folder = map(Path, arguments)
    samples = read_dataset(data).samples
    for sample, verdicts in zip(samples, read_verdicts(folder, samples)):
        if not verdicts:
            save_answer(folder, "Zoë", sample, list(sample.persons))


@slow
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_a_review_loses_one_answer_at_most(home, tmp_path, seed):
    data = open_data(None, home / "data")
    when = moment(seed, FILE, 2, len(data.samples) - 5)
    Job(home, [data.folder, tmp_path], when, review).is_killed()
    assert sum(map(bool, read_verdicts(tmp_path, data.samples))) >= when.call - 1

    review([data.folder, tmp_path])
    said = [list(verdicts.values()) for verdicts in read_verdicts(tmp_path, data.samples)]
    assert said == [[list(sample.persons)] for sample in data.samples]
    assert len(files(tmp_path)) == 1


if __name__ == "__main__":
    perform(main, sys.argv[3:], Moment(*json.loads(sys.argv[2])), victim=int(sys.argv[1]))
