"""tools/test.py and `utopia track` run one pipeline, and the scores are those of the files."""

import json
from pathlib import Path

from typer.testing import CliRunner

from utopia.cli.main import app
from utopia.detection.saved import USUAL_ODDS, SavedDetector
from utopia.engine.runner import build_runner, load_config
from utopia.evaluation.scoring import score
from utopia.formats.tables import read_results


def test_a_checkpoint_tracks_as_it_was_tested_and_the_scores_are_the_files(toy, trained, tmp_path):
    changes = {"load_from": str(trained), "test_cfg__tracker__start_score": None, "test_cfg__odds": 3.0}
    options = toy.options(work_dir=str(tmp_path), **changes)
    del options["test_cfg.tracker.keep_score"]
    runner = build_runner(load_config(toy.root / "configs/toy/recommended.py", options))
    runner.train()
    scores, (sequence,) = runner.test(), runner.test_loop.sequences
    assert (SavedDetector.load(tmp_path).odds, SavedDetector.load(trained).odds) == (3, USUAL_ODDS)

    tested, tracked = tmp_path / f"results/{sequence.name}.txt", tmp_path / "tracked.txt"
    arguments = ["track", sequence.path, "--model", tmp_path, "--out", tracked]
    assert CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).exit_code == 0
    assert tracked.read_text() == tested.read_text() != ""
    assert score({sequence: read_results(tested)})["combined"].items() <= scores["combined"].items()
    assert json.loads(Path(tmp_path, "scores.json").read_text())["combined"] == scores["combined"]
