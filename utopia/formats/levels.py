"""Bringing images of more than 8 bits, as microscopes and thermal cameras give, to 8."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

SAMPLED_FRAMES = 64


def spread(length: int) -> list[int]:
    """The numbers of some frames from across a video."""
    return np.linspace(1, length, min(length, SAMPLED_FRAMES)).round().astype(int).tolist()


@dataclass(frozen=True)
class Levels:
    """The values that become black and white. One pair serves a whole sequence, so that it does not flicker."""

    black: float
    white: float

    @classmethod
    def of(cls, images: Iterable[np.ndarray]) -> "Levels":
        """The range of (H, W) or (H, W, 3) images."""
        import cv2

        black, white, is_16_bit = np.inf, -np.inf, False
        for image in images:
            is_16_bit = image.dtype == np.uint16
            values = cv2.medianBlur(image.astype(np.float32), 3)  # a dead or hot pixel must not set the scale
            values = values[np.isfinite(values)]
            black, white = min(black, values.min(initial=np.inf)), max(white, values.max(initial=-np.inf))
        if is_16_bit and not 0 < white - black < 0.9 * 2**16:  # it is an ordinary picture, or has nothing to scale
            return cls(0, 2**16 - 1)
        return cls(float(black), float(white)) if white > black else cls(0, 1)

    def apply(self, image: np.ndarray) -> np.ndarray:
        """(H, W, 3) uint8."""
        scaled = (image.astype(np.float32) - self.black) * (255 / (self.white - self.black))
        scaled = np.nan_to_num(scaled).clip(0, 255).round().astype(np.uint8)
        return scaled if scaled.ndim == 3 else np.repeat(scaled[..., None], 3, axis=2)
