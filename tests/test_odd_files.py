"""Files as people bring them, all the way through `predict` and `build`. Each reader's notebook tests its own cases."""

import json
import os
import shutil

import pytest
from PIL import ExifTags, Image

import humancog
from humancog import InputError
from humancog.data.demo import write_demo

BOXES = [[0, 10, 12, 50], [16, 4, 30, 58, 0.9]]  # in a photo of 32×60; the second is the bigger
LINE = {"annot_id": "a", "img_fn": "a.png", "boxes": BOXES, "statement": "PERSON0 waves at PERSON1."}


@pytest.fixture(autouse=True)
def folder(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    (folder := project.folder / "my café photos").mkdir()
    Image.new("RGB", (32, 60)).save(folder / "a.png")
    return folder


@pytest.fixture
def predict(folder):
    def boxes(*changes, **settings):
        (folder / "my file.jsonl").write_text("\n".join(json.dumps(LINE | change) for change in changes))
        return [made.boxes for made in humancog.predict(folder / "my file.jsonl", model="big-to-small", **settings)]

    return boxes


def test_a_file_from_windows_with_photos_from_a_mac(folder):
    (folder / "fe\u0302te").mkdir()
    (folder / "a.png").rename(folder / "fe\u0302te/день 1.png")
    statements = ["PERSON1 attend à côté de PERSON0", "PERSON1在等PERSON0", [[1], "ждёт", [0]]]
    lines = [LINE | {"annot_id": n, "img_fn": "fête\\день 1.png", "statement": s} for n, s in enumerate(statements)]
    text = "".join(json.dumps(line, ensure_ascii=False) + "\r\n\r\n" for line in lines)
    (folder / "train.jsonl").write_bytes(text.encode("utf-8-sig"))

    data = humancog.build(folder, "my set")
    assert [str(s) for s in data.samples] == [statements[0], "PERSON1 在等 PERSON0", "PERSON1 ждёт PERSON0"]
    assert [made.boxes for made in humancog.predict("my set/train.jsonl", model="big-to-small")] == [[1, 0]] * 3


def test_own_statements_that_keep_their_questions_are_not_taken_for_vcr(folder):
    (folder / "train.jsonl").write_text(json.dumps(LINE | {"question": "Who waves?"}))
    assert humancog.build(folder, "set").report.source == "own"


def test_boxes_are_clipped_before_they_are_compared(predict):
    assert predict({"boxes": [[-3, -5, 12, 60], [16, 0, 29, 60]]}) == [[1, 0]]


@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        ([[0, 10, 12, 40], [16, 4, 14, 54]], "line 1: .* x, y, w, h"),
        ([[0, 0.17, 0.38, 0.83], [0.5, 0.07, 0.94, 0.97]], "line 1: .* fractions"),
        ([[0, 170, 380, 830], [500, 70, 940, 970]], "line 1: .* lies outside a.png, which is 32×60"),
        ([[0, 10, 12, float("nan")], BOXES[1]], "line 1: "),
    ],
)
def test_boxes_in_another_convention_are_refused(predict, boxes, message):
    with pytest.raises(InputError, match=message):
        predict({"boxes": boxes})


def test_widths_and_heights_that_pass_for_corners_get_a_warning(predict):
    with pytest.warns(UserWarning, match="line 1: .* x, y, w, h"):
        predict({"boxes": [[1, 10, 12, 40], [14, 4, 16, 54]]})


def test_the_image_folder_must_be_there_and_its_links_are_followed(predict, folder):
    with pytest.raises(InputError, match=r"no image folder .*elsewhere.* set `images`"):
        predict({}, images="elsewhere")
    (folder.parent / "elsewhere").mkdir()
    (folder.parent / "elsewhere/disk").symlink_to(folder)
    assert predict({"img_fn": "disk/a.png"}, images="elsewhere") == [[1, 0]]
    with pytest.raises(InputError, match="leads out of the image folder"):
        predict({"img_fn": f"../{folder.name}/a.png"}, images="elsewhere")


