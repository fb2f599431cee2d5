"""The same labels as MOTChallenge text, COCO-video JSON and YOLO folders."""

import json
import pickle
import shutil
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest
import torch

from utopia.datasets.domain import Domain
from utopia.datasets.toy import toy_video
from utopia.errors import UtopiaError
from utopia.evaluation.files import score_files
from utopia.formats.export import write_cvat
from utopia.formats.sequences import find_sequences, open_sequence, write_sequence
from utopia.formats.tables import Rows, write_results

FRAMES, SIZE, NAMES = 8, (192, 128), ("disc", "no")


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def as_coco(videos, ignored=None, listed=range(1, FRAMES + 1)):
    """`videos` are rows by name. Ids are arbitrary and entries out of order, as the format allows."""
    content = dict(
        videos=[], images=[], annotations=[], categories=[dict(id=9, name=NAMES[1]), dict(id=3, name=NAMES[0])]
    )
    for index, (name, rows) in enumerate(videos.items()):
        content["videos"].append(dict(id=50 - index, name=name, fps=10))
        for number in reversed(listed):
            image = dict(id=100 * index + 2 * number, video_id=50 - index, frame_id=number - 1, width=192, height=128)
            content["images"].append(image | dict(file_name=f"{name}/img1/{number:06d}.jpg"))
            for crowd, part in enumerate([rows.at(number), (ignored or Rows.empty()).at(number)]):
                for (x1, y1, x2, y2), identity, kind in zip(
                    part.boxes.tolist(), part.ids.tolist(), part.classes, strict=True
                ):
                    entry = dict(image_id=image["id"], bbox=[x1, y1, x2 - x1, y2 - y1], instance_id=identity)
                    content["annotations"].append(entry | dict(category_id=(3, 9)[kind], iscrowd=crowd))
    return content


def yolo_text(rows):
    centred = np.c_[(rows.boxes[:, :2] + rows.boxes[:, 2:]) / 2, rows.boxes[:, 2:] - rows.boxes[:, :2]] / (SIZE * 2)
    return "".join(
        f"{kind} {' '.join(map(str, box))}\n" for kind, box in zip(rows.classes, centred.tolist(), strict=True)
    )


@pytest.fixture
def videos(tmp_path):
    """Two videos, in each of the three forms. Frame 3 has no objects."""
    labels = {}
    for seed, name in enumerate("ab"):
        pictures, rows = toy_video("day", seed, FRAMES)
        labels[name] = rows = replace(rows, boxes=rows.boxes.round(2), classes=rows.ids % 2)[rows.frames != 3]
        write_sequence(tmp_path / "set/train" / name, pictures, rows, 10, NAMES)
        shutil.copytree(tmp_path / "set/train" / name / "img1", tmp_path / "yolo/images/train" / name)
        for number in np.unique(rows.frames):
            put(tmp_path / f"yolo/labels/train/{name}/{number:06d}.txt", yolo_text(rows.at(number)))
    shutil.copytree(tmp_path / "yolo/images/train/a", tmp_path / "yolo/images/val")
    put(tmp_path / "yolo/data.yaml", "train: images/train\nval: images/val\nnames:\n  0: disc\n  1: no\n")
    put(tmp_path / "set/annotations/train.json", json.dumps(as_coco(labels)))
    return labels


@pytest.fixture
def clip(tmp_path, videos):
    """The first video as an MP4."""
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("libx264", 10, {"crf": "15"}, width=192, height=128)
        for _, image in open_sequence(tmp_path / "set/train/a").frames():
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="bgr24")))
        container.mux(stream.encode())
    return open_sequence(tmp_path / "a.mp4")


def assert_same_boxes(ours, theirs):
    np.testing.assert_allclose(*(np.c_[rows.frames, rows.boxes, rows.classes] for rows in (ours, theirs)), atol=1e-6)


def samples(path, **settings):
    domain = Domain(
        [dict(path=str(path))], dict(size=(96, 64), short_side=(80, 128)), ["no", "disc"], labelled=True, **settings
    )
    domain = pickle.loads(pickle.dumps(domain))
    return [each for index in range(len(domain)) for each in domain.pair(0, index, np.random.default_rng(index))]


@pytest.mark.parametrize(("path", "gap"), [("set/annotations/train.json", 2), ("yolo", 0), ("yolo/data.yaml", 0)])
def test_each_form_gives_the_same_training_samples(tmp_path, videos, path, gap):
    expected, found = samples(tmp_path / "set/train", max_gap=gap), samples(tmp_path / path, max_gap=gap)
    assert len(found) == 4 * FRAMES and sum(len(objects.boxes) for _, objects in found) > 4 * FRAMES
    for (view, objects), (same_view, same_objects) in zip(expected, found, strict=True):
        assert torch.equal(view.image, same_view.image) and torch.equal(objects.classes, same_objects.classes)
        torch.testing.assert_close(objects.boxes, same_objects.boxes)
        assert not gap or torch.equal(objects.ids, same_objects.ids)


