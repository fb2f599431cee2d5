"""Each data set's layout and the meaning of its labels, on small generated copies."""

import pickle
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from PIL import Image

from utopia.errors import UtopiaError
from utopia.evaluation.files import score_files
from utopia.formats import label_cache
from utopia.formats.export import write_cvat
from utopia.formats.sequences import find_sequences, open_sequence, write_sequence
from utopia.formats.tables import Rows
from utopia.geometry import covered_fraction


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def put_images(folder, names, size=(32, 24)):
    """Plain images whose grey level is 10 times their place in `names`, from 1."""
    folder.mkdir(parents=True, exist_ok=True)
    for place, name in enumerate(names, 1):
        Image.new("RGB", size, (10 * place,) * 3).save(folder / name)
    return folder


def put_mot(folder, labels="", length=4):
    put(folder / "seqinfo.ini", f"[Sequence]\nframeRate=14\nseqLength={length}\nimWidth=32\nimHeight=24\n")
    put(folder / "gt/gt.txt", labels)
    return folder


def places(sequence):
    return [round(image.mean() / 10) for _, image in sequence.frames()]


def test_frames_are_ordered_by_number_whatever_their_padding_and_type(tmp_path, caplog):
    put_images(tmp_path, [f"{number}.{('jpg', 'JPG', 'png')[number % 3]}" for number in range(1, 12)])
    put_images(tmp_path, ["cover.png"])
    for stray in ("Thumbs.db", "._1.jpg", "notes.txt", "tracks.mp4"):
        put(tmp_path / stray, "stray")
    (sequence,) = find_sequences(tmp_path)
    assert places(sequence) == list(range(1, 12))
    assert (sequence.fps, sequence.fps_is_assumed, sequence.size) == (30, True, (32, 24))
    assert "cover.png" in caplog.text
    assert not open_sequence(tmp_path, fps=7).fps_is_assumed


def test_two_images_for_one_frame_are_refused(tmp_path):
    with pytest.raises(UtopiaError, match=r"2\.jpg and 2\.png"):
        open_sequence(put_images(tmp_path, ["1.jpg", "2.jpg", "2.png", "3.jpg"]))


@pytest.mark.parametrize("name", ["2.jpg", "2.png"])
@pytest.mark.parametrize("kept", [0, 0.05, 0.7])
def test_a_corrupt_image_is_named(tmp_path, name, kept):
    put_images(tmp_path, ["1.jpg"], (96, 96))
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (96, 96, 3), np.uint8)).save(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(UtopiaError, match=f"{name} is corrupt"):
        places(open_sequence(tmp_path))


@pytest.mark.parametrize(("size", "cause"), [((24, 32), "must have one size"), ((20_000, 1), "limit is 16,384")])
def test_a_frame_of_the_wrong_size_is_named(tmp_path, size, cause):
    put_images(put_images(tmp_path, ["1.png"]), ["2.png"], size)
    with pytest.raises(UtopiaError, match=f"2.png is .*{cause}"):
        places(open_sequence(tmp_path))


def test_images_are_upright_bgr(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # orientation: a quarter turn
    Image.new("RGB", (32, 24), "red").save(tmp_path / "1.jpg", exif=exif)
    image = open_sequence(tmp_path).read_frame(1)
    assert (image.shape, image[0, 0].argmax()) == ((32, 24, 3), 2)


def test_frames_need_no_labels(tmp_path):
    folder = put_mot(tmp_path / "street", "not a label file")
    put_images(folder / "img1", [f"{number:08d}.jpg" for number in range(1, 5)])
    assert places(open_sequence(folder).half("first")) == [1, 2, 3]
    shutil.rmtree(folder / "gt")
    sequence = open_sequence(folder)
    assert (places(sequence.half("second")), sequence.fps, sequence.class_names) == ([4], 14, ("pedestrian",))
    with pytest.raises(UtopiaError, match="has no labels"):
        sequence.labels()
    (folder / "img1/00000002.jpg").unlink()
    with pytest.raises(UtopiaError, match=r"holds 3 frames, but seqinfo\.ini says 4"):
        open_sequence(folder)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[Sequence]\nseqLength=2000000000", "up to 10,000,000"),
        ("[Sequence]\nseqLength=4\nframeRate=29,97", "frameRate is '29,97'"),
        ("[Sequence]\nseqLength=4\nframeRate=0", "frameRate is '0'"),
        ("seqLength=4", "cannot be read"),
        ("[Video]\nseqLength=4", r"no \[Sequence\]"),
    ],
)
def test_a_bad_seqinfo_is_explained(tmp_path, text, cause):
    put(tmp_path / "seqinfo.ini", text)
    with pytest.raises(UtopiaError, match=cause):
        open_sequence(tmp_path)


