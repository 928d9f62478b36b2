"""`served`, as a user meets it: against a mock for each way in which servers fail, and against a real one."""

import json
import socket
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import pytest
from mock_server import completion, error, left_to_right, picture_of, serving, text_of

import humancog
from humancog.apps.cases import gather
from humancog.apps.ground_widget import Ask
from humancog.cli import main
from humancog.core.errors import InputError
from humancog.data.build import small_demo
from humancog.data.sample import left_to_right as box_order
from humancog.data.sample_files import encode_samples
from humancog.evaluation.leaks import check_for_leaks
from humancog.training.loading import chosen_system

KEY = "sk-a-secret-of-this-test"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return small_demo(tmp_path_factory.mktemp("demo"))


@pytest.fixture
def samples(project, data, monkeypatch):
    """Six different statements in some.jsonl, in a project that is the working directory."""
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    chosen = list({sample.words: sample for sample in data.samples}.values())[:6]
    Path("some.jsonl").write_bytes(encode_samples(chosen))
    return chosen


@pytest.fixture
def predict(samples, data):
    return partial(humancog.predict, "some.jsonl", images=data.images, model="served", vlm="a-model", vlm_size=128)


def kept():
    return list(Path("store").rglob("*.json"))


def everything_written():
    return b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())


def test_replies_become_predictions_and_are_asked_once(predict, samples, capsys):
    with serving() as mock:
        made = predict(endpoint=mock.url)
        assert "600 tokens read and 30 written" in capsys.readouterr().err
        count = len(mock.received)
        assert predict(endpoint=mock.url) == made == predict() and len(mock.received) == count
    for sample, prediction in zip(samples, made, strict=True):
        assert prediction.boxes == [box_order(sample)[person] for person in sample.mentions]
        assert prediction.reason == "they stand in that order."
        assert all(0.59 < sure < 0.67 for sure in prediction.confidences()) and prediction.probs


def test_only_the_picture_and_the_statement_are_sent(predict, samples, data):
    with serving() as mock:
        predict(endpoint=mock.url, out="made.jsonl")
        sent = json.dumps(mock.received)
        assert max(picture_of(mock.statements[0]).size) == 128
        assert all(name not in sent for sample in samples for name in (sample.annot_id, Path(sample.img_fn).stem))
        check_for_leaks(chosen_system(None, model="served", vlm="a-model", endpoint=mock.url), samples[:2], data.images)
    assert f"Bearer {KEY}" in sent and KEY.encode() not in everything_written()


def test_nothing_is_sent_without_an_endpoint(predict, monkeypatch):
    with serving() as mock:
        monkeypatch.setenv("OPENAI_BASE_URL", mock.url)
        with pytest.raises(InputError, match="Give `endpoint`"):
            predict()
    assert not mock.received


def test_a_redirect_is_not_followed(predict):
    with serving() as other, serving(gate=lambda _: (307, "", ("Location", f"{other.url}/chat/completions"))) as mock:
        with pytest.raises(InputError, match="HTTP 307"):
            predict(endpoint=mock.url)
        assert not other.received


def test_requests_are_on_their_way_together(predict):
    three = threading.Barrier(3, timeout=60)

    def answer(body):
        three.wait()
        return left_to_right(body)

    with serving(answer=answer) as mock:
        assert len(predict(endpoint=mock.url, concurrency=3, retries=0)) == 6


def refusing(*names):
    return lambda body: next((error(400, f"Unsupported parameter: {name}") for name in names if name in body), None)


@pytest.mark.parametrize(
    "behaviour",
    [
        {"answer": partial(left_to_right, logprobs=False)},
        {"gate": refusing("logprobs")},
        {"gate": refusing("logprobs", "temperature", "max_tokens")},
    ],
    ids=["dropped", "refused", "a reasoning model"],
)
def test_without_logprobs_there_are_answers_and_no_probabilities(predict, behaviour):
    with serving(**behaviour) as mock:
        made = predict(endpoint=mock.url, out="made.jsonl")
    assert all(prediction.probs is None and None not in prediction.boxes for prediction in made)
    assert humancog.score("made.jsonl", "some.jsonl").reliability is None


@pytest.mark.parametrize("passing", [error(429, "Slow down"), error(503, "Loading"), (None, "")], ids=str)
def test_a_passing_failure_is_tried_again(predict, passing):
    failures = [passing]
    with serving(answer=lambda body: failures.pop() if failures else left_to_right(body)) as mock:
        assert all(None not in prediction.boxes for prediction in predict(endpoint=mock.url, concurrency=1))
    assert len(mock.statements) == 7