def test_yolos_frames_are_paired_with_themselves_and_cannot_score_tracks(tmp_path, videos):
    found = samples(tmp_path / "yolo", max_gap=3)
    for (_, first), (_, second) in zip(found[::2], found[1::2], strict=True):
        assert first.ids.tolist() == second.ids.tolist() and len(set(first.ids.tolist())) == len(first.ids)
    with pytest.raises(UtopiaError, match="no identities"):
        score_files(tmp_path / "yolo/images/val", put(tmp_path / "out.txt", ""))


def test_coco_video_and_motchallenge_give_the_same_scores(tmp_path, videos):
    rng, crowd = np.random.default_rng(0), Rows.from_tracks(2, np.array([[0, 0, 30, 30, 77, 1, 0, 0]]))
    for name, rows in videos.items():
        with (tmp_path / "set/train" / name / "gt/gt.txt").open("a") as file:
            file.write("2,77,0,0,30,30,0,1,1\n")
        loose = replace(
            rows, boxes=rows.boxes + rng.normal(0, 2, rows.boxes.shape), ids=rows.ids + 20 * (rows.frames > 5)
        )
        strays = Rows.from_tracks(2, np.array([[1, 1, 5, 5, 90, 1, 0, 0], [180, 1, 185, 5, 91, 1, 0, 0]]))
        write_results(tmp_path / f"out/{name}.txt", Rows.concatenate([loose, strays]), several_classes=True)
    labels = put(tmp_path / "elsewhere/deep/labels.json", json.dumps(as_coco(videos, crowd)))
    theirs, ours = score_files(tmp_path / "set/train", tmp_path / "out"), score_files(labels, tmp_path / "out")
    assert (ours["rules"], ours["combined"]) == ("COCO-video", pytest.approx(theirs["combined"]))
    for group in ("sequences", "classes"):
        assert ours[group] == {name: pytest.approx(scores) for name, scores in theirs[group].items()}
    assert 30 < ours["combined"]["HOTA"] < 90 and ours["combined"]["FP"] - ours["combined"]["FN"] == 2


def test_mmdets_conversion_of_mot17_keeps_its_rules(sample_data, tmp_path):
    folder = sample_data / "MOT17/train/MOT17-09-FRCNN"
    table = np.loadtxt(folder / "gt/gt.txt", delimiter=",").tolist()
    content = dict(
        videos=[dict(id=1, name=folder.name, fps=30)],
        images=[dict(id=n + 1, video_id=1, frame_id=n, file_name=f"{n}.jpg") for n in range(525)],
        categories=[dict(id=number, name=f"kind {number}") for number in range(1, 14)],
        annotations=[
            dict(
                image_id=int(frame), instance_id=int(id), bbox=box, mot_conf=flag, category_id=int(kind), iscrowd=False
            )
            for frame, id, *box, flag, kind, _ in table
        ],
    )
    results = sample_data / "reference/MOT17"
    assert score_files(put(tmp_path / "a.json", json.dumps(content)), results) == score_files(folder, results)


@pytest.mark.parametrize("has_all_images", [True, False])
def test_frames_that_a_file_skips_are_neither_trained_on_nor_scored(tmp_path, videos, has_all_images):
    listed, rows = [1, 4, 7], videos["a"]
    expected = [open_sequence(tmp_path / "set/train/a").read_frame(number) for number in listed]
    for number in () if has_all_images else {*range(1, FRAMES + 1)} - {*listed}:
        (tmp_path / f"set/train/a/img1/{number:06d}.jpg").unlink()
    path = put(tmp_path / "set/annotations/train.json", json.dumps(as_coco({"a": rows}, listed=listed)))
    sequence = open_sequence(path)
    part = sequence.labelled_part()
    assert (sequence.has_frames, part.times.tolist()) == (has_all_images, pytest.approx([0, 0.3, 0.6]))
    np.testing.assert_array_equal([image for _, image in part.frames()], expected)
    np.testing.assert_allclose(part.labels().objects.at(2).boxes, rows.at(4).boxes)
    assert len(samples(path)) == 6
    write_results(tmp_path / "out.txt", rows, several_classes=True)
    combined = score_files(path, tmp_path / "out.txt")["combined"]
    assert (combined["HOTA"], combined["TP"]) == (pytest.approx(100), np.isin(rows.frames, listed).sum())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda content: content.pop("videos"), "lists no `videos`"),
        (lambda content: content["images"][0].pop("frame_id"), "lacks its 'frame_id'"),
        (lambda content: content["images"][0].update(frame_id=0), "each have their own frame_id"),
        (lambda content: content["images"][0].update(frame_id=10**12), "each have their own frame_id"),
        (lambda content: content["annotations"][0].update(category_id=5), "no category_id 5"),
        (lambda content: content["annotations"][0].update(image_id=-3), "no image_id -3"),
        (lambda content: content["annotations"][0].update(bbox=[1, 2]), "not as COCO's format has it"),
        (lambda content: content["annotations"].append(content["annotations"][0]), "frame 8 of a has the identity"),
    ],
)
def test_bad_json_is_explained(tmp_path, videos, change, cause):
    change(content := as_coco(videos))
    with pytest.raises(UtopiaError, match=rf"bad\.json.*{cause}"):
        find_sequences(put(tmp_path / "bad.json", json.dumps(content)))


