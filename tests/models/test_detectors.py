import copy
import json
from dataclasses import replace
from pathlib import Path

import mmdet
import numpy as np
import pytest
import torch
from mmdet.structures import DetDataSample
from mmengine.config import Config, ConfigDict
from mmengine.registry import DefaultScope

from utopia.datasets.pairs import DomainPairs, Draw
from utopia.datasets.toy import CLASSES, toy_video
from utopia.detection.trained import TrainedDetector, load_detector
from utopia.engine.config import load_config
from utopia.engine.warm_start import load_into_utopia
from utopia.errors import UtopiaError
from utopia.models.detectors.building import with_classes
from utopia.models.detectors.faster_rcnn import FastFasterRCNN
from utopia.plugin import MODELS
from utopia.structures import Objects

CONFIGS = Path(__file__).resolve().parents[2] / "configs"
STOCK_CONFIGS = Path(mmdet.__file__).parent / ".mim/configs"
STOCK_TYPES = {
    "HubResNet": "ResNet",
    "ProposalHead": "RPNHead",
    "PyramidRoIExtractor": "SingleRoIExtractor",
    "DoubtAssigner": "MaxIoUAssigner",
}
DETECTOR, BOX_HEAD = "model.network.detector", "model.network.detector.roi_head.bbox_head"
SHIPPED = [
    *(f"{path.parent.name}/scenario.py" for path in sorted(CONFIGS.glob("toy*/scenario.py"))),
    *(f"_base_/{name}.py" for name in ("resnet18", "resnet50", "mmdet_qdtrack")),
]
SWAPS = {
    "convolutions": {f"{BOX_HEAD}.type": "Shared4Conv1FCBBoxHead", f"{BOX_HEAD}.conv_out_channels": 16},
    "branches": {f"{BOX_HEAD}.type": "ConvFCBBoxHead", f"{BOX_HEAD}.num_cls_fcs": 1, f"{BOX_HEAD}.num_reg_convs": 1},
    "one box for all classes": {f"{BOX_HEAD}.reg_class_agnostic": True},
    "stock first stage": {f"{DETECTOR}.rpn_head.type": "RPNHead", f"{DETECTOR}.rpn_head.num_convs": 2},
    "smallest proposal": {f"{DETECTOR}.test_cfg.rpn.min_bbox_size": 15},
    "suppression across classes": {f"{DETECTOR}.test_cfg.rcnn.nms.class_agnostic": True},
}


@pytest.fixture(autouse=True)
def mmdet_scope():
    with DefaultScope.overwrite_default_scope("mmdet"):
        yield


@pytest.fixture(scope="module")
def sample(toy):
    dataset = load_config(CONFIGS / "toy/oca_opa.py", toy.options()).train_dataloader.dataset
    del dataset["type"]
    return DomainPairs(**dataset, classes=CLASSES)[Draw(0, 0, True)]


def model_of(name, options=()):
    """A model with random weights, none of which is zero, and small enough not to saturate its scores."""
    config = load_config(CONFIGS / name, {"model.network.precision": "float32", **dict(options)}).model
    config.classes, config.loss_weights = CLASSES, {}
    detector = config.network.detector
    if "rpn" in detector.test_cfg:
        detector.test_cfg.rpn.max_per_img = 20
        detector.train_cfg.rpn.sampler.num = 4000
        config.network.track_head.train_cfg.sampler.num = 8
        for stage in (
            detector.train_cfg.rcnn if isinstance(detector.train_cfg.rcnn, list) else [detector.train_cfg.rcnn]
        ):
            stage.sampler.num = 16
    torch.manual_seed(0)
    model = MODELS.build(config)
    if config.network.get("pixel_std"):  # of 1
        model.student.detector.backbone.conv1.weight.data /= 60
    return config, model


def with_stock_types(config):
    text = json.dumps(config.to_dict())
    for ours, stock in STOCK_TYPES.items():
        text = text.replace(f'"{ours}"', f'"{stock}"')
    config = ConfigDict(json.loads(text))
    config.backbone.pop("weights", None)
    return config


def assert_trains_and_detects_as_mmdet(config, model, sample):
    sum(model([replace(sample, target=())]).values()).backward()
    trainable = {name: each.grad for name, each in model.student.named_parameters() if each.requires_grad}
    assert not [name for name, gradient in trainable.items() if gradient is None or not gradient.any()]

    network, stock = model.student.eval(), MODELS.build(with_stock_types(with_classes(config.network.detector, 2)))
    stock.load_state_dict(network.detector.state_dict())
    images = torch.from_numpy(np.stack([toy_video("day", seed, 1)[0][0][:64, :96] for seed in (0, 1)]))
    mean, std = (config.network.get(f"pixel_{name}") for name in ("mean", "std"))
    if mean is None:
        pixels = (images.flip(-1) - torch.tensor([123.675, 116.28, 103.53])) / torch.tensor([58.395, 57.12, 57.375])
    else:
        pixels = (images - torch.tensor(mean)) / torch.tensor(std)
    samples = [DetDataSample(metainfo={"img_shape": (64, 96)}) for _ in images]
    with torch.no_grad():
        results = stock.eval().predict(pixels.permute(0, 3, 1, 2).contiguous(), samples, rescale=False)
        found = network.detect(network(images))
    for rows, result in zip(found, results, strict=True):
        each = result.pred_instances
        expected = torch.cat([each.bboxes, 1000 * each.scores[:, None], each.labels[:, None]], dim=1)
        rows = rows * torch.tensor([1, 1, 1, 1, 1000, 1])
        assert len(rows) == len(expected) > 3
        # Near ties may come in either order.
        distances = torch.cdist(rows, expected, p=torch.inf)
        assert distances.amin(dim=0).max() < 0.05 and distances.amin(dim=1).max() < 0.05


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_detector_trains_every_weight_and_detects_what_mmdet_does(name, sample):
    assert_trains_and_detects_as_mmdet(*model_of(name), sample)