@pytest.mark.parametrize(
    ("failure", "words"),
    [
        (error(400, "Casey: A is too long"), "HTTP 400.*Casey: A is too long"),
        (error(401, f"Wrong key {KEY}"), r"Wrong key \[OPENAI_API_KEY\].*\nSet OPENAI_API_KEY"),
        (error(429, "Out of credit"), "Out of credit.*\nLower `concurrency`"),
        (error(500, "CUDA out of memory"), "CUDA out of memory"),
        (error(200, "Upstream is down"), "Upstream is down"),
        ((200, "<html>Sign in</html>"), "Sign in"),
        ((None, ""), "does not answer"),
    ],
    ids=["400", "401", "429", "500", "an error with a 200", "a web page", "hung up"],
)
def test_a_failure_stops_the_job_which_then_goes_on(predict, failure, words):
    with serving(answer=lambda body: failure if len(mock.statements) > 2 else left_to_right(body)) as mock:
        with pytest.raises(InputError, match=words):
            predict(endpoint=mock.url, concurrency=1, retries=1, out="made.jsonl")
        assert len(kept()) == 2 and len(mock.statements) <= 4 and not Path("made.jsonl").exists()
    with serving() as mock:
        assert len(predict(endpoint=mock.url)) == 6 and len(mock.statements) == 4


def test_a_wrong_model_is_named_before_any_photo_is_sent(predict):
    with serving(gate=lambda _: error(404, "No model a-model")) as mock, pytest.raises(InputError, match="No model a-"):
        predict(endpoint=mock.url)
    assert not mock.statements


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        (completion(None, refusal="I cannot help with that."), "refused: I cannot"),
        (completion("", "content_filter"), "refused"),
        (error(400, "The prompt was filtered", code="content_filter"), "refused"),
        (completion("I cannot tell who people are."), "unreadable"),
        (completion("Casey: Z"), "unreadable"),
        (completion("Perhaps Casey: A, but then", "length"), "cut off"),
        (completion(None, "length"), "cut off"),
    ],
)
def test_an_unanswered_link_is_wrong_and_counted_apart(predict, samples, reply, problem):
    with serving(answer=lambda body: reply if len(mock.statements) == 1 else left_to_right(body)) as mock:
        made = predict(endpoint=mock.url, concurrency=1, out="made.jsonl")
    assert set(made[0].boxes) == {None} and made[0].problem.startswith(problem)
    score = humancog.score("made.jsonl", "some.jsonl")
    assert (score.unanswered, score.overall.links) == (len(samples[0].links), sum(len(each.links) for each in samples))


@pytest.mark.parametrize("guess", ["Green", "I see no picture."])
def test_a_server_that_drops_pictures_is_noticed_first(predict, guess):
    with serving(look=lambda _: completion(guess)) as mock, pytest.raises(InputError, match="not seem to get pictures"):
        predict(endpoint=mock.url)
    assert not mock.statements and not kept()


def test_a_model_that_names_no_colour_may_still_see(predict):
    with serving(look=lambda body: completion("", "length", read=300 if picture_of(body) else 20)) as mock:
        assert len(predict(endpoint=mock.url)) == 6


def test_a_run_holds_no_address_and_obeys_none(samples, data):
    with serving() as mock:
        run = humancog.train(data=data.folder, model="served", vlm="a-model", endpoint=mock.url, steps=0, vlm_size=128)
        assert len(mock.statements) <= len(data.splits["val"]) + len(data.splits["test"])
        assert humancog.train(data=data.folder, model="served", vlm="a-model", vlm_size=128).folder == run.folder
    assert humancog.evaluate(run).score == run.metrics["test"]
    assert mock.url.encode() not in everything_written() and KEY.encode() not in everything_written()

    with serving() as theirs, serving() as mine:
        planted = run.settings | {"endpoint": theirs.url, "write_batch": str(Path("planted.jsonl").resolve())}
        (run.folder / "config.json").write_text(json.dumps(planted))
        apply = partial(humancog.predict, "some.jsonl", run.folder, images=data.images, store="new")
        with pytest.raises(InputError, match="Give `endpoint`"):
            apply()
        assert len(apply(endpoint=mine.url)) == 6
    assert not theirs.received and not Path("planted.jsonl").exists()