def test_mot17s_copies_count_once_and_answer_to_the_short_name(tmp_path):
    for name in ("02-DPM", "02-FRCNN", "02-SDP", "09-DPM", "09-SDP"):
        put_mot(tmp_path / "train" / f"MOT17-{name}")
    assert [each.name for each in find_sequences(tmp_path / "train")] == ["MOT17-02-FRCNN", "MOT17-09-SDP"]
    chosen = find_sequences(tmp_path / "train", ["MOT17-09", "MOT17-02-DPM"])
    assert [each.name for each in chosen] == ["MOT17-09-SDP", "MOT17-02-DPM"]
    for path, names, advice in [
        ("train", ["MOT17-04"], "MOT17-02, MOT17-09"),
        ("", None, "Try .*train"),
        ("x", None, "not exist"),
    ]:
        with pytest.raises(UtopiaError, match=advice):
            find_sequences(tmp_path / path, names)


def test_mot17s_halves_have_the_published_sizes(sample_data):
    sequences = find_sequences(sample_data / "MOT17/train")
    second = [sequence.half("second") for sequence in sequences]
    objects = [sequence.labels().objects for sequence in second]
    assert sum(len(sequence.half("first").numbers) for sequence in sequences) == 2664
    assert sum(len(sequence.numbers) for sequence in second) == 2652
    assert (sum(map(len, objects)), sum(len(set(rows.ids)) for rows in objects)) == (53_890, 339)


@pytest.mark.parametrize(("name", "ignored"), [("MOT17-02-DPM", [2, 3, 6]), ("MOT20-01", [2, 3, 5, 6])])
def test_mot_labels_are_sorted_by_flag_and_class(tmp_path, name, ignored):
    kinds = {1: "1,1", 2: "0,1", 3: "0,7", 4: "0,9", 5: "0,6", 6: "0,13"}
    folder = put_mot(tmp_path / name, "".join(f"1,{id},{id},0,5,5,{kind},0.5\n" for id, kind in kinds.items()))
    labels = open_sequence(folder).labels()
    assert (labels.objects.ids.tolist(), labels.objects.classes.tolist(), labels.visibility.tolist()) == (
        [1],
        [0],
        [0.5],
    )
    assert sorted(labels.ignored.ids) == ignored


def test_mot15s_world_coordinates_are_not_classes(tmp_path):
    folder = put_mot(tmp_path / "ETH", "1,1,0,0,5,5,1,7,0.2,0\n1,2,9,0,5,5,1,-4.1,3,0\n1,3,9,9,5,5,0,2.5,3,0\n")
    labels = open_sequence(folder).labels()
    assert (labels.rules.name, labels.objects.ids.tolist(), labels.visibility.tolist()) == ("MOT15", [1, 2], [1, 1])


def test_labels_that_are_not_finite_are_skipped_with_one_warning(tmp_path, caplog):
    folder = put_mot(tmp_path, "1,1,0,0,5,5,1,1,1\n2,1,nan,0,5,5,1,1,1\n3,1,0,0,inf,5,1,1,1\n")
    assert open_sequence(folder).labels().objects.frames.tolist() == [1]
    assert len(caplog.records) == 1 and "line 2" in caplog.text