def test_no_scenario_has_a_network_that_is_not_tested_above():
    tested = [load_config(CONFIGS / name).model.network for name in SHIPPED]
    assert all(load_config(path).model.network in tested for path in CONFIGS.glob("*/scenario.py"))


@pytest.mark.parametrize("swap", SWAPS)
def test_so_does_faster_rcnn_with_another_part(swap, sample):
    config, model = model_of("toy/scenario.py", SWAPS[swap])
    assert isinstance(model.student.heads, FastFasterRCNN) == (BOX_HEAD in next(iter(SWAPS[swap])))
    assert_trains_and_detects_as_mmdet(config, model, sample)


def stock_detector(name):
    """One of mmdet's own configs, on a thin ResNet."""
    detector = Config.fromfile(STOCK_CONFIGS / name, format_python_code=False).model
    detector.backbone.update(base_channels=4, init_cfg=None, frozen_stages=-1)
    detector.neck.in_channels = [16, 32, 64, 128]
    return detector


@pytest.mark.parametrize(
    ("name", "stride"), [("cascade_rcnn/cascade-rcnn_r50_fpn_1x_coco.py", 4), ("gfl/gfl_r50_fpn_1x_coco.py", 8)]
)
def test_a_detector_from_mmdets_own_configs_takes_every_loss(name, stride, sample, monkeypatch):
    config = load_config(CONFIGS / "toy/oca_opa.py", {"model.loss_weights.target_entropy": 1}).model
    detector = config.network.detector = stock_detector(name)
    if "rpn" in detector.test_cfg:
        detector.train_cfg.rpn_proposal.max_per_img = detector.test_cfg.rpn.max_per_img = 8
    else:
        detector.bbox_head.stacked_convs, detector.test_cfg.score_thr = 1, 0.001
    config.network.track_head.embed_head.in_channels = 256
    config.network.track_head.roi_extractor.featmap_strides = [stride]
    config.labeller.score_threshold = 0.001
    for threshold in ("DETECTION_SCORE", "DENSE_DETECTION_SCORE"):
        monkeypatch.setattr(f"utopia.models.detectors.stock.{threshold}", 0)
    torch.manual_seed(0)
    model = MODELS.build(config)
    losses = model([sample])
    assert {"loss_agreement", "loss_plan", "loss_target_association", "loss_target_entropy"} < set(losses)
    shared = model.student.detector.neck.lateral_convs[0].conv.weight
    for name in ("agreement", "plan", "multi_positive", "target_entropy"):
        assert torch.autograd.grad(losses[f"loss_{name}"], shared, retain_graph=True)[0].abs().sum() > 0, name
    assert losses["target_objects"] > 0 and all(value.isfinite() for value in losses.values())