def test_a_yolo_set_may_mix_sizes_and_hold_outlines(tmp_path):
    put(tmp_path / "data.yaml", "names: [cat, dog]\n")
    put(tmp_path / "train/labels/wide.txt", "\ufeff1 0.1 0.2 0.5 0.2 0.3 0.6\r\n\r\n0 0.5 0.5 0.5 0.5 0.93")
    (tmp_path / "train/images").mkdir()
    for name, shape in (("wide", (50, 100)), ("tall", (100, 50))):
        cv2.imwrite(str(tmp_path / f"train/images/{name}.jpg"), np.zeros(shape, np.uint8))
    wide, tall = find_sequences(tmp_path / "train")
    assert (wide.name, tall.name, len(tall.labels().objects)) == ("train-100x50", "train-50x100", 0)
    np.testing.assert_allclose(wide.labels().objects.detections(), [[10, 10, 50, 30, 1, 1], [25, 12.5, 75, 37.5, 1, 0]])
    for row, cause in [
        ("2 0.5 0.5 0.1 0.1", "no class 2"),
        ("0 10 10 20 20", "from 0 to 1"),
        ("0 0,5 0,5", "expected"),
    ]:
        put(tmp_path / "train/labels/wide.txt", f"\n{row}")
        with pytest.raises(UtopiaError, match=rf"wide\.txt, line 2: .*{cause}"):
            wide.labels()


@pytest.mark.parametrize("path", ["set/train/a", "set/annotations/train.json", "yolo"])
def test_each_form_can_label_a_video_or_its_frames(tmp_path, videos, clip, path):
    for sequence in (clip, open_sequence(tmp_path / "set/train/a")):
        labelled = sequence.with_labels(tmp_path / path, is_alone=False)
        assert_same_boxes(labelled.labels().objects, videos["a"])
        assert labelled.class_names == NAMES
        assert (3 in labelled.labelled_numbers()) == (path != "set/train/a")
    if path != "set/train/a":
        assert replace(clip, name="other").with_labels(tmp_path / path, is_alone=False) is None


@pytest.mark.parametrize(("pattern", "first"), [("frame_{:06d}", 0), ("a_{}", 1), ("a_mp4-{:04d}_jpg.rf.7b1", 0)])
def test_the_pictures_tell_whether_yolos_names_count_from_0_or_1(tmp_path, videos, clip, pattern, first):
    folder = put(tmp_path / "few/classes.txt", "disc\nno\n").parent
    (folder / "images").mkdir()
    for number in (2, 5):
        stem = pattern.format(number - 1 + first)
        shutil.copy(tmp_path / f"set/train/a/img1/{number:06d}.jpg", folder / f"images/{stem}.jpg")
        put(folder / f"labels/{stem}.txt", yolo_text(videos["a"].at(number)))
    assert_same_boxes(clip.with_labels(folder).labels().objects, videos["a"][np.isin(videos["a"].frames, (2, 5))])
    for image in (folder / "images").iterdir():
        cv2.imwrite(str(image), 255 - cv2.imread(str(image)))
    with pytest.raises(UtopiaError, match="not the video's frames"):
        clip.with_labels(folder)
    shutil.rmtree(folder / "images")
    with pytest.raises(UtopiaError, match="from 0 or from 1"):
        clip.with_labels(folder)


def test_the_images_of_a_cvat_export_tell_its_true_frames(tmp_path, videos, clip):
    kept = videos["a"][np.isin(videos["a"].frames, (5, 8))]
    write_cvat(tmp_path / "export", replace(kept, frames=1 + (kept.frames == 8)), NAMES)
    for index in (4, 7):
        put(tmp_path / f"export/img1/frame_{index:06d}.PNG", "")
    labelled = clip.with_labels(tmp_path / "export")
    assert labelled.labelled_numbers() == [5, 8]
    assert_same_boxes(labelled.labels().objects, kept)


@pytest.mark.parametrize("first", [0, 1403636579763555584])
def test_our_own_export_goes_by_position_whatever_the_images_are_called(tmp_path, videos, first):
    (tmp_path / "frames").mkdir()
    for index, image in enumerate(sorted((tmp_path / "set/train/a/img1").iterdir())):
        shutil.copy(image, tmp_path / f"frames/{first + index * (50_000_000 if first else 1)}.jpg")
    write_cvat(tmp_path / "export", rows := videos["a"].between(1, 5), NAMES)
    assert_same_boxes(open_sequence(tmp_path / "frames").with_labels(tmp_path / "export").labels().objects, rows)
