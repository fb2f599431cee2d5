"""Any object detector of the transformers library, by its Hugging Face name or its folder."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from utopia.detection.detector import DEFAULT_DETECTOR, Found, scale_odds
from utopia.detection.devices import torch_device
from utopia.detection.tiling import detect_in_tiles
from utopia.errors import UtopiaError
from utopia.formats.classes import class_indices
from utopia.formats.hub import without_telemetry
from utopia.geometry import is_proper
from utopia.kernels.convolution import fold_frozen_norms, use_fast_convolutions
from utopia.kernels.precision import check_precision, use_dense_precision
from utopia.kernels.threads import map_on_cores

# A frame is crowded when boxes of this score fill this fraction of the detector's limit. The score is low and every
# class counts, because in a crowd DETR loses confidence and spends most of its boxes on bags and the like.
CROWD_SCORE, CROWD_FRACTION = 0.3, 0.85
WEAKEST_SCORE = 0.02
_UNUSED_LABEL = "N/A"  # fills the gaps in COCO's numbering
_KNOW_TIMM_BACKBONES = ("detr", "conditional_detr", "deformable_detr", "dab-detr", "table-transformer")


class PretrainedDetector:
    """`detector(frame)` gives (N, 6) x1 y1 x2 y2 score class, where class indexes `class_names`.

    Scores are corrected for the weight that DETR's loss gives to "no object", so that thresholds mean about the same
    for every detector. It keeps no state between frames. Only safetensors weights are read, and no code that comes
    with a model runs.

    Args:
        model: a Hugging Face name, or a folder that `save_pretrained` wrote.
        classes: the names to keep, in the order to number them. All by default.
        device: by default an accelerator if there is one.
        min_score: boxes below this score are dropped.
        max_tile_depth: how many times over a crowded frame may be split in four. 0 turns tiling off.
        precision: of the backbone; see `dense_precision`. The layers that place boxes always run in float32.
    """

    def __init__(
        self,
        model: str | Path = DEFAULT_DETECTOR,
        classes: Iterable[str] | None = None,
        device: str | torch.device | None = None,
        min_score: float = 0.1,
        max_tile_depth: int = 2,
        precision: str = "auto",
    ) -> None:
        check_precision(precision)
        self.min_score, self.max_tile_depth = min_score, max_tile_depth
        self.device = torch_device(device)
        # First, so that a wrong class is refused before the weights download.
        config, revision = _load_config(str(model))
        known = _names(config.id2label)
        self.class_names = tuple(classes or known)
        chosen = [known[index] for index in class_indices(self.class_names, known, str(model))]
        self.class_of_label = {label: chosen.index(name) for label, name in config.id2label.items() if name in chosen}
        # The processor and the network as transformers builds them. The one in use is changed for speed.
        self.plain_network = partial(_load_network, str(model), revision, config)
        self._processor, network = self.plain_network()
        self.is_calibrated = config.model_type == "detr"
        fold_frozen_norms(network)
        use_fast_convolutions(network)
        if backbone := getattr(network.base_model, "backbone", None):
            use_dense_precision(backbone, precision, self.device)
        self._network = network.to(self.device).to(memory_format=torch.channels_last).eval()

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        """Detect in an (H, W, 3) BGR uint8 frame, in tiles if the crowd nears the detector's limit."""
        rows = detect_in_tiles(self.glance, frame, self.max_tile_depth)
        return rows[rows[:, 4] >= self.min_score]

    def detect(self, frames: Iterable[np.ndarray]) -> Iterator[Found]:
        return map(Found, map_on_cores(self, frames, self.device))

    @torch.inference_mode()
    def glance(self, image: np.ndarray) -> tuple[np.ndarray, bool]:
        height, width = image.shape[:2]
        rgb = np.ascontiguousarray(image[..., ::-1])
        inputs, canvas = self._inputs(rgb)
        outputs = self._network(**inputs.to(self.device))
        # With no threshold, the number of boxes is the most that this detector can return.
        (found,) = self._processor.post_process_object_detection(outputs, threshold=-1, target_sizes=[canvas])
        boxes = found["boxes"].cpu().double().numpy().clip(0, [width, height] * 2)
        scores = found["scores"].cpu().double().numpy()
        classes = np.array([self.class_of_label.get(label, -1) for label in found["labels"].tolist()])
        crowded = bool((scores >= CROWD_SCORE).mean() >= CROWD_FRACTION)
        config: Any = self._network.config
        if outputs.logits.shape[-1] == config.num_labels + 1:
            scores = scale_odds(scores, getattr(config, "eos_coefficient", 1.0))
        else:  # a sigmoid head returns one box under several classes
            named = np.flatnonzero([config.id2label.get(label) != _UNUSED_LABEL for label in found["labels"].tolist()])
            named = named[np.argsort(-scores[named], kind="stable")]
            best = named[np.unique(found["boxes"].cpu().numpy()[named], axis=0, return_index=True)[1]]
            classes[~np.isin(np.arange(len(classes)), best)] = -1
        kept = (classes >= 0) & (scores >= min(self.min_score, WEAKEST_SCORE)) & is_proper(boxes)
        return np.column_stack([boxes, scores, classes])[kept], crowded

    def _inputs(self, rgb: np.ndarray) -> tuple[Any, tuple[float, float]]:
        """The network's inputs, and the height and width that they span in the image's pixels, padding included."""
        process = partial(self._processor, images=rgb, input_data_format="channels_last", return_tensors="pt")
        inputs, (height, width) = process(), rgb.shape[:2]
        if getattr(self._processor, "pad_size", None):
            padded, plain = inputs["pixel_values"].shape, process(do_pad=False)["pixel_values"].shape
            height, width = height * padded[-2] / plain[-2], width * padded[-1] / plain[-1]
            # With a mask, some networks would place boxes within the picture and others within the whole input.
            inputs.pop("pixel_mask", None)
        return inputs, (height, width)


