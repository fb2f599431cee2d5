import json
import os
import signal
import time
from collections import Counter
from pathlib import Path

import mmdet
import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.logging import MessageHub
from mmengine.registry import DefaultScope
from mmengine.structures import InstanceData

from utopia import VideoTracker
from utopia.datasets.toy import toy_video
from utopia.detection.saved import USUAL_ODDS
from utopia.detection.trained import TrainedDetector, load_detector
from utopia.engine.runner import load_config
from utopia.engine.warm_start import load_into_utopia
from utopia.errors import UtopiaError
from utopia.models.checkpoints import read_checkpoint
from utopia.plugin import MODELS

CONFIGS = Path(__file__).resolve().parents[2] / "configs"


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def build(config):
    with DefaultScope.overwrite_default_scope("mmdet"):
        return MODELS.build(config)


def stock_config(name):
    return Config.fromfile(Path(mmdet.__file__).parent / ".mim/configs" / name)


def save_as_mmengine_does(path, model, **meta):
    hub = MessageHub("history")
    hub.update_scalar("loss", 1.0)
    torch.save({"meta": meta, "state_dict": model.state_dict(), "message_hub": hub.state_dict()}, path)


def test_mmdets_qdtrack_checkpoint_gives_the_same_detections_and_embeddings(tmp_path):
    torch.manual_seed(0)
    config = stock_config("qdtrack/qdtrack_faster-rcnn_r50_fpn_4e_base.py")
    config.model.detector.test_cfg.rpn.max_per_img = 20
    stock = build(config.model).eval()
    stock.detector.backbone.conv1.weight.data /= (
        3000  # random weights would saturate every score, and ties have no order
    )
    save_as_mmengine_does(tmp_path / "stock.pth", stock, cfg=config.pretty_text)
    checkpoint = read_checkpoint(tmp_path / "stock.pth")
    options = {"model.short_side": 64, "model.network.detector.test_cfg.rpn.max_per_img": 20}
    ours = build(
        load_config(CONFIGS / "_base_/mmdet_qdtrack.py", options | {"model.network.precision": "float32"}).model
    )
    load_into_utopia(ours, checkpoint, "stock.pth", to_train=False)

    frame = np.random.default_rng(0).integers(255, size=(64, 96, 3), dtype=np.uint8)
    ((detections, embeddings),) = TrainedDetector.of(ours).detect([frame])
    with torch.no_grad():
        pixels = torch.tensor(frame).permute(2, 0, 1)[None] - torch.tensor([103.53, 116.28, 123.675])[:, None, None]
        sample, features = [InstanceData(metainfo={"img_shape": (64, 96)})], stock.detector.extract_feat(pixels)
        (expected,) = stock.detector.roi_head.predict(
            features, stock.detector.rpn_head.predict(features, sample), sample
        )
        expected_embeddings = stock.track_head.predict(features, [expected.bboxes])
    assert len(detections) > 3
    np.testing.assert_allclose(detections[:, :4], expected.bboxes, atol=0.05)
    np.testing.assert_allclose(embeddings, expected_embeddings, atol=1e-3)

    ours.student.detector.backbone.style = "pytorch"
    with pytest.raises(UtopiaError, match="caffe"):
        load_into_utopia(ours, checkpoint, "stock.pth", to_train=True)


def test_mmdets_faster_rcnn_checkpoint_starts_a_run_with_the_named_class(tmp_path):
    stock = build(stock_config("_base_/models/faster-rcnn_r50_fpn.py").model)
    classes = ["car", "dog", "person", *map(str, range(77))]
    save_as_mmengine_does(tmp_path / "stock.pth", stock, dataset_meta={"classes": classes})
    checkpoint, ours = read_checkpoint(tmp_path / "stock.pth"), build(load_config(CONFIGS / "_base_/paper.py").model)
    load_into_utopia(ours, checkpoint, "stock.pth", to_train=True)
    head, stock_head = ours.teacher.detector.roi_head.bbox_head, stock.roi_head.bbox_head
    assert torch.equal(head.fc_cls.weight, stock_head.fc_cls.weight[[2, 80]])
    assert torch.equal(head.fc_reg.weight, stock_head.fc_reg.weight[8:12])
    with pytest.raises(UtopiaError, match=r"missing \(track_head"):
        load_into_utopia(ours, checkpoint, "stock.pth", to_train=False)


