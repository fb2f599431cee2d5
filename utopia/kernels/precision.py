"""Running a network's dense layers in bfloat16 where that is faster."""

import contextlib
from typing import Any

import torch
from torch import Tensor, nn

from utopia.errors import UtopiaError
from utopia.kernels.nested import map_tensors

PRECISIONS = ("auto", "float32", "bfloat16")


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and _cpu_has_bfloat16()


def _cpu_has_bfloat16() -> bool:
    """Older releases of torch tell it only under a private name. With neither, float32 is merely slower."""
    if hasattr(torch.cpu, "get_capabilities"):
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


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
        return map_tensors(lambda each: each.float() if each.is_floating_point() else each, outputs)

    part.forward = forward