def test_ground_shows_the_reason_and_that_nobody_fits(samples, data):
    with serving(answer=partial(left_to_right, logprobs=False, after=" (nobody fits)")) as mock:
        photo, boxes = data.images / samples[0].img_fn, samples[0].boxes
        found = humancog.ground(photo, "PERSONX is a firefighter", boxes, model="served", vlm="a", endpoint=mock.url)
    assert '"Casey is a firefighter' in text_of(mock.statements[0])
    assert "they stand in that order" in repr(found) and "nobody" in repr(found).lower() and "%" not in repr(found)


def answered(request, reply):
    status, body = reply
    return json.dumps({"custom_id": request["custom_id"], "response": {"status_code": status, "body": body}}) + "\n"


@pytest.mark.slow
def test_the_screen_the_tables_and_the_viewers_take_it(samples, data):
    with serving() as mock:
        served = {"vlm": "a-model", "vlm_size": 128, "endpoint": mock.url}
        boxes = [box[:4] for box in samples[0].boxes]
        ask = Ask(data.images / samples[0].img_fn, "PERSONX waves", boxes, model="served", **served)
        assert ask.answer.reason == "they stand in that order." and list(ask.answer.boxes[0]) == list(min(boxes))

        run = humancog.train(model="served", data=data.folder, **served)
        (scores,) = gather((), "test", model="served", data=data.folder, **served).scores["test"].values()
        assert scores.overall == run.metrics["test"].overall
        figure = f"{100 * scores.overall.accuracy:.1f}"
        assert figure in str(humancog.compare(run).table().rows)
        tables = humancog.reproduce("served", data=data.folder, **served).tables()
        assert any("served" in str(table.rows) and figure in str(table.rows) for table in tables.values())
    assert mock.url.encode() not in everything_written()


def test_batch_files_give_what_a_server_gives(predict, data, capsys):
    command = ["predict", "some.jsonl", "--images", str(data.images), "--out", "made.jsonl"]
    command += ["--model", "served", "--vlm", "a-model", "--vlm-size", "128"]
    assert main([*command, "--write-batch", "requests.jsonl"]) == 0 and "6 requests are in" in capsys.readouterr().out
    first, *others = map(json.loads, Path("requests.jsonl").read_text().splitlines())

    lines = [answered(request, left_to_right(request["body"])) for request in reversed(others)]
    Path("replies.jsonl").write_text("".join([answered(first, error(500, "Overloaded")), *lines]))
    assert main([*command, "--read-batch", "replies.jsonl"]) == 2 and "Overloaded" in capsys.readouterr().err
    assert main([*command, "--write-batch", "requests.jsonl"]) == 0 and not Path("made.jsonl").exists()
    assert json.loads(Path("requests.jsonl").read_text()) == first

    Path("replies.jsonl").write_text(answered(first, left_to_right(first["body"])))
    with serving() as mock:
        assert predict(read_batch="replies.jsonl") == predict(endpoint=mock.url, store="another")
    assert first["body"] in mock.statements


@pytest.fixture
def real_server(tmp_path):
    """`transformers serve`, with the smallest SmolVLM. Its photos are left in one tile, which is many times quicker."""
    from transformers import AutoModelForImageTextToText, AutoProcessor

    from humancog.features.pretrained import load, load_model

    name, folder = "HuggingFaceTB/SmolVLM-256M-Instruct", tmp_path / "smol"
    load_model(AutoModelForImageTextToText, name, "bfloat16").save_pretrained(folder)
    load(AutoProcessor, name, do_image_splitting=False, size={"longest_edge": 512}).save_pretrained(folder)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", folder, "--host", "127.0.0.1", f"--port={port}"]
    log = tmp_path / "serve.log"
    with log.open("w") as file, subprocess.Popen([*command, "--dtype=float32"], stdout=file, stderr=file) as server:
        try:
            deadline = time.monotonic() + 600
            while "Uvicorn running" not in log.read_text():
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            yield {"endpoint": f"http://127.0.0.1:{port}/v1", "vlm": str(folder)}
        finally:
            server.kill()


def test_a_real_server(predict, samples, real_server, capsys):
    Path("some.jsonl").write_bytes(encode_samples(samples[:2]))
    made = predict(**real_server, reply_tokens=16, out="made.jsonl")
    assert "replied to 2 " in capsys.readouterr().err and len(kept()) == 2
    assert all(json.loads(path.read_text())["usage"]["prompt_tokens"] > 64 + 100 for path in kept())  # picture and text
    for prediction in made:  # so small a model may well not keep to the form
        assert prediction.probs is None and bool(prediction.problem) == (None in prediction.boxes)
    assert humancog.score("made.jsonl", "some.jsonl").overall.statements == 2
    assert predict(vlm=real_server["vlm"], reply_tokens=16) == made
