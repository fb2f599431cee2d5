"""TAO's scores against TrackEval's own reader and metrics, on generated files."""

import json
from pathlib import Path

import numpy as np
import pytest
import trackeval

from utopia.engine.runner import build_runner, load_config
from utopia.evaluation import metrics
from utopia.evaluation.files import score_files
from utopia.formats.tables import read_results

CONFIG = Path(__file__).resolve().parents[2] / "configs/motiontrack/tao.py"
IMAGES = 8


def generated(seed, noise=3.0, crowd=0):
    """Labels and results, with classes that are merged, absent, partly labelled, unchecked and nowhere labelled."""
    rng, results = np.random.default_rng(seed), []
    categories = [dict(id=number, name=f"kind{number}") for number in (1, 2, 3, 5, 6, 7)]
    categories[0]["merged"] = [dict(id=4)]
    labels = dict(videos=[], images=[], annotations=[], tracks=[], categories=categories)
    for video, (present, absent, partial) in enumerate([([1, 2, 4], [3, 6], [2]), ([3, 2], [1], []), ([5], [2], [5])]):
        name = f"val/set/clip{video}"
        labels["videos"].append(dict(id=video, name=name, neg_category_ids=absent, not_exhaustive_category_ids=partial))
        images = [100 * video + step for step in range(IMAGES)]
        for step, image in enumerate(images):
            labels["images"].append(
                dict(id=image, video_id=video, frame_index=30 * step, file_name=f"{name}/{step}.jpg")
            )
        for index, kind in enumerate([*present, *present, *rng.choice([1, 2, 3, 5, 6, 7], 6).tolist()]):
            identity, is_real = 100 * video + index + 1, index < 2 * len(present)
            corners = np.array([70 * index, 50]) + rng.normal(0, 1.5, (IMAGES, 2)).cumsum(axis=0)
            labels["tracks"] += [dict(id=identity, video_id=video, category_id=kind)] * is_real
            for step, (image, corner) in enumerate(zip(images, corners.tolist(), strict=True)):
                entry = dict(
                    image_id=image, video_id=video, category_id=kind, track_id=identity, bbox=[*corner, 50, 60]
                )
                if is_real and step != 5 and (not noise or rng.random() < 0.9):
                    labels["annotations"].append(entry)
                if not noise or rng.random() < 0.9:
                    box = (entry["bbox"] + rng.normal(0, noise, 4)).tolist()
                    split = 5000 * (index == 1 and step > 2)
                    results.append(entry | dict(bbox=box, score=rng.uniform(0.8, 1), track_id=identity + split))
    first = dict(image_id=101, video_id=1, category_id=3, bbox=[900, 900, 9, 9])
    return labels, results + [first | dict(track_id=9000 + each, score=rng.uniform(0.85, 1)) for each in range(crowd)]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


@pytest.mark.parametrize(("seed", "crowd"), [(0, 0), (1, 0), (2, 0), (3, 320)])
def test_every_score_is_trackevals(tmp_path, seed, crowd):
    labels, results = generated(seed, crowd=crowd)
    ours = score_files(write(tmp_path / "gt/val.json", labels), write(tmp_path / "t/ours/data/out.json", results))
    data = trackeval.datasets.TAO(dict(GT_FOLDER=str(tmp_path / "gt"), TRACKERS_FOLDER=str(tmp_path / "t")))
    raw, track_map = [data.get_raw_seq_data("ours", name) for name in data.seq_list], trackeval.metrics.TrackMAP()
    by_class, all_counts = {}, []
    for name in data.class_list:
        prepared = [data.get_preprocessed_seq_data(each, name) for each in raw]
        by_class[name] = track_map.combine_sequences(dict(enumerate(map(track_map.eval_sequence, prepared))))
        plain = trackeval.metrics.HOTA(), trackeval.metrics.CLEAR(), trackeval.metrics.Identity()
        counts = [{k: v for metric in plain for k, v in metric.eval_sequence(each).items()} for each in prepared]
        all_counts += counts
        precision = 100 * by_class[name]["AP_all"]
        expected = metrics.summarise(counts) | {"TrackAP50": precision[0], "TrackmAP": precision.mean()}
        assert ours["classes"][name] == pytest.approx(expected)
    precision = 100 * track_map.combine_classes_class_averaged(by_class)["AP_all"]
    expected = metrics.summarise(all_counts) | {"TrackAP50": precision[0], "TrackmAP": precision.mean()}
    assert (ours["rules"], list(ours["classes"]), list(ours["sequences"])) == ("TAO", data.class_list, data.seq_list)
    assert ours["combined"] == pytest.approx(expected) and 5 < expected["TrackAP50"] < 99


def test_motiontrack_runs_on_the_labelled_frames_and_writes_what_it_scored(tmp_path):
    labels, detections = generated(0, noise=0)
    path = write(tmp_path / "TAO/annotations/validation.json", labels)
    write(tmp_path / "TAO/detections/validation.json", [{**each, "track_id": 0} for each in detections])
    settings = {"data_root": str(tmp_path), "load_from": None, "test_cfg.association.interaction": False}
    scores = build_runner(load_config(CONFIG, settings | {"work_dir": str(tmp_path / "run")})).test()
    written = read_results(tmp_path / "run/results/val-set-clip0.txt")
    assert set(written.frames) == set(range(1, 30 * IMAGES, 30))
    assert scores["combined"]["TrackAP50"] > 50 and scores["combined"]["IDSW"] == 0
    assert score_files(path, tmp_path / "run/results")["combined"].items() <= scores["combined"].items()
