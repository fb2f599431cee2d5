"""Any of mmdet's one-stage and two-stage detectors, through its own ``loss`` and ``predict``."""

import contextlib
import copy
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy, bbox_xyxy_to_cxcywh, get_box_tensor
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from utopia.kernels.nested import map_tensors, tensors_in
from utopia.models.detectors.base import DETECTION_SCORE, DetectorStep, Features, as_instances
from utopia.structures import Objects

# Dense heads meet all of a picture's background, and so score lower than a second stage does.
DENSE_DETECTION_SCORE = 0.3
# A one-stage detector proposes nothing. Labels are moved by these shares of their size: onto themselves, and off.
JITTERS = (0.05, 0.05, 0.1, 0.1, 0.1, 0.15, 0.5, 1.0, 2.0, 4.0)


class _KeepGradient(TorchFunctionMode):
    """mmdet's dense heads detach their maps before they decode them. Within this, in this thread, that does nothing."""

    def __torch_function__(self, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return args[0] if function is Tensor.detach else function(*args, **(kwargs or {}))


@contextlib.contextmanager
def _evaluating(module: nn.Module) -> Iterator[None]:
    """Some heads, such as FCOS's, give boxes in other units while they train."""
    modes = {each: each.training for each in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for each, mode in modes.items():
            each.training = mode


def jittered(boxes: Tensor) -> Tensor:
    """Copies (len(JITTERS) * N, 4) of boxes (N, 4), moved and resized at random."""
    centres, sizes = bbox_xyxy_to_cxcywh(boxes).split(2, dim=1)
    spread = boxes.new_tensor(JITTERS)[:, None, None]
    shift, growth = torch.randn(2, len(JITTERS), len(boxes), 2, device=boxes.device)
    moved = torch.cat([centres + shift * spread * sizes, sizes * (growth * spread.clamp_max(0.25)).exp()], dim=2)
    return bbox_cxcywh_to_xyxy(moved.flatten(0, 1))


def _cells_in(boxes: Tensor, shape: Sequence[int], padded: Sequence[int], margin: float) -> Tensor:
    """Which cells (H, W) of a map have their centre in one of the boxes (N, 4), or within ``margin`` cells of it."""
    inside = []
    for axis, cells, pixels in zip((1, 0), shape, padded, strict=True):
        stride = pixels / cells
        centres = (torch.arange(cells, device=boxes.device) + 0.5) * stride
        low, high = boxes[:, axis, None] - margin * stride, boxes[:, axis + 2, None] + margin * stride
        inside.append(((centres >= low) & (centres <= high)).float())
    return inside[0].T @ inside[1] > 0


def without_doubtful_cells(outputs: Any, objects: Sequence[Objects], padded: Sequence[int]) -> Any:
    """A dense head's outputs, with no gradient at the cells that lie in an ignored box and touch no label.

    Many heads take no ignored boxes, but all give maps (B, C, H, W). The loss's value still counts those cells.
    """

    @functools.cache
    def excused(shape: torch.Size) -> Tensor:
        masks = [
            _cells_in(torch.cat([each.doubtful, each.regions]), shape, padded, 0)
            & ~_cells_in(each.boxes, shape, padded, 0.5)
            for each in objects
        ]
        return torch.stack(masks)[:, None]

    def masked(maps: Tensor) -> Tensor:
        is_map = maps.requires_grad and maps.dim() == 4 and len(maps) == len(objects)
        return torch.where(excused(maps.shape[2:]), maps.detach(), maps) if is_map else maps

    return map_tensors(masked, outputs)


def _in_usual_layout(_head: nn.Module, _inputs: Any, outputs: Any) -> Any:
    """Some heads take views of their maps, which channels-last memory does not allow."""
    return map_tensors(Tensor.contiguous, outputs)


def _rows(found: Any) -> Tensor:
    rows = torch.cat([get_box_tensor(found.bboxes), found.scores[:, None], found.labels[:, None]], dim=1)
    return rows[found.scores.argsort(descending=True, stable=True)]


@dataclass
class StockDetector:
    """A ``TrainableDetector`` whose heads run in float32, since there is no telling which layers give the boxes."""

    detector: Any

    def __post_init__(self) -> None:
        if self.is_dense:
            head = self.detector.bbox_head
            head.register_forward_hook(_in_usual_layout)
            if not hasattr(head, "loss_cls"):
                head.loss_cls = None  # mmdet 3.3 looks for it when it predicts, and its SSDHead has none

    @property
    def is_dense(self) -> bool:
        return not hasattr(self.detector, "roi_head")

    def _on(self, pyramid: Sequence[Tensor]) -> Any:
        """The detector, with these features in place of its backbone's. A copy, because threads share the original."""
        detector = copy.copy(self.detector)
        detector.extract_feat = lambda _pixels: tuple(level.float() for level in pyramid)
        return detector

    def detect(self, features: Features) -> list[Tensor]:
        samples = [DetDataSample(metainfo=info) for info in features.image_info()]
        with torch.autocast(features.pixels.device.type, enabled=False):
            results = self._on(features.pyramid).predict(features.pixels, samples, rescale=False)
        return [_rows(each.pred_instances) for each in results]

    def _detect_with_gradient(self, features: Features, image: int) -> Tensor:
        """As ``detect``, for one image."""
        one = slice(image, image + 1)
        features = Features(features.pixels[one], [level[one].float() for level in features.pyramid], features.size)
        with _evaluating(self.detector), torch.autocast(features.pixels.device.type, enabled=False):
            if not self.is_dense:
                return self.detect(features)[0]
            maps = self.detector.bbox_head(tuple(features.pyramid))
            with _KeepGradient():
                (found,) = self.detector.bbox_head.predict_by_feat(*maps, batch_img_metas=features.image_info())
        return _rows(found)

    def _losses(self, features: Features, objects: Sequence[Objects]) -> dict[str, Tensor]:
        samples = [
            DetDataSample(metainfo=info, gt_instances=labels, ignored_instances=ignored)
            for info, (labels, ignored) in zip(features.image_info(), map(as_instances, objects), strict=True)
        ]
        with contextlib.ExitStack() as stack, torch.autocast(features.pixels.device.type, enabled=False):
            if self.is_dense:
                padded = features.pixels.shape[2:]
                hook = self.detector.bbox_head.register_forward_hook(
                    lambda _head, _inputs, outputs: without_doubtful_cells(outputs, objects, padded)
                )
                stack.enter_context(hook)
            values = self._on(features.pyramid).loss(features.pixels, samples)
        # As in mmengine: the keys that name a loss count, and a list holds one for each level.
        return {
            name.replace("loss_", "", 1): torch.stack([each.mean() for each in tensors_in(value)]).sum()
            for name, value in values.items()
            if "loss" in name
        }

    @torch.no_grad()
    def _proposals(self, features: Features, objects: Sequence[Objects]) -> list[Tensor]:
        if self.is_dense:
            return [jittered(each.boxes) for each in objects]
        samples = [DetDataSample(metainfo=info) for info in features.image_info()]
        with torch.autocast(features.pixels.device.type, enabled=False):
            found = self.detector.rpn_head.predict(tuple(level.float() for level in features.pyramid), samples)
        return [get_box_tensor(each.bboxes) for each in found]

    def step(self, features: Features, objects: Sequence[Objects]) -> DetectorStep:
        def detected(image: int) -> Tensor:
            rows = self._detect_with_gradient(features, image)
            return rows[rows[:, 4] > (DENSE_DETECTION_SCORE if self.is_dense else DETECTION_SCORE), :4]

        return DetectorStep(self._losses(features, objects), lambda: self._proposals(features, objects), detected)

    def score_entropy(self, features: Features) -> Tensor:
        """Over the detections, each as its class against all else."""
        scores = torch.cat([self._detect_with_gradient(features, image)[:, 4] for image in range(len(features.pixels))])
        logits = scores.logit(eps=1e-6)
        return (functional.softplus(logits) - scores * logits).sum() / max(len(scores), 1)
