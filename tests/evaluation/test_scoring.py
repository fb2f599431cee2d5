"""The scorer against published values, TrackEval's own classes, motmetrics and pycocotools."""

from dataclasses import replace

import motmetrics
import numpy as np
import pytest
import trackeval
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from utopia.errors import UtopiaError
from utopia.evaluation import metrics
from utopia.evaluation.files import score_files
from utopia.evaluation.preparation import pair_up
from utopia.evaluation.printing import format_scores
from utopia.evaluation.scoring import score
from utopia.formats.sequences import open_sequence
from utopia.formats.tables import Rows

FRAMES = 20


def scene(seed, count=8, frames=FRAMES):
    """Labels of jostling objects, and a tracker's output with misses, switches, loose boxes and false ones."""
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 40 * count**0.5, (count, 2)) + rng.normal(0, 3, (frames, count, 2)).cumsum(axis=0)
    boxes = np.concatenate([corners, corners + rng.uniform(30, 50, (count, 2))], axis=2).reshape(-1, 4).round(2)
    numbers, ids = np.divmod(np.arange(len(boxes)), count)
    truth = Rows(numbers + 1, ids, boxes, np.ones(len(ids)), np.zeros_like(ids))
    renamed = (ids + numbers // 7 * (ids < 3) * count) * 2
    found = replace(truth, ids=renamed, boxes=boxes + rng.normal(0, 4, boxes.shape), scores=rng.random(len(ids)))
    false = replace(found, ids=renamed + 1, boxes=boxes + rng.normal(0, 5, boxes.shape), scores=rng.random(len(ids)))
    tracks = Rows.concatenate([found[rng.random(len(ids)) < 0.8], false[rng.random(len(ids)) < 0.15]])
    return truth[(rng.random(len(ids)) < 0.9) & (truth.frames != 5)], tracks


def xywh(rows):
    return np.hstack([rows.boxes[:, :2], rows.boxes[:, 2:] - rows.boxes[:, :2]])


def labelled(folder, rows, categories=1, flags=1, class_names=None):
    (folder / "gt").mkdir(parents=True)
    (folder / "seqinfo.ini").write_text(f"[Sequence]\nseqLength={FRAMES}\n")
    ones = np.ones(len(rows))
    np.savetxt(
        folder / "gt/gt.txt",
        np.c_[rows.frames, rows.ids, xywh(rows), ones * flags, ones * categories, ones],
        "%.12g",
        ",",
    )
    if class_names:
        (folder / "gt/labels.txt").write_text("\n".join(class_names))
    return open_sequence(folder)


@pytest.mark.parametrize(
    ("labels", "half", "expected"),
    [
        ("MOT17/train", None, ("MOT17", 59.300, 59.133, 68.001, 117)),
        ("MOT17/train", "second", ("MOT17", 61.220, 57.911, 69.683, 43)),
        ("MOT20/train", None, ("MOT20", 54.684, 65.868, 67.694, 53)),
        ("MOT15/train/TUD-Campus", None, ("MOT15", 39.140, 52.646, 55.766, 7)),
        ("MOT15/train/TUD-Stadtmitte", None, ("MOT15", 39.785, 56.401, 64.462, 7)),
    ],
)
def test_real_results_get_trackevals_values(sample_data, labels, half, expected):
    scores = score_files(sample_data / labels, sample_data / "reference" / labels[:5], half=half)
    assert (
        scores["rules"],
        *(round(scores["combined"][key], 3) for key in ("HOTA", "MOTA", "IDF1", "IDSW")),
    ) == expected


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("benchmark", ["MOT15", "MOT17", "MOT20"])
def test_every_field_matches_trackevals_reader_rules_and_metrics(tmp_path, seed, benchmark):
    truth, tracks = scene(seed, count=12)
    categories = np.array([1, 1, 1, 1, 1, 1, 2, 6, 7, 9, 12, 13])[truth.ids]
    sequence = labelled(tmp_path / "s", truth, categories, flags=(truth.ids != 4) & (categories == 1))
    (tmp_path / "ours/data").mkdir(parents=True)
    np.savetxt(
        tmp_path / "ours/data/s.txt", np.c_[tracks.frames, tracks.ids, xywh(tracks), tracks.scores], "%.17g", ","
    )
    data = trackeval.datasets.MotChallenge2DBox(
        dict(
            GT_FOLDER=str(tmp_path),
            TRACKERS_FOLDER=str(tmp_path),
            TRACKERS_TO_EVAL=["ours"],
            BENCHMARK=benchmark,
            SKIP_SPLIT_FOL=True,
            SEQ_INFO={"s": FRAMES},
        )
    )
    prepared = data.get_preprocessed_seq_data(data.get_raw_seq_data("ours", "s"), "pedestrian")
    theirs = {}
    for metric in (trackeval.metrics.HOTA(), trackeval.metrics.CLEAR(), trackeval.metrics.Identity()):
        theirs |= metric.eval_sequence(prepared)
    assert score({sequence: tracks}, rules=benchmark)["combined"] == pytest.approx(metrics.summarise([theirs]))


@pytest.mark.parametrize("empty_side", [None, 0, 1])
def test_the_quicker_counts_equal_trackevals(empty_side):
    data = pair_up(*(Rows.empty() if side == empty_side else rows for side, rows in enumerate(scene(9))))
    ours = metrics.count(data)
    for metric in (trackeval.metrics.HOTA(), trackeval.metrics.Identity()):
        for field, value in metric.eval_sequence(data).items():
            np.testing.assert_allclose(ours[field], value, err_msg=field)


def motmetrics_scores(truth, tracks):
    accumulator = motmetrics.MOTAccumulator()
    for frame in np.union1d(truth.frames, tracks.frames):
        objects, found = truth.at(frame), tracks.at(frame)
        overlaps = np.reshape(coco_mask.iou(xywh(objects), xywh(found), [0] * len(found)), (len(objects), len(found)))
        accumulator.update(objects.ids, found.ids, np.where(overlaps >= 0.5, 1 - overlaps, np.nan), frameid=frame)
    summary = motmetrics.metrics.create().compute(accumulator, metrics=["mota", "idf1"], return_dataframe=False)
    return 100 * summary["mota"], 100 * summary["idf1"]


@pytest.mark.parametrize("name", ["TUD-Campus", "TUD-Stadtmitte"])
def test_motmetrics_agrees_on_real_results(sample_data, name):
    labels, results = sample_data / "MOT15/train" / name, sample_data / "reference/MOT15" / f"{name}.txt"
    tables = [np.loadtxt(path, delimiter=",") for path in (labels / "gt/gt.txt", results)]
    rows = [
        Rows(t[:, 0].astype(int), t[:, 1], np.c_[t[:, 2:4], t[:, 2:4] + t[:, 4:6]], t[:, 6], t[:, 7]) for t in tables
    ]
    ours = score_files(labels, results)["combined"]
    assert (ours["MOTA"], ours["IDF1"]) == pytest.approx(motmetrics_scores(*rows))


@pytest.mark.parametrize("seed", range(3))
def test_motmetrics_agrees_on_generated_results(tmp_path, seed):
    truth, tracks = scene(seed)
    # One box to an object, and objects far apart: the two libraries settle rival matches after a gap differently.
    tracks = tracks[tracks.ids % 2 == 0]
    truth = replace(truth, boxes=truth.boxes + 1000 * truth.ids[:, None])
    tracks = replace(tracks, boxes=tracks.boxes + 1000 * (tracks.ids[:, None] // 2 % 8))
    ours = score({labelled(tmp_path, truth): tracks})["combined"]
    assert ours["IDSW"] > 0
    assert (ours["MOTA"], ours["IDF1"]) == pytest.approx(motmetrics_scores(truth, tracks))


def coco_scores(truth, ignored, detections):
    def dataset(rows, areas):
        coco = COCO()
        columns = zip(rows.frames.tolist(), xywh(rows).tolist(), rows.scores, rows.classes.tolist(), areas, strict=True)
        coco.dataset = {
            "images": [{"id": frame} for frame in range(1, FRAMES + 1)],
            "categories": [{"id": 0}, {"id": 1}],
            "annotations": [
                dict(id=number, image_id=frame, bbox=box, score=confidence, category_id=kind, area=area, iscrowd=0)
                for number, (frame, box, confidence, kind, area) in enumerate(columns, 1)
            ],
        }
        coco.createIndex()
        return coco

    # COCO ignores a box whose area is out of range.
    evaluation = COCOeval(
        dataset(truth, np.where(ignored, -1, 1)), dataset(detections, np.ones(len(detections))), "bbox"
    )
    evaluation.params.areaRng, evaluation.params.maxDets = [[0, 2]], [1000]
    evaluation.evaluate()
    evaluation.accumulate()
    precision = evaluation.eval["precision"]
    return 100 * precision[0][precision[0] >= 0].mean(), 100 * precision[precision >= 0].mean()


@pytest.mark.parametrize(("count", "frames"), [(8, FRAMES), (150, 2)])
def test_average_precision_matches_pycocotools_with_ignored_boxes_and_crowds(tmp_path, count, frames):
    truth, found = scene(1, count, frames)
    ignored = truth.ids % 4 == 0
    sequence = labelled(tmp_path, truth, np.where(ignored, 8, 1), ~ignored)
    ours = score({sequence: Rows.empty()}, detections={sequence: found})["combined"]
    assert (ours["AP50"], ours["mAP"]) == pytest.approx(coco_scores(truth, ignored, found))


def test_classes_are_scored_apart_and_pooled(tmp_path):
    truth, tracks = scene(2)
    truth, tracks = replace(truth, classes=truth.ids % 2), replace(tracks, classes=tracks.ids // 2 % 2)
    sequence = labelled(tmp_path / "007", truth, truth.classes + 1, class_names=["disc", "1e3", "unused"])
    scores = score([(sequence, tracks)], detections=[(sequence, tracks)])
    alone = {
        labelled(tmp_path / name, truth[truth.classes == index]): replace(tracks, classes=0 * tracks.ids)[
            tracks.classes == index
        ]
        for index, name in enumerate(["disc", "1e3"])
    }
    expected = score(alone)
    assert list(scores["classes"]) == ["disc", "1e3"]
    for key in ("HOTA", "MOTA", "IDF1", "IDSW"):
        assert scores["classes"]["1e3"][key] == pytest.approx(expected["sequences"]["1e3"][key])
        assert scores["combined"][key] == pytest.approx(expected["combined"][key])
    assert scores["combined"]["mAP"] == pytest.approx(coco_scores(truth, np.zeros(len(truth), bool), tracks)[1])
    names = [line[:10].strip() for line in format_scores(scores).splitlines()[3:]]
    assert names == ["007", "class disc", "class 1e3", "combined"]


def test_empty_results_and_empty_labels_have_finite_scores(tmp_path):
    truth, none = scene(0)[0], Rows.empty()
    results = {labelled(tmp_path / "missed", truth): none, labelled(tmp_path / "void", none): none}
    scores = score(results, detections=results)
    assert (scores["combined"]["FN"], scores["combined"]["HOTA"], scores["combined"]["mAP"]) == (len(truth), 0, 0)
    assert np.isfinite(list(scores["sequences"]["void"].values())).all()


def test_wild_boxes_are_false_positives_and_are_mentioned_once(tmp_path, caplog):
    truth = scene(0)[0]
    wild = np.array([[np.nan, 0, 9, 9], [0, 0, np.inf, 9], [90, 90, 0, 0], [5, 5, 5, 5]])
    tracks = Rows.concatenate([truth, Rows.from_tracks(1, np.c_[wild, 100 + np.arange(4), np.zeros((4, 3))])])
    combined = score({labelled(tmp_path, truth): tracks})["combined"]
    assert (combined["TP"], combined["FP"], combined["AssA"], len(caplog.records)) == (len(truth), 4, 100, 1)


def test_a_class_that_the_labels_lack_is_refused(tmp_path):
    truth = scene(0)[0]
    with pytest.raises(UtopiaError, match="reach class 3, but its labels have 1"):
        score({labelled(tmp_path, truth): replace(truth, classes=truth.classes + 2)})
