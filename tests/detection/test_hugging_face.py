"""Hugging Face detectors, on tiny random models, and tiling, on a detector that sees painted boxes."""

import hashlib
import http.server
import json
import shutil
import threading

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
    network = transformers.AutoModelForObjectDetection.from_config(config)
    for name, weight in network.named_parameters():
        if "detection_tokens" in name or "query_position" in name:  # so that each query has a box and class of its own
            torch.nn.init.normal_(weight, std=3)
    network.save_pretrained(folder)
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
    if family == "ConditionalDetr":  # the pipeline lists a box once for each class, best first
        found = [each for at, each in enumerate(found) if each["box"] not in [other["box"] for other in found[:at]]]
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


def test_classes_are_kept_by_name_and_numbered_in_the_order_given(copy):
    detector, logits, model = PretrainedDetector(copy, max_tile_depth=0, precision="float32"), [], copy
    detector._network.register_forward_hook(lambda _network, _inputs, outputs: logits.append(outputs.logits[0]))
    detector(FRAME)
    weights = load_file(copy / "model.safetensors")
    weights["class_labels_classifier.bias"] -= logits[0].mean(dim=0)  # so that each class is some box's best
    save_file(weights, copy / "model.safetensors")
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


@pytest.fixture
def hub(copy, tmp_path, monkeypatch):
    """`copy` as the repository someone/detector, on a Hub on loopback. The list of the requests that it got."""
    requests = []

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            file = copy / self.path.rpartition("/")[2]
            content = (
                file.read_bytes() if self.path.startswith("/someone/detector/resolve/") and file.is_file() else b""
            )
            self.send_response(200 if content else 404)
            headers = {"X-Repo-Commit": "c" * 40, "ETag": hashlib.sha1(content).hexdigest()}
            headers |= {"Content-Length": len(content)} | ({} if content else {"X-Error-Code": "EntryNotFound"})
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content * (self.command == "GET"))

        do_HEAD = do_POST = do_GET

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", address)
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", address)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", False)
        # The client remembers the answer, so its request would show in one test at most. Older ones do not make it.
        monkeypatch.setattr(
            "huggingface_hub.utils._headers.detect_agent", lambda: requests.append("telemetry"), raising=False
        )
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("transformers.modeling_utils.auto_conversion", lambda *_, **__: pytest.fail("a conversion"))
        monkeypatch.setattr("huggingface_hub.HfApi.repo_exists", lambda *_, **__: pytest.fail("a look-up"))
        yield requests
        server.shutdown()


def test_a_name_fetches_that_repository_alone_and_asks_nobody_to_convert_its_pickles(hub, copy, model):
    torch.save(load_file(copy / "model.safetensors"), copy / "pytorch_model.bin")
    (copy / "model.safetensors").unlink()
    with pytest.raises(UtopiaError, match="safetensors weights"):
        PretrainedDetector("someone/detector")
    assert hub and all("/someone/detector" in path and ".bin" not in path for path in hub)


@pytest.mark.parametrize("key", ["attn_implementation", "_attn_implementation", "_attn_implementation_internal"])
def test_a_kernel_that_a_config_names_is_not_fetched(hub, copy, model, key):
    edit_config(copy, **{key: "someone/kernel"})
    np.testing.assert_array_equal(PretrainedDetector(copy)(FRAME), PretrainedDetector(model)(FRAME))
    assert not hub


def test_a_name_gives_what_its_folder_gives(hub, copy):
    np.testing.assert_array_equal(PretrainedDetector("someone/detector")(FRAME), PretrainedDetector(copy)(FRAME))


@pytest.mark.parametrize(
    "change",
    [
        {"backbone": "someone/resnet", "backbone_config": None, "use_timm_backbone": False},
        {"backbone_config": {"model_type": "timm_backbone", "backbone": "hf-hub:someone/resnet"}},
    ],
)
def test_a_folder_that_names_a_backbone_on_the_hub_is_refused_without_a_request(hub, copy, change):
    edit_config(copy, **change)
    with pytest.raises(UtopiaError, match="needs its backbone"):
        PretrainedDetector(copy)
    assert not hub


def test_a_folder_with_one_of_timms_own_backbones_needs_no_request(hub, copy):
    options = {"in_chans": 3, "out_indices": [1, 2]}
    backbone = transformers.TimmBackboneConfig(backbone="resnet10t", **options)
    config = transformers.AutoConfig.from_pretrained(copy)
    config.backbone_config = backbone
    transformers.AutoModelForObjectDetection.from_config(config).save_pretrained(copy)
    expected = PretrainedDetector(copy, min_score=0)(FRAME)
    edit_config(copy, backbone="resnet10t", backbone_config=None, backbone_kwargs=options, use_timm_backbone=True)
    np.testing.assert_array_equal(PretrainedDetector(copy, min_score=0)(FRAME), expected)
    assert len(expected) and not hub


@pytest.mark.parametrize("family", ["Detr", "Yolos"])
def test_a_processor_that_pads_gives_the_boxes_of_a_frame_that_was_padded_by_hand(tmp_path, family):
    save_model(tmp_path, family)
    processor = getattr(transformers, f"{family}ImageProcessor")
    options = {"do_resize": False, "image_mean": [0, 0, 0]}
    processor(**options).save_pretrained(tmp_path)
    by_hand = PretrainedDetector(tmp_path, min_score=0, max_tile_depth=0)(np.pad(FRAME, [(0, 38), (0, 8), (0, 0)]))
    by_hand[:, :4] = by_hand[:, :4].clip(0, [120, 90] * 2)
    processor(pad_size={"height": 128, "width": 128}, **options).save_pretrained(tmp_path)
    found = PretrainedDetector(tmp_path, min_score=0, max_tile_depth=0)(FRAME)
    assert len(found) > 3
    np.testing.assert_allclose(found, by_hand[(by_hand[:, 2:4] > by_hand[:, :2]).all(axis=1)], atol=0.01)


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