@pytest.fixture
def motsynth(tmp_path):
    labels = "".join(f"{n},0,{n},0,5,5,1,1,0.7,1.5,2.5,3.5\n{n},1,20,9,5,5,0,8,0,1,2,3\n" for n in range(1, 7))
    put_mot(tmp_path / "MOTSynth/mot_annotations/007", labels, length=6)
    return tmp_path / "MOTSynth"


@pytest.mark.parametrize(("offset", "files", "first"), [(3, range(4), 3), (1, range(6), 1), (0, range(1, 7), 1)])
def test_motsynth_pairs_labels_with_images_by_the_offset(motsynth, offset, files, first):
    put_images(motsynth / "frames/007/rgb", [f"{file:04d}.jpg" for file in files])
    for path in ("", "mot_annotations", "frames/007"):
        (sequence,) = find_sequences(motsynth / path, frame_offset=offset)
        assert (sequence.name, sequence.first, places(sequence)) == ("007", first, list(range(1, len(files) + 1)))
        assert sequence.labels().objects.boxes[:, 0].tolist() == list(range(first, 7))
        assert sequence.labels().ignored.ids.tolist() == [1] * len(files)
    assert sequence.size == (32, 24)


def test_an_offset_that_leaves_motsynth_without_its_last_image_is_refused(motsynth):
    put_images(motsynth / "frames/007/rgb", [f"{file:04d}.jpg" for file in range(4)])
    with pytest.raises(UtopiaError, match=r"0005\.jpg is missing.*offset"):
        find_sequences(motsynth, frame_offset=1)


def test_motsynth_is_parsed_once_until_it_changes(motsynth, monkeypatch):
    (sequence,) = find_sequences(motsynth)
    sequence.labels()
    label_cache._load.cache_clear()
    with monkeypatch.context() as patch:
        patch.delattr(label_cache, "read_labels")
        cached = pickle.loads(pickle.dumps(sequence)).labels()
    parsed = sequence.with_rules("MOT17").labels()
    for ours, theirs in zip(cached.parts, parsed.parts, strict=True):
        np.testing.assert_array_equal(*(np.c_[rows.frames, rows.ids, rows.detections()] for rows in (ours, theirs)))
    assert cached.visibility.tolist() == [0.7] * 6
    put(sequence.label_file, "")
    assert len(sequence.labels().objects) == 0


def test_motsynth_opens_where_no_cache_can_be_written(motsynth, monkeypatch, caplog):
    monkeypatch.setenv("UTOPIA_CACHE", str(put(motsynth / "a file", "")))
    assert len(find_sequences(motsynth)[0].labels().objects) == 6
    assert "UTOPIA_CACHE" in caplog.text


@pytest.fixture
def visdrone(tmp_path):
    put_images(tmp_path / "val/sequences/uav1", ["0000001.jpg", "0000002.jpg"])
    labels = [
        "1,0,0,0,13,100,0,0,0,0",  # two regions that each cover 30% of x = 10 to 20
        "1,0,17,0,13,100,0,11,0,0",
        "1,1,10,0,10,10,1,1,0,0",  # a pedestrian under both
        "1,2,50,0,10,10,1,1,0,1",
        "1,3,70,0,10,10,1,2,0,0",  # "people"
        "1,4,90,0,10,10,1,4,1,0",  # a car
    ]
    put(tmp_path / "val/annotations/uav1.txt", "\n".join(labels))
    return tmp_path / "val"


def test_visdrone_scores_five_categories_outside_the_union_of_its_regions(visdrone, tmp_path):
    boxes = [(1, 10, 50, 1), (2, 50, 0, 1), (3, 70, 0, 1), (4, 90, 0, 4), (5, 70, 0, 2)]
    put(tmp_path / "out/uav1.txt", "".join(f"1,{id},{x},{y},10,10,1,{kind},-1,-1\n" for id, x, y, kind in boxes))
    scores = score_files(visdrone, tmp_path / "out")
    counts = {name: (each["TP"], each["FP"], each["FN"]) for name, each in scores["classes"].items()}
    assert (scores["rules"], counts) == ("VisDrone", {"pedestrian": (1, 1, 0), "car": (1, 0, 0)})
    assert places(find_sequences(visdrone)[0]) == [1, 2]


