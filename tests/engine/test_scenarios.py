import json
import math
import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from mmengine.registry import DefaultScope

from utopia.datasets.toy import toy_video, toy_videos
from utopia.engine.runner import build_runner, load_config
from utopia.models.checkpoints import read_checkpoint
from utopia.plugin import MODELS
from utopia.study.runs import ARMS, CONTROLLED, _burn_in_settings

CONFIGS = Path(__file__).resolve().parents[2] / "configs"
SCENARIOS = sorted(path.parent.name for path in CONFIGS.glob("*/scenario.py"))
FRAMES = 8


def write_video(images, pattern, labels, tail, seqinfo=None, first_image=1, first_id=1):
    """A generated video under a data set's own names. ``tail`` is what follows the box in a label row."""
    pictures, rows = toy_video("day", 0, FRAMES)
    images.mkdir(parents=True)
    for number, picture in enumerate(pictures, first_image):
        if number >= 0:
            cv2.imwrite(str(images / pattern.format(number)), picture)
    labels.parent.mkdir(parents=True, exist_ok=True)
    boxes = np.c_[rows.boxes[:, :2], rows.boxes[:, 2:] - rows.boxes[:, :2]].round().astype(int)
    table = np.c_[rows.frames, rows.ids - 1 + first_id, boxes]
    labels.write_text("".join(",".join(map(str, row)) + f",{tail}\n" for row in table))
    if seqinfo:
        seqinfo.write_text(f"[Sequence]\nframeRate=20\nseqLength={FRAMES}\nimWidth=192\nimHeight=128\n")


