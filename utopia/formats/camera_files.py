"""Recorded camera motion, as BoT-SORT writes it: `index a11 a12 tx a21 a22 ty`, with frames indexed from 0."""

from pathlib import Path

import numpy as np

from utopia.errors import UtopiaError
from utopia.formats.limits import MAX_FRAME_NUMBER, MAX_IMAGE_SIDE
from utopia.formats.text import read_table

INDEX = 0


def is_camera_motion(a11: float, a12: float, tx: float, a21: float, a22: float, ty: float) -> bool:
    """Whether an affine map is finite, and keeps the picture the right way up, in reach and at a like size."""
    stretch = abs(a11) + abs(a12) + abs(a21) + abs(a22)
    upright = a11 > 0 and a22 > 0 and a11 * a22 - a12 * a21 > 0.01
    return upright and stretch < 20 and abs(tx) + abs(ty) < 20 * MAX_IMAGE_SIDE


def read_camera(path: str | Path, frames: range) -> np.ndarray:
    """(F, 2, 3), the affine map into each of `frames`, counted from 1, from the frame before it."""
    table = read_table(path, required=7, wanted=7)
    numbers = table.whole_numbers(INDEX, "frame index", 0, MAX_FRAME_NUMBER) + 1
    repeated = np.ones(len(numbers), bool)
    repeated[np.unique(numbers, return_index=True)[1]] = False
    table.refuse(repeated, INDEX, "frame index {} appears twice. Expected `index a11 a12 tx a21 a22 ty`, once a frame.")
    sound = np.array([is_camera_motion(*row) for row in table.values[:, 1:].tolist()], bool)
    table.refuse(~sound, INDEX, "this is not a camera's motion. Expected `index a11 a12 tx a21 a22 ty`.")
    # The first frame has nothing to move, so its row may be left out.
    if len(missing := np.setdiff1d(frames[1:], numbers)):
        raise UtopiaError(f"{path} has no row for frame {missing[0]}, which is index {missing[0] - 1}.")
    cameras = np.tile(np.eye(2, 3), (len(frames), 1, 1))
    wanted = (numbers >= frames.start) & (numbers < frames.stop)
    cameras[numbers[wanted] - frames.start] = table.values[wanted, 1:].reshape(-1, 2, 3)
    return cameras