@pytest.mark.parametrize("with_frames", [True, False])
def test_on_visdrone_results_with_no_class_are_pedestrians(visdrone, tmp_path, with_frames):
    if not with_frames:
        shutil.rmtree(visdrone / "sequences")
    results = put(tmp_path / "out.txt", "1,9,50,0,10,10,1,-1,-1,-1\n2,9,50,0,10,10,1,-1,-1,-1\n")
    combined = score_files(visdrone, results)["combined"]
    assert (combined["TP"], combined["FP"], combined["FN"]) == (1, 1, 0)


@pytest.mark.parametrize("seed", range(5))
def test_region_cover_matches_a_count_of_pixels(seed):
    corners = np.random.default_rng(seed).integers(0, 30, (26, 2))
    boxes = np.hstack([corners, corners + np.random.default_rng(seed + 9).integers(1, 20, (26, 2))])
    mask = np.zeros((50, 50))
    for x1, y1, x2, y2 in boxes[:6]:
        mask[y1:y2, x1:x2] = 1
    expected = [mask[y1:y2, x1:x2].mean() for x1, y1, x2, y2 in boxes[6:]]
    np.testing.assert_allclose(covered_fraction(boxes[6:], boxes[:6]), expected)


@pytest.mark.parametrize(
    ("images", "frames"),
    [(["0.jpg", "1.jpg"], (0, 1)), (["100.jpg", "105.jpg"], (100, 105)), (["a0.jpg", "a7.jpg"], (1, 2)), ([], (0, 1))],
)
def test_a_cvat_export_has_its_own_classes_frames_and_untracked_boxes(tmp_path, images, frames):
    put_images(tmp_path / "img1", images)
    put(tmp_path / "gt/labels.txt", "\ufeffcat\r\nchèvre\r\n\r\n")
    put(tmp_path / "gt/gt.txt", "{0},4,0,0,5,5,1,2,1\n{1},-1,0,0,5,5,1,1,1\n{1},-1,9,9,5,5,1,2,1\n".format(*frames))
    sequence = open_sequence(tmp_path)
    objects = sequence.labels().objects
    assert (sequence.class_names, sequence.last) == (("cat", "chèvre"), 2)
    assert (objects.frames.tolist(), objects.classes.tolist(), len(set(objects.ids))) == ([1, 2, 2], [1, 0, 1], 3)
    goats = sequence.with_classes(["Chèvre"]).labels().objects
    assert (goats.frames.tolist(), goats.classes.tolist()) == ([1, 2], [0, 0])


def test_a_written_sequence_and_a_cvat_upload_read_back(tmp_path):
    rows = Rows.from_tracks(2, np.array([[1, 2, 9.5, 12, 0, 1, 1, 0], [3, 4, 8, 8, 5, 1, 0, 1]]))
    write_sequence(tmp_path / "toy", (np.full((24, 32, 3), 10 * n, np.uint8) for n in (1, 2)), rows, 12.5, ["a", "b"])
    write_cvat(tmp_path / "upload.zip", rows, ["a", "b"])
    zipfile.ZipFile(tmp_path / "upload.zip").extractall(tmp_path / "upload")
    toy, upload = find_sequences(tmp_path)
    assert (places(toy), toy.fps) == ([1, 2], 12.5)
    for sequence in (toy, upload):
        objects = sequence.labels().objects.at(2)
        assert (sequence.class_names, objects.ids.tolist()) == (("a", "b"), [0, 5])
        np.testing.assert_array_equal(objects.detections(), rows.detections())


def test_the_readers_import_nothing_heavy():
    code = "import sys, utopia.formats.sequences, utopia.cli.main; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"torch", "mmdet", "mmengine", "cv2", "av", "scipy", "trackeval", "transformers"}