def test_vcr_without_its_labels_or_its_images(folder):
    vcr = write_demo(folder / "vcr", scenes=1)
    (vcr / "vcr1images").rename(folder / "moved")
    with pytest.raises(InputError, match=r"Unpack vcr1images.zip there, or set `images`"):
        humancog.build(vcr, "set")
    (vcr / "test.jsonl").write_text((vcr / "train.jsonl").read_text().replace(',"answer_label":0', ""))
    with pytest.raises(InputError, match=r"line 1: .*test.jsonl has no labels"):
        humancog.predict(vcr / "test.jsonl", model="big-to-small")


def test_an_empty_file_has_no_predictions(predict):
    assert predict() == []


def test_a_scene_has_one_set_of_features_in_whatever_form_it_comes(folder):
    """From 8×15 pixels to 50 megapixels, through the encoder."""
    scene = Image.new("L", (8, 15), "white")
    scene.paste(90, (4, 0, 8, 15))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    cut_out = Image.merge("LA", [Image.new("L", scene.size, 90), scene.point(lambda value: 255 * (value == 90))])
    forms = {
        "tiny.png": (scene, {}),
        "cut-out.png": (cut_out, {}),
        "deep.tif": (scene.convert("I").point(lambda value: value * 257), {}),
        "print.tif": (scene.convert("CMYK"), {}),
        "turned.webp": (scene.rotate(90, expand=True), {"exif": exif, "lossless": True}),
        "huge.jpg": (scene.resize((8 * 650, 15 * 650), Image.Resampling.NEAREST), {}),
    }
    lines = []
    for name, (picture, options) in forms.items():
        picture.save(folder / name, **options)
        box = [value * (650 if name == "huge.jpg" else 1) for value in (0, 0, 8, 15)]
        lines.append(json.dumps({"annot_id": name, "img_fn": name, "boxes": [box], "statement": "PERSON0 waves"}))
    (folder / "train.jsonl").write_text("\n".join(lines))

    examples = humancog.extract(data=folder, preset="demo", detector="none", precision="fp32").examples
    tiny, *others, huge = (example.scene.features()[0].astype(float) for example in examples)
    assert all(features == pytest.approx(tiny, abs=0.01) for features in others)
    assert tiny @ huge > 0.7 * (tiny @ tiny * (huge @ huge)) ** 0.5  # its edge is sharper


def write_splits(folder, **files):
    """Write one sample for each split, on a photo of its own, into the file named for it."""
    for shade, (split, name) in enumerate(({"train": "train.jsonl", "val": "val.jsonl"} | files).items()):
        Image.new("RGB", (32, 60), (40 * shade, 0, 0)).save(folder / f"{split}.png")
        (folder / name).write_text(json.dumps(LINE | {"annot_id": split, "img_fn": f"{split}.png"}))


@pytest.mark.parametrize(
    ("statement", "boxes"),
    [
        ("PERSON0 waves at the person 2 seats away", [1]),
        ([[0], "talks", "to", "PERSON1"], [1, 0]),
        ("PERSON0 talks to [1]", [1, 0]),
    ],
)
def test_no_link_is_gained_or_lost(predict, statement, boxes):
    assert predict({"statement": statement}) == [boxes]


def test_a_box_that_is_listed_twice_is_refused(predict):
    with pytest.raises(InputError, match="line 1: boxes 0 and 2 are identical"):
        predict({"boxes": [*BOXES, BOXES[0]]})


def test_a_split_with_capitals_in_its_keys_is_read(folder):
    write_splits(folder, test="test.jsonl")
    (folder / "test.jsonl").write_text((folder / "test.jsonl").read_text().replace("statement", "Statement"))
    assert humancog.build(folder, "set").report.splits == {"train": 1, "val": 1, "test": 1}


@pytest.mark.parametrize("name", ["testset.jsonl", "test.jsonl.txt", "held out.jsonl"])
def test_a_split_under_an_odd_name_is_not_skipped(folder, name):
    write_splits(folder, test=name)
    with pytest.raises(InputError, match=f"{name} would not be read.* as test.jsonl"):
        humancog.build(folder, "set")


