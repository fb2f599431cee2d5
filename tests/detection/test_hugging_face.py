"""Hugging Face detectors, on tiny random models, and tiling, on a detector that sees painted boxes."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file
from scipy import ndimage, special

from utopia.detection.hugging_face import PretrainedDetector
from utopia.detection.tiling import detect_in_tiles
from utopia.errors import UtopiaError

LABELS = {0: "N/A", 1: "person", 2: "car", 3: "dog"}
FRAME = np.random.default_rng(0).integers(0, 255, (90, 120, 3), np.uint8) // np.array([1, 2, 4], np.uint8)


def save_model(folder, family):
    torch.manual_seed(0)
    size = {"shortest_edge": 64, "longest_edge": 96}
    if family == "Yolos":
        options = dict(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16)
        options |= dict(image_size=[64, 96], num_detection_tokens=20, initializer_range=0.3)
    else:
        backbone = transformers.ResNetConfig(
            embedding_size=8, hidden_sizes=[8, 8], depths=[1, 1], out_features=["stage2"]
        )
        options = dict(backbone_config=backbone, d_model=16, encoder_layers=1, decoder_layers=2, num_queries=20)
        options |= dict(encoder_ffn_dim=16, decoder_ffn_dim=16, encoder_attention_heads=2, decoder_attention_heads=2)
        options |= dict(init_std=0.3)
    config = getattr(transformers, f"{family}Config")(id2label=LABELS, **options)
    transformers.AutoModelForObjectDetection.from_config(config).save_pretrained(folder)
    getattr(transformers, f"{family}ImageProcessor")(size=size).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("detector"), "ConditionalDetr")


@pytest.fixture
def copy(model, tmp_path):
    return shutil.copytree(model, tmp_path / "copy")


def edit_config(folder, **changes):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))


@pytest.mark.parametrize("family", ["Detr", "ConditionalDetr", "Yolos"])
def test_boxes_match_the_librarys_own_pipeline(tmp_path, family):
    save_model(tmp_path, family)
    detector = PretrainedDetector(tmp_path, device="cpu", min_score=0, max_tile_depth=0, precision="float32")
    pipeline = transformers.pipeline("object-detection", str(tmp_path), device="cpu")
    found = [each for each in pipeline(Image.fromarray(FRAME[..., ::-1]), threshold=0) if each["label"] != "N/A"]
    expected = np.array(
        [[*each["box"].values(), each["score"], detector.class_names.index(each["label"])] for each in found]
    )
    if family != "ConditionalDetr":  # these two were trained with "no object" at a tenth of the weight
        expected[:, 4] = special.expit(special.logit(expected[:, 4]) + np.log(0.1))
    ours = detector(FRAME)
    assert detector.class_names == ("person", "car", "dog") and len(ours) > 5
    np.testing.assert_allclose(ours[:, 4:], expected[:, 4:], atol=1e-4)
    np.testing.assert_allclose(ours[:, :4], expected[:, :4].clip(0, [120, 90] * 2), atol=1.01)  # it truncates


@pytest.mark.parametrize("family", ["Detr", "ConditionalDetr"])
def test_a_bfloat16_backbone_moves_boxes_by_less_than_a_pixel(tmp_path, family):
    save_model(tmp_path, family)
    plain, fast = (
        PretrainedDetector(tmp_path, min_score=0, max_tile_depth=0, precision=precision)(FRAME)
        for precision in ("float32", "bfloat16")
    )
    distances = np.abs(plain[:, None, :4] - fast[:, :4]).max(axis=2).min(axis=1)
    assert 0 < np.median(distances) < 1


def test_classes_are_kept_by_name_and_numbered_in_the_order_given(model):
    everything = PretrainedDetector(model, min_score=0, max_tile_depth=0)(FRAME)
    chosen = PretrainedDetector(model, ["Dog", "pedestrian"], min_score=0, max_tile_depth=0)(FRAME)
    for ours, theirs in [(0, 2), (1, 0)]:
        np.testing.assert_array_equal(chosen[chosen[:, 5] == ours, :5], everything[everything[:, 5] == theirs, :5])
    assert set(chosen[:, 5]) == {0, 1}


@pytest.mark.parametrize(("logit", "passes"), [(-30.0, 1), (30.0, 5)])
def test_a_frame_is_tiled_only_when_the_detector_is_full(copy, logit, passes):
    weights = load_file(copy / "model.safetensors")
    weights["class_labels_classifier.bias"][:] = logit
    save_file(weights, copy / "model.safetensors")
    detector, calls = PretrainedDetector(copy, max_tile_depth=1), []
    detector._network.register_forward_hook(lambda *_: calls.append(1))
    assert (detector(FRAME).shape[1], len(calls)) == (6, passes)


def test_an_unknown_class_is_answered_with_the_nearest(model):
    with pytest.raises(UtopiaError, match=r"no class 'persons'.*Did you mean 'person'\? Choose from: person, car, dog"):
        PretrainedDetector(model, ["persons"])


def test_pickled_weights_are_refused(copy):
    torch.save(load_file(copy / "model.safetensors"), copy / "pytorch_model.bin")
    (copy / "model.safetensors").unlink()
    with pytest.raises(UtopiaError, match="safetensors weights"):
        PretrainedDetector(copy)


def test_a_models_own_code_never_runs(copy):
    (copy / "custom.py").write_text(f"open({str(copy / 'ran')!r}, 'w')")
    edit_config(copy, model_type="custom", auto_map={"AutoConfig": "custom.Config"})
    with pytest.raises(UtopiaError, match="no code of its own"):
        PretrainedDetector(copy)
    assert not (copy / "ran").exists()


@pytest.mark.parametrize("change", [{"num_queries": 21}, {"encoder_layers": 2}])
def test_weights_that_do_not_fit_are_named(copy, change):
    edit_config(copy, **change)
    with pytest.raises(UtopiaError, match=r"do not fit.*(query_position|encoder\.layers\.1)"):
        PretrainedDetector(copy)


def test_a_model_that_is_no_detector_is_refused(tmp_path):
    transformers.ResNetConfig().save_pretrained(tmp_path)
    with pytest.raises(UtopiaError, match="resnet model, not an object detector"):
        PretrainedDetector(tmp_path)


def test_a_model_that_cannot_be_downloaded_gets_advice(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(UtopiaError, match=r"cannot be downloaded.*hf download"):
        PretrainedDetector("nobody/no-such-detector")


def paint(boxes):
    """An image with a channel for each box, so that boxes may overlap."""
    image = np.zeros((200, 300, len(boxes)), np.uint8)
    for channel, (x1, y1, x2, y2) in enumerate(boxes):
        image[y1:y2, x1:x2, channel] = 1
    return image


def see_at_most(limit, shrink=0):
    """Finds the visible part of the `limit` largest boxes. A cut box stops `shrink` pixels short of the border."""

    def detect(image):
        parts = [part for channel in np.moveaxis(image, 2, 0) for part in ndimage.find_objects(channel)]
        boxes = np.array([[x.start, y.start, x.stop, y.stop] for y, x in parts], float).reshape(-1, 4)
        boxes = boxes.clip(shrink, np.tile(image.shape[1::-1], 2) - shrink)
        boxes = boxes[np.argsort(-np.prod(boxes[:, 2:] - boxes[:, :2], axis=1))][:limit]
        return np.c_[boxes, np.full(len(boxes), 0.9), np.zeros(len(boxes))], len(parts) >= limit

    return detect


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("limit", "depth", "shrink"), [(50, 1, 0), (50, 1, 5), (25, 2, 0)])
def test_tiling_finds_each_of_a_crowd_once_and_whole(seed, limit, depth, shrink):
    rng = np.random.default_rng(seed)
    corners = rng.integers(6, [275, 175], (70, 2))
    large, overlapping = [[20, 30, 280, 170]], [[140, 90, 156, 106], [142, 91, 158, 107]]
    boxes = np.vstack([np.hstack([corners, corners + rng.integers(8, 18, corners.shape)]), large, overlapping])
    found = detect_in_tiles(see_at_most(limit, shrink), paint(boxes), depth)
    assert sorted(found[:, :4].tolist()) == sorted(boxes.tolist())
