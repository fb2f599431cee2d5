"""Any object detector of the transformers library, by its Hugging Face name or its folder."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from utopia.detection.detector import Found, scale_odds
from utopia.detection.tiling import detect_in_tiles
from utopia.errors import UtopiaError
from utopia.formats.classes import class_indices
from utopia.geometry import is_proper
from utopia.kernels.convolution import fold_frozen_norms, use_fast_convolutions
from utopia.kernels.precision import check_precision, use_dense_precision
from utopia.kernels.threads import map_on_cores

DEFAULT_DETECTOR = "facebook/detr-resnet-50"
# A frame is crowded when boxes of this score fill this fraction of the detector's limit. The score is low and every
# class counts, because in a crowd DETR loses confidence and spends most of its boxes on bags and the like.
CROWD_SCORE, CROWD_FRACTION = 0.3, 0.85
WEAKEST_SCORE = 0.02
_UNUSED_LABEL = "N/A"  # fills the gaps in COCO's numbering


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
        self.device = torch.device(device) if device else _best_device()
        config = _load_config(str(model))  # first, so that a wrong class is refused before the weights download
        known = list(dict.fromkeys(name for _, name in sorted(config.id2label.items()) if name != _UNUSED_LABEL))
        self.class_names = tuple(classes or known)
        chosen = [known[index] for index in class_indices(self.class_names, known, str(model))]
        self._class_of_label = {label: chosen.index(name) for label, name in config.id2label.items() if name in chosen}
        self._processor, network = _load_network(str(model), config)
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
        inputs = self._processor(images=rgb, input_data_format="channels_last", return_tensors="pt")
        outputs = self._network(**inputs.to(self.device))
        # With no threshold, the number of boxes is the most that this detector can return.
        (found,) = self._processor.post_process_object_detection(outputs, threshold=-1, target_sizes=[(height, width)])
        boxes = found["boxes"].cpu().double().numpy().clip(0, [width, height] * 2)
        scores = found["scores"].cpu().double().numpy()
        classes = np.array([self._class_of_label.get(label, -1) for label in found["labels"].tolist()])
        crowded = bool((scores >= CROWD_SCORE).mean() >= CROWD_FRACTION)
        config: Any = self._network.config
        if outputs.logits.shape[-1] == config.num_labels + 1:
            scores = scale_odds(scores, getattr(config, "eos_coefficient", 1.0))
        kept = (classes >= 0) & (scores >= min(self.min_score, WEAKEST_SCORE)) & is_proper(boxes)
        return np.column_stack([boxes, scores, classes])[kept], crowded


def _best_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def _load_config(model: str) -> Any:
    from transformers import MODEL_FOR_OBJECT_DETECTION_MAPPING, AutoConfig

    if Path(model).is_file() or (Path(model).is_dir() and not (Path(model) / "config.json").is_file()):
        raise UtopiaError(f"{model} is not a detector's folder, which holds config.json and model.safetensors.")
    with _loading(model):
        config = AutoConfig.from_pretrained(model, trust_remote_code=False)
    if type(config) not in MODEL_FOR_OBJECT_DETECTION_MAPPING:
        raise UtopiaError(f"{model} is a {config.model_type} model, not an object detector such as {DEFAULT_DETECTOR}.")
    return config


def _load_network(model: str, config: Any) -> tuple[Any, Any]:
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    # A config can name kernels to fetch from the Hub and run. None selects the library's own.
    config._attn_implementation = config._experts_implementation = None
    with _loading(model):
        processor = AutoImageProcessor.from_pretrained(model, trust_remote_code=False)
        network, report = AutoModelForObjectDetection.from_pretrained(
            model,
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