def test_a_few_lines_with_the_released_fields_are_not_the_release(folder):
    (folder / "test.jsonl").write_text(json.dumps(LINE | {"original_vcr_annot_id": "val-1"}))
    assert "not comparable with the paper" in repr(humancog.build(folder, "set"))


def test_paper_rules_are_refused_on_a_built_data_set(folder):
    humancog.build(write_demo(folder / "vcr", scenes=10), "set")
    with pytest.raises(InputError, match="already built, so `paper_rules`"):
        humancog.train(data="set", model="big-to-small", paper_rules=True)


@pytest.mark.parametrize("name", ["IMG_1.HEIC", "a.avif"])
def test_a_phones_photo_is_found_in_the_images_folder(predict, folder, name):
    (folder / "images").mkdir()
    Image.new("RGB", (32, 60)).save(folder / "images" / name)
    assert predict({"img_fn": name}) == [[1, 0]]


def test_a_tilde_is_the_home_folder(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder.parent))
    write_splits(folder)
    humancog.build(f"~/{folder.name}", "~/set")
    humancog.predict("~/set/val.jsonl", model="big-to-small", out="~/p.jsonl")
    assert humancog.score("~/p.jsonl", "~/set/val.jsonl").overall.links == 2
    assert len(humancog.read_dataset("~/set").samples) == 2
    assert not (folder.parent / "~").exists()


@pytest.mark.parametrize("row", [[-0.36, -1.6], [70, 30]])
def test_logits_and_percentages_are_no_probabilities(folder, row):
    write_splits(folder)
    (folder / "p.jsonl").write_text(json.dumps({"annot_id": "val", "boxes": [0, 1], "probs": [row, row]}))
    with pytest.raises(InputError, match=r"line 1: .* are not probabilities"):
        humancog.score(folder / "p.jsonl", folder / "val.jsonl")


def test_photos_that_a_run_has_met_are_named_beside_each_figure(folder):
    write_splits(folder)
    shutil.copy(folder / "val.jsonl", folder / "test.jsonl")
    assert "not fair: val and test share 1" in repr(humancog.build(folder, "set"))

    run = humancog.train(data="set", preset="demo", detector="none", steps=1)
    for shown in run, humancog.evaluate(run), humancog.score(run.folder / "predictions/test.jsonl", "set/test.jsonl"):
        assert "not fair: the run was chosen on 1 of the 1 photos" in repr(shown)
    humancog.predict("set/train.jsonl", run, out="p.jsonl")
    assert "not fair: the run learnt from 1" in repr(humancog.score("p.jsonl", "set/train.jsonl"))


def test_predictions_replace_no_run_link_or_pipe(folder):
    write_splits(folder, test="test.jsonl")
    kept = humancog.train(data=folder, model="big-to-small").folder / "predictions/test.jsonl"
    content = kept.read_bytes()
    (folder / "link").symlink_to(kept)
    os.mkfifo(folder / "pipe")
    for out in kept, folder / "link", folder / "pipe", folder / "a.png":
        with pytest.raises(InputError, match="would be lost"):
            humancog.predict(folder / "val.jsonl", model="big-to-small", out=out)
    assert kept.read_bytes() == content


def test_ground_checks_its_boxes_and_draws_over_no_photo(folder):
    Image.new("RGB", (400, 300)).save(photo := folder / "c.jpg")
    sizes = [[10, 20, 100, 260], [120, 30, 190, 260]]
    with pytest.warns(UserWarning, match="x, y, w, h"):
        found = humancog.ground(photo, "PERSONX waves", boxes=sizes, model="big-to-small")
    for out in photo, folder / "a.png":
        with pytest.raises(InputError, match="would be lost"):
            found.save(out)


def test_reading_and_scoring_need_no_torch(project, folder):
    write_splits(folder)
    (project.folder / "p.jsonl").write_text('{"annot_id": "val", "boxes": [0, 1]}')
    calls = f"humancog.build({str(folder)!r}, 'set'); print(humancog.score('p.jsonl', 'set/val.jsonl'))"
    said = project.python("-c", f"import humancog, sys; {calls}; assert 'torch' not in sys.modules").stdout
    assert "100.0% [2.5%, 100.0%]" in said  # one photo says next to nothing