def test_the_boxes_of_the_agreement_loss_are_the_detections(sample, monkeypatch):
    monkeypatch.setattr("utopia.models.detectors.stock.DENSE_DETECTION_SCORE", 0)
    network, view = model_of("toy_fcos/scenario.py")[1].student.train(), sample.source[0].views[0]
    features = network(torch.stack([view.image.flip(0), view.image]))
    boxes = network.detector_step(features, [view.place(sample.source[0].objects)] * 2).detected(1)
    assert boxes.requires_grad and network.detector.bbox_head.training
    torch.testing.assert_close(boxes, network.eval().detect(features)[1][:, :4], atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", ["toy_fcos/scenario.py", "toy_retinanet/scenario.py"])
def test_a_dense_head_learns_nothing_where_there_is_doubt_but_for_the_labels_there(name):
    network, maps = model_of(name)[1].student.train(), []
    network.detector.bbox_head.register_forward_hook(lambda _head, _inputs, outputs: maps.append(outputs[0][0]))
    label, doubtful, region = torch.tensor([[[16.0, 16, 30, 46]], [[0, 0, 64, 64]], [[96, 32, 128, 64]]])
    objects = Objects(label, torch.tensor([0]), torch.tensor([1]), doubtful, region)
    losses = network.detector_step(network(torch.randint(255, (1, 64, 128, 3)).byte()), [objects]).losses
    learns = torch.autograd.grad(sum(losses.values()), maps[0])[0][0].any(dim=0)
    assert learns[3:5, 2:3].any() and learns[:, 8:12].all() and learns[:4, 12:].all()
    assert not learns[:, 5:8].any() and not learns[4:, 12:].any()


def test_mmdets_usual_assigner_leaves_doubt_out_of_a_two_stage_loss(sample):
    stages = {f"{DETECTOR}.train_cfg.{stage}.assigner.type": "MaxIoUAssigner" for stage in ("rpn", "rcnn")}
    network = model_of("toy/scenario.py", stages | SWAPS["stock first stage"])[1].student.train()
    none, everywhere = torch.zeros(0, 4), torch.tensor([[-999.0, -999, 999, 999]])
    objects = Objects(none, none[:, 0].long(), none[:, 0].long(), none, everywhere)
    losses = network.detector_step(network(sample.source[0].views[0].image[None]), [objects]).losses
    assert sum(losses.values()) == 0


@pytest.mark.parametrize(
    ("scenario", "options", "message"),
    [
        ("toy", {f"{DETECTOR}.type": "DETR"}, "DETR is neither"),
        ("toy", {f"{DETECTOR}.roi_head.mask_head.type": "FCNMaskHead"}, "mask_head of FasterRCNN"),
        ("toy", {f"{DETECTOR}.rpn_head": None}, "has no rpn_head"),
        ("toy", {f"{DETECTOR}.rpn_head.num_convs": 2}, "ProposalHead has one convolution"),
        ("toy", {f"{DETECTOR}.backbone.conv_cfg.type": "ConvWS"}, "HubResNet is a plain"),
        ("toy", {f"{DETECTOR}.roi_head.bbox_roi_extractor.roi_layer.aligned": False}, "PyramidRoIExtractor is"),
        ("toy", {f"{DETECTOR}.test_cfg.rcnn.nms.type": "soft_nms"}, "softnms needs a compiled mmcv"),
        ("toy_fcos", {"model.network.refinements": 1}, "this FCOS is not one"),
        ("toy_fcos", {"model.network.track_head.roi_extractor.featmap_strides": [4]}, r"gives \[32\] at \[8\]"),
    ],
)
def test_a_part_that_cannot_work_is_refused_by_name(toy, tmp_path, scenario, options, message):
    with pytest.raises(UtopiaError, match=message):
        toy.runner(CONFIGS / scenario / "oca_opa.py", tmp_path, **options).train()


@pytest.mark.parametrize("scenario", ["toy_fcos", "toy_retinanet", "toy_swin"])
def test_another_detector_adapts_is_scored_and_opens_from_its_checkpoint_alone(toy, tmp_path, scenario):
    tracker = dict(_delete_=True, type="Tracker")
    anything = {} if scenario == "toy_swin" else {f"{DETECTOR}.test_cfg.score_thr": 0.001}
    runner = toy.runner(CONFIGS / scenario / "recommended.py", tmp_path, **anything, test_cfg__tracker=tracker)
    runner.train()
    assert runner.test()["combined"]["FN"] > 0
    frame = toy_video("day", 0, 1)[0]
    (alone,), (expected,) = load_detector(tmp_path).detect(frame), TrainedDetector.of(runner.model).detect(frame)
    assert len(alone.rows)
    np.testing.assert_array_equal(alone.rows[:, :4], expected.rows[:, :4])


def test_the_pixels_are_normalised_as_the_detectors_own_preprocessor_says():
    own = dict(type="DetDataPreprocessor", mean=[10, 20, 30], std=[1, 2, 3], bgr_to_rgb=False, pad_size_divisor=32)
    network = model_of("toy_fcos/scenario.py", {f"{DETECTOR}.data_preprocessor": own})[1].student
    images = torch.randint(255, (1, 40, 50, 3)).byte()
    expected = MODELS.build(own)({"inputs": [images[0].permute(2, 0, 1)]})["inputs"]
    torch.testing.assert_close(network(images).pixels, expected)


def test_a_retinanet_checkpoint_of_mmdet_starts_a_run_with_the_named_classes():
    config, model = model_of("toy_retinanet/scenario.py")
    stock = MODELS.build(with_stock_types(with_classes(config.network.detector, 3)))
    meta = {"dataset_meta": {"classes": ["cart", "dog", "walker"]}}
    load_into_utopia(model, {"state_dict": copy.deepcopy(stock.state_dict()), "meta": meta}, "stock", to_train=True)
    level = [torch.randn(1, 32, 4, 4)]
    ours, theirs = model.teacher.detector.bbox_head(level)[0][0], stock.bbox_head(level)[0][0]
    torch.testing.assert_close(ours, theirs[:, [2, 0, 5, 3]], atol=1e-4, rtol=0)


def test_the_focal_loss_that_mmdet_takes_on_a_gpu_is_the_one_it_takes_on_a_cpu():
    from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss, sigmoid_focal_loss

    logits, labels = torch.randn(9, 3, requires_grad=True), torch.arange(9) % 4
    values = sigmoid_focal_loss(logits, labels), py_sigmoid_focal_loss(logits, torch.eye(4)[labels, :3])
    torch.testing.assert_close(*values)
    torch.testing.assert_close(*(torch.autograd.grad(each, logits) for each in values))