@pytest.fixture(scope="module")
def data_root(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")

    def like_mot(name, pattern="{:06d}.jpg", tail="1,1,1", **options):
        folder = root / name
        write_video(folder / "img1", pattern, folder / "gt/gt.txt", tail, folder / "seqinfo.ini", **options)

    for name in ("02-DPM", "02-FRCNN", "02-SDP", "04-FRCNN", "09-FRCNN", "11-FRCNN"):
        like_mot(f"MOT17/train/MOT17-{name}")
    for name in ("TUD-Campus", "TUD-Stadtmitte", "PETS09-S2L1"):
        like_mot(f"MOT15/train/{name}", tail="1,-1,-1,-1")
    like_mot("MOT20/train/MOT20-01")
    for split, name in (("train", "dancetrack0001"), ("val", "dancetrack0004")):
        like_mot(f"DanceTrack/{split}/{name}", "{:08d}.jpg", first_id=0)
        drone = root / f"VisDrone2019-MOT-{split}"
        write_video(drone / f"sequences/uav_{split}", "{:07d}.jpg", drone / f"annotations/uav_{split}.txt", "1,1,0,0")
    labels = root / "MOTSynth/mot_annotations/000"
    images = root / "MOTSynth/frames/000/rgb"
    write_video(images, "{:04d}.jpg", labels / "gt/gt.txt", "1,1,1,0,0,0", labels / "seqinfo.ini", first_image=-2)
    return root


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_every_arm_builds_and_differs_from_the_others_only_in_its_switches(scenario):
    rest = []
    for arm in ARMS:
        config = load_config(CONFIGS / scenario / f"{arm}.py")
        with DefaultScope.overwrite_default_scope("mmdet"), torch.device("cpu" if "toy" in scenario else "meta"):
            model = MODELS.build(config.model)
        assert model.student.track_head.embed_head.fc_embed.out_features == 512
        if arm.startswith("recommended"):
            continue
        assert bool(model.weights.plan) == bool(model.weights.target_association) == arm.endswith("opa")
        assert bool(model.weights.agreement) == arm.startswith("oca")
        dataset = config.train_dataloader.dataset
        assert bool(dataset.pop("views")) == (arm != "source")
        assert dataset.pop("target_mode", None) == {"oca": "unlabelled", "sup": "labelled"}.get(arm[:3])
        del config.model["loss_weights"]
        rest.append(config.to_dict() | {"work_dir": None})
    assert all(each == rest[0] for each in rest)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_controls_have_all_of_the_recommended_arm_but_its_use_of_the_target(scenario):
    low, own, high = (load_config(CONFIGS / scenario / f"{arm}.py", {"work_dir": ""}) for arm in CONTROLLED[1])
    assert _burn_in_settings(low) == _burn_in_settings(own) == _burn_in_settings(high)
    assert low.model.pop("source_pastes") == own.model.target_pastes > 0 and not low.model.pop("paste_in_burn_in")
    for control, arm in ((low, "aug"), (high, "sup_opa")):
        plain = load_config(CONFIGS / scenario / f"{arm}.py")
        assert {
            name: weight for name, weight in control.model.loss_weights.items() if weight
        } == plain.model.loss_weights
        assert control.train_dataloader.dataset.target_mode == plain.train_dataloader.dataset.get(
            "target_mode", "unused"
        )
        control.model.loss_weights, control.train_dataloader.dataset.target_mode = own.model.loss_weights, "unlabelled"
        assert control.to_dict() | {"losses": None} == own.to_dict() | {"losses": None}


@pytest.mark.parametrize(
    ("scenario", "rules", "sequences"),
    [
        ("motsynth_to_mot17", "MOT17", 4),
        ("mot17_to_mot20", "MOT20", 1),
        ("mot17_to_visdrone", "VisDrone", 1),
        ("mot17_to_dancetrack", "DanceTrack", 1),
        ("street_to_campus", "MOT15", 1),
    ],
)
def test_a_scenario_trains_and_is_scored_on_its_data_sets_layouts(data_root, tmp_path, scenario, rules, sequences):
    window, detector = {"size": (96, 64), "short_side": (64, 80)}, "model.network.detector"
    options = {
        "data_root": str(data_root),
        "work_dir": str(tmp_path),
        "log_level": "WARNING",
        "train_cfg.max_iters": 2,
        "train_cfg.burn_in": 0.5,
        "train_dataloader.num_workers": int(scenario == "mot17_to_mot20"),
        "train_dataloader.dataset.source.window": window,
        "train_dataloader.dataset.target.window": window,
        "model.short_side": 64,
        "default_hooks.checkpoint.save_optimizer": False,
        f"{detector}.backbone.weights": None,
        f"{detector}.train_cfg.rcnn.sampler.num": 8,
        f"{detector}.test_cfg.rpn.max_per_img": 4,
        "model.network.track_head.train_cfg.sampler.num": 4,
    }
    runner = build_runner(load_config(CONFIGS / scenario / "oca_opa.py", options))
    runner.train()
    assert math.isfinite(runner.message_hub.get_scalar("train/loss_target_class").current())
    assert read_checkpoint(tmp_path)["meta"]["iter"] == 2
    scores = runner.test()
    assert (scores["rules"], len(scores["sequences"])) == (rules, sequences)
    scored_frames = FRAMES if "visdrone" in scenario or "dance" in scenario else FRAMES // 2 - 1
    assert scores["combined"]["TP"] + scores["combined"]["FN"] == sequences * scored_frames * len(
        toy_video("day", 0, 1)[1]
    )
    assert json.loads((tmp_path / "scores.json").read_text()) == scores
    assert any(tmp_path.rglob("events.out.tfevents*")) == (scenario != "street_to_campus")


@pytest.mark.parametrize(("batch_size", "accumulated", "rate"), [(1, 1, 0.00125), (2, 4, 0.01)])
def test_the_papers_schedule_follows_the_target_and_the_batch(toy, tmp_path, batch_size, accumulated, rate):
    paper = load_config(CONFIGS / "mot17_to_mot20/aug.py")
    config = load_config(CONFIGS / "toy/aug.py", toy.options(work_dir=str(tmp_path)))
    for key in ("train_cfg", "optim_wrapper", "auto_scale_lr", "param_scheduler"):
        config[key] = paper[key]
    config.train_dataloader.batch_size, config.optim_wrapper.accumulative_counts = batch_size, accumulated
    config.train_cfg.update(burn_in=0, burn_in_only=True)
    runner = build_runner(config)
    steps_per_epoch = 12 // batch_size
    assert runner.max_iters == 48 * steps_per_epoch
    runner.train()
    assert runner.optim_wrapper.param_groups[0]["initial_lr"] == pytest.approx(rate)
    assert sorted(runner.param_schedulers[1].milestones) == [32 * steps_per_epoch, 44 * steps_per_epoch]


def test_the_manuals_own_scenario_trains_and_is_scored(tmp_path):
    configs = shutil.copytree(CONFIGS, tmp_path / "configs")
    shop = shutil.copytree(configs / "street_to_night", configs / "shop")
    snippet, _ = re.findall(r"```python\n(.*?)```", (CONFIGS.parent / "docs/configs.md").read_text("utf-8"), re.DOTALL)
    (shop / "scenario.py").write_text(snippet)
    toy_videos(tmp_path / "labelled", "day", 0, 1, 4)
    toy_videos(tmp_path / "new", "night", 0, 1, 4)
    options = {"data_root": str(tmp_path), "work_dir": str(tmp_path / "run"), "train_cfg.max_iters": 3}
    runner = build_runner(load_config(shop / "oca_opa.py", options | {"model.network.detector.backbone.weights": None}))
    runner.train()
    assert list(runner.test()["classes"]) == ["walker", "cart"]
