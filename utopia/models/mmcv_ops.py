"""Serve the compiled mmcv operators that most detectors need from torchvision, so that mmcv-lite is enough."""

import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

import torch
from torch import Tensor

from utopia.errors import UtopiaError

EXTENSION = "mmcv._ext"


def _focal_loss(logits: Tensor, labels: Tensor, weight: Tensor, gamma: float, alpha: float) -> Tensor:
    """The loss (N, C) of logits (N, C) for labels (N,), where C is background. mmdet asks for it on a GPU alone."""
    from torchvision.ops import sigmoid_focal_loss

    if weight.numel():
        _missing("A focal loss with class weights")()
    truth = labels[:, None] == torch.arange(logits.shape[1], device=logits.device)
    return sigmoid_focal_loss(logits.float(), truth.float(), alpha, gamma)


class _TorchvisionOps(ModuleType):
    """The calling conventions are mmcv's: most operators write into a tensor that they are given."""

    @staticmethod
    def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
        from torchvision.ops import nms

        corners = torch.cat([boxes[:, :2], boxes[:, 2:] + offset], dim=1)
        return nms(corners.float(), scores.float(), iou_threshold)

    @staticmethod
    def roi_align_forward(features: Tensor, rois: Tensor, output: Tensor, *_argmax: Tensor, **options: Any) -> None:
        from torchvision.ops import roi_align

        if options["pool_mode"] != 1:
            _missing("RoIAlign with max pooling")()
        size, scale = output.shape[2:], options["spatial_scale"]
        output.copy_(
            roi_align(features.float(), rois.float(), size, scale, options["sampling_ratio"], options["aligned"])
        )

    @staticmethod
    def roi_align_backward(gradient: Tensor, rois: Tensor, _y: Tensor, _x: Tensor, out: Tensor, **options: Any) -> None:
        from torchvision.ops import roi_align

        settings = gradient.shape[2:], options["spatial_scale"], options["sampling_ratio"], options["aligned"]
        with torch.enable_grad():  # RoIAlign is linear, so its gradient is the same for any features
            features = torch.zeros_like(out, dtype=torch.float32, requires_grad=True)
            (total,) = torch.autograd.grad(roi_align(features, rois.float(), *settings), features, gradient.float())
        out.copy_(total)

    @staticmethod
    def sigmoid_focal_loss_forward(logits: Tensor, labels: Tensor, weight: Tensor, out: Tensor, **options: Any) -> None:
        out.copy_(_focal_loss(logits, labels, weight, **options))

    @staticmethod
    def sigmoid_focal_loss_backward(
        logits: Tensor, labels: Tensor, weight: Tensor, out: Tensor, **options: Any
    ) -> None:
        with torch.enable_grad():
            logits = logits.detach().requires_grad_()
            (gradient,) = torch.autograd.grad(_focal_loss(logits, labels, weight, **options).sum(), logits)
        out.copy_(gradient)

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        # mmcv checks at import that every operator exists, used or not.
        if name.startswith("__"):
            raise AttributeError(name)
        return _missing(name)


def _missing(name: str) -> Callable[..., NoReturn]:
    def refuse(*_args: object, **_options: object) -> NoReturn:
        raise UtopiaError(f"{name} needs a compiled mmcv. Choose another part, or install mmcv in place of mmcv-lite.")

    return refuse


def provide_mmcv_ops() -> None:
    """Leave a compiled mmcv alone; otherwise stand in for its extension module."""
    if EXTENSION not in sys.modules and importlib.util.find_spec(EXTENSION) is None:
        module = _TorchvisionOps(EXTENSION)
        module.__spec__ = importlib.machinery.ModuleSpec(EXTENSION, None)
        sys.modules[EXTENSION] = module