def _names(labels: dict[Any, str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(labels[key] for key in sorted(labels, key=int) if labels[key] != _UNUSED_LABEL))


def class_names_of(model: str) -> tuple[str, ...]:
    """A detector's classes, with no weights fetched."""
    return _names(_load_config(model)[0].id2label)


def _load_config(model: str) -> tuple[Any, str | None]:
    """The config and, for a name, its revision. Given that, transformers asks no outside service to convert weights."""
    from huggingface_hub import hf_hub_download
    from transformers import CONFIG_MAPPING, MODEL_FOR_OBJECT_DETECTION_MAPPING

    if Path(model).is_file() or (Path(model).is_dir() and not (Path(model) / "config.json").is_file()):
        raise UtopiaError(f"{model} is not a detector's folder, which holds config.json and model.safetensors.")
    with _loading(model), without_telemetry():
        is_folder = Path(model).is_dir()
        file = Path(model, "config.json") if is_folder else Path(hf_hub_download(model, "config.json"))
        stated = json.loads(file.read_bytes(), object_hook=lambda part: _with_local_backbone(model, _plain(part)))
        if not isinstance(stated, dict) or str(stated.get("model_type")) not in CONFIG_MAPPING:
            raise ValueError("its model_type is not one that transformers knows")
        config = CONFIG_MAPPING[stated["model_type"]].from_dict(stated)
    if type(config) not in MODEL_FOR_OBJECT_DETECTION_MAPPING:
        raise UtopiaError(f"{model} is a {config.model_type} model, not an object detector such as {DEFAULT_DETECTOR}.")
    return config, None if is_folder else file.parent.name


def _plain(config: dict[str, Any]) -> dict[str, Any]:
    """A config can name kernels to fetch from the Hub and run. Without those keys, the library uses its own."""
    return {key: value for key, value in config.items() if "_implementation" not in key}


def _with_local_backbone(model: str, config: dict[str, Any]) -> dict[str, Any]:
    """transformers would look up a backbone's name on the Hub, so one of timm's own is spelt out and others refused."""
    name = config.get("backbone")
    if not isinstance(name, str) or config.get("backbone_config"):
        return config
    is_spelt_out, options = config.get("model_type") == "timm_backbone", config.get("backbone_kwargs") or {}
    if not (re.fullmatch(r"[\w.]+", name) and (is_spelt_out or config.get("use_timm_backbone", True))):
        raise UtopiaError(
            f"{model} needs its backbone, {name[:80]}, from Hugging Face, and only the model that you name is fetched. "
            "Load it once in transformers and give the folder that save_pretrained writes."
        )
    if is_spelt_out or (not options and config.get("model_type") in _KNOW_TIMM_BACKBONES):
        return config
    return config | {"backbone_config": {"model_type": "timm_backbone", "backbone": name, **options}}


def _load_network(model: str, revision: str | None, config: Any) -> tuple[Any, Any]:
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    with _loading(model), without_telemetry():
        processor = AutoImageProcessor.from_pretrained(model, revision=revision, trust_remote_code=False)
        network, report = AutoModelForObjectDetection.from_pretrained(
            model,
            revision=revision,
            config=config,
            dtype=torch.float32,
            trust_remote_code=False,
            use_safetensors=True,
            ignore_mismatched_sizes=True,  # so that they are named below
            output_loading_info=True,
        )
    if unfit := sorted([*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])]):
        raise UtopiaError(
            f"The weights of {model} do not fit its config.json. {len(unfit)} are missing or of another shape: "
            f"{', '.join(unfit[:5])}{', ...' if len(unfit) > 5 else ''}."
        )
    return processor, network


@contextmanager
def _loading(model: str) -> Iterator[None]:
    """Silence the library's loading report, and turn its failures into advice."""
    from safetensors import SafetensorError
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    # This hides the bar for loading weights and keeps the one for downloading them.
    hook = logging.set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    logging.set_verbosity_error()
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        if Path(model).is_dir():
            advice = "It needs config.json, preprocessor_config.json and safetensors weights, and no code of its own."
            raise UtopiaError(f"Cannot load the detector in {model}. {advice} ({cause})") from None
        raise UtopiaError(
            f"{model} is not a folder here, and cannot be downloaded from Hugging Face as a detector with "
            "safetensors weights. Check the name and the connection, or fetch it elsewhere with "
            f"`hf download NAME --local-dir FOLDER` and give that folder. ({cause})"
        ) from None
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)