def test_a_checkpoint_cannot_run_code(toy, trained, tmp_path):
    torch.save({"state_dict": {}, "meta": {"note": MakesAFolder(tmp_path / "ran")}}, tmp_path / "pickle.pth")
    for use in (
        lambda path: toy.runner("aug", tmp_path, load_from=path).test(),
        lambda path: toy.runner("aug", tmp_path, resume=path).train(),
        VideoTracker,
    ):
        with pytest.raises(UtopiaError, match="run code"):
            use(str(tmp_path / "pickle.pth"))
    checkpoint = read_checkpoint(trained)
    model = json.loads(checkpoint["meta"]["model"])
    model["network"]["track_head"] = {"type": "os.mkdir", "path": str(tmp_path / "ran")}
    checkpoint["meta"]["model"] = json.dumps(model)
    torch.save(checkpoint, tmp_path / "config.pth")
    with pytest.raises(UtopiaError, match=r"os\.mkdir"):
        load_detector(tmp_path / "config.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("content", [b"", b"not a checkpoint", b"PK\x03\x04 cut short"])
def test_a_damaged_checkpoint_is_named(tmp_path, content):
    (tmp_path / "bad.pth").write_bytes(content)
    with pytest.raises(UtopiaError, match=r"bad\.pth is damaged"):
        read_checkpoint(tmp_path / "bad.pth")


def test_a_checkpoint_alone_detects_what_the_test_loop_does(toy, trained, tmp_path):
    runner = toy.runner("aug", tmp_path, load_from=str(trained), test_cfg__odds=USUAL_ODDS)
    runner.test()
    (sequence,) = runner.test_loop.sequences
    detector = load_detector(trained)
    ((rows, embeddings),) = detector.detect([sequence.read_frame(1)])
    written = np.loadtxt(tmp_path / "detections" / f"{sequence.name}.txt", delimiter=",")
    assert detector.class_names == ("walker", "cart")
    assert embeddings.shape == (len(rows), 512)
    np.testing.assert_allclose(written[written[:, 0] == 1][:, [2, 3, 6]], rows[:, [0, 1, 4]], atol=0.01)
    ((carts, cart_embeddings),) = load_detector(trained, ["cart"]).detect([sequence.read_frame(1)])
    assert 0 < len(carts) < len(rows) and not carts[:, 5].any()
    np.testing.assert_array_equal(np.c_[carts[:, :5], cart_embeddings], np.c_[rows[:, :5], embeddings][rows[:, 5] == 1])


def test_a_run_killed_while_it_saves_ends_with_the_weights_of_an_unbroken_one(toy, tmp_path, one_thread):
    changes = dict(train_cfg__max_iters=30, train_cfg__burn_in=0.1, default_hooks__checkpoint__interval=2)
    toy.runner("oca_opa", tmp_path / "unbroken", **changes).train()
    killed = tmp_path / "killed"
    process = toy.start("train.py", "configs/toy/oca_opa.py", "--work-dir", killed, **changes)
    while process.poll() is None and not any(killed.glob(".iter_??.*.partial.pth")):
        time.sleep(0.0005)
    process.kill()
    toy.finish(process, -signal.SIGKILL)
    assert 8 <= read_checkpoint(killed)["meta"]["iter"] < 30
    toy.runner("oca_opa", killed, resume=True, **changes).train()
    expected = read_checkpoint(tmp_path / "unbroken")["state_dict"]
    torch.testing.assert_close(read_checkpoint(killed)["state_dict"], expected, rtol=0, atol=0)
    assert (killed / "last_checkpoint").read_text() == str(killed / "iter_30.pth")


def test_a_loss_that_is_not_finite_is_named_and_the_last_good_checkpoint_stays(toy, tmp_path):
    runner = toy.runner("oca_opa", tmp_path, model__loss_weights__plan=np.inf, default_hooks__checkpoint__interval=1)
    with pytest.raises(UtopiaError, match="step 3: loss_plan is not finite"):
        runner.train()
    checkpoint = read_checkpoint(tmp_path)
    assert checkpoint["meta"]["iter"] == 2
    assert all(value.isfinite().all() for value in checkpoint["state_dict"].values())


def test_weights_that_blow_up_stop_the_run_too(toy, tmp_path):
    with pytest.raises(UtopiaError, match="is not finite"):
        toy.runner("oca_opa", tmp_path, optim_wrapper__optimizer__lr=1e30).train()
    assert not list(tmp_path.glob("*.pth"))


def test_a_frame_has_at_most_ten_operators_that_would_wait_for_a_gpu(trained):
    detector, frame = load_detector(trained), toy_video("day", 0, 1)[0][0]
    for extractor in (detector.network.detector.roi_head.bbox_roi_extractor, detector.network.track_head.roi_extractor):
        extractor.roi_layers[0].sampling_ratio = 0  # as in the ResNet-50 network, where it costs a sync
    with torch.profiler.profile() as profile:
        assert len(detector.glance(frame)[0])
    names = Counter(event.name for event in profile.events())
    waits = ("aten::item", "aten::nonzero", "aten::masked_select", "aten::_unique2", "torchvision::nms")
    # The profiler cannot see the one copy of the results to the host.
    assert 0 < sum(names[name] for name in waits) + 1 <= 10
