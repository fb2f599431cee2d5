import json
import shutil
import subprocess
import sys

import av
import cv2
import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from utopia.cli.main import app
from utopia.datasets.toy import toy_video
from utopia.engine.browse import browse
from utopia.engine.runner import load_config
from utopia.errors import UtopiaError
from utopia.geometry import iou
from utopia.models.checkpoints import read_checkpoint
from utopia.study import runs
from utopia.study.baselines import bytetrack, errors_at
from utopia.study.paper_tables import RATES, gap_table, write_report
from utopia.study.runs import Study


def test_the_demo_prints_both_scores_and_writes_a_side_by_side_video(tmp_path):
    result = CliRunner().invoke(app, ["demo", "--out", str(tmp_path), "--steps", "4"], catch_exceptions=False)
    assert [line.split()[0] for line in result.output.splitlines() if line.startswith(("before", "after"))] == [
        "before",
        "after",
    ]
    with av.open(tmp_path / "demo.mp4") as video:
        shapes = [(frame.width, frame.height) for frame in video.decode(video=0)]
    assert len(shapes) == len(list(tmp_path.glob("data/night-4*/img1/*")))
    assert shapes[0][0] > 2 * shapes[0][1]
    assert [read_checkpoint(tmp_path / name)["meta"]["iter"] for name in ("burn_in", "before", "after")] == [2, 4, 4]


def test_toy_video_repeats_with_its_seed_and_has_crossings():
    (images, rows), (again, _) = toy_video("night", 3, 40), toy_video("night", 3, 40)
    assert np.array_equal(images, again)
    assert max(np.triu(iou(rows.at(frame).boxes, rows.at(frame).boxes), 1).max() for frame in range(1, 41)) > 0.25


def test_a_missing_data_folder_is_one_line_from_the_training_script(toy, tmp_path):
    script = [sys.executable, "tools/train.py", "configs/street_to_night/aug.py", "--work-dir", tmp_path]
    options = ["--cfg-options", f"data_root={toy.data_root}"]
    finished = subprocess.run([*script, *options], cwd=toy.root, capture_output=True, text=True)
    output = finished.stderr
    assert finished.returncode == 1
    assert "Traceback" not in output
    assert f"{toy.data_root}/MOT17/train does not exist" in output.splitlines()[-1]


def test_a_study_equals_lone_runs_skips_finished_ones_and_reports_them(toy, trained, tmp_path, monkeypatch):
    options = toy.options(load_from=str(trained))
    study = Study(toy.root / "configs/toy", tmp_path, options)
    for run, seed in [("source", 0), ("oca_opa", 0), ("oca_opa", 1), ("entropy", 0)]:
        study.finish(run, seed)
    assert len(list((tmp_path / "burn_in").iterdir())) == 3  # entropy shares that of oca_opa
    toy.runner("oca_opa", tmp_path / "alone", load_from=str(trained)).train()
    shared, alone = (
        read_checkpoint(each)["state_dict"] for each in (study.run_folder("oca_opa", 0), tmp_path / "alone")
    )
    torch.testing.assert_close(shared, alone, rtol=0, atol=0)

    monkeypatch.setattr(runs, "build_runner", lambda _: pytest.fail("a finished run was started again"))
    study.finish("oca_opa", 0)
    with pytest.raises(UtopiaError, match="other settings"):
        Study(study.scenario, tmp_path, options | {"train_cfg.max_iters": 6}).finish("oca_opa", 0)

    theirs = shutil.copytree(study.run_folder("source", 0) / "results", tmp_path / "theirs")
    report = write_report(study, [0, 1], {"Their tracker": theirs}).read_text()
    rows = {
        cells[1].strip(): [cell.strip() for cell in cells[2:]]
        for line in report.splitlines()
        if len(cells := line.split("|")) > 2
    }
    motas = [study.scores("oca_opa", seed)["MOTA"] for seed in (0, 1)]
    assert rows["oca_opa"][2] == f"{np.mean(motas):.1f} ± {np.std(motas, ddof=1):.1f}"
    assert rows["Their tracker"][:4] == rows["source"][:4]
    assert {"ByteTrack on the source-only detector", "entropy, from score 0.5"} < set(rows)
    assert cv2.imread(str(study.folder / "thresholds.png")) is not None


def test_the_studys_baselines_on_labels_as_detections(toy, tmp_path):
    (sequence,) = toy.runner("aug", tmp_path).test_loop.sequences
    labels = sequence.labels().objects
    half = labels[labels.frames <= 4]
    assert errors_at({sequence: half}, 0.4, None) == (0, 50)
    assert errors_at({sequence: half}, 1.1, None) == (0, 100)
    tracks = bytetrack(sequence, labels)
    assert len(tracks) == len(labels)
    assert len(set(tracks.ids)) == len(set(labels.ids))


def test_browse_draws_pseudo_labels_only_with_a_checkpoint(toy, trained, tmp_path):
    pictures = []
    for name, weights in (("without", None), ("with", str(trained))):
        options = toy.options(work_dir=str(tmp_path / name), load_from=weights)
        folder = browse(load_config(toy.root / "configs/toy/oca_opa.py", options), 2)
        assert len(list(folder.iterdir())) == 2
        pictures.append(cv2.imread(str(folder / "000.jpg")))
    source_rows, target_rows = slice(0, 400), slice(460, None)
    assert np.array_equal(pictures[0][source_rows], pictures[1][source_rows])
    assert not np.array_equal(pictures[0][target_rows], pictures[1][target_rows])


def test_a_study_runs_the_arms_that_its_folder_has_and_measures_each_between_its_own_controls(toy, tmp_path):
    assert Study(toy.root / "configs/toy", tmp_path, {}).runs == list(runs.RUNS)
    (tmp_path / "aug.py").touch()
    study = Study(tmp_path, tmp_path, {})
    assert study.runs == ["aug", "entropy"]
    given = {"aug": (0, 0), "recommended_source": (20, 40), "recommended": (50, 60), "recommended_sup": (60, 80)}
    for arm, values in given.items():
        for seed, value in enumerate(values):
            study.run_folder(arm, seed).mkdir(parents=True)
            scores = {"combined": dict.fromkeys(RATES, value) | {"mAP": 5}}
            (study.run_folder(arm, seed) / "scores.json").write_text(json.dumps(scores))
    (row,) = gap_table(study, [0, 1, 2]).splitlines()[2:]
    assert [cell.strip() for cell in row.split("|")[2:-1]] == ["2", "62", "62", "62", "62", "no gap"]
