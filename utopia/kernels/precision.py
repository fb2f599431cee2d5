"""Running a network's dense layers in bfloat16 where that is faster."""

import contextlib
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from utopia.errors import UtopiaError

PRECISIONS = ("auto", "float32", "bfloat16")


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def check_precision(precision: str) -> None:
    if precision not in PRECISIONS:
        raise UtopiaError(f"The precision is '{precision}'; choose one of {', '.join(PRECISIONS)}.")


def dense_precision(precision: str, device: torch.device) -> contextlib.AbstractContextManager[Any]:
    """A context for layers whose results need few digits. "auto" is bfloat16 where the hardware has it."""
    if precision == "bfloat16" or (precision == "auto" and has_fast_bfloat16(device)):
        return torch.autocast(device.type, torch.bfloat16)
    return contextlib.nullcontext()


class Float32Linear(nn.Linear):
    """A last layer, which keeps all its digits inside ``dense_precision``."""

    def forward(self, inputs: Tensor) -> Tensor:
        with torch.autocast(inputs.device.type, enabled=False):
            return super().forward(inputs.float())


def use_dense_precision(part: nn.Module, precision: str, device: torch.device) -> None:
    """Change one part of a network in place. It still hands float32 to the rest."""
    plain_forward = part.forward

    def forward(*inputs: Any, **options: Any) -> Any:
        with dense_precision(precision, device):
            outputs = plain_forward(*inputs, **options)
        return tree_map_only(Tensor, lambda each: each.float() if each.is_floating_point() else each, outputs)

    part.forward = forward
