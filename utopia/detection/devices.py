"""Choosing where a torch network runs."""

import torch

from utopia.errors import UtopiaError


def torch_device(name: str | torch.device | None) -> torch.device:
    """The device of this name, checked to be there. By default an accelerator if there is one."""
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).partition("\n")[0][:120]
        raise UtopiaError(f"Cannot use the device '{name}'. Name one such as cpu or cuda:0. ({cause})") from None
