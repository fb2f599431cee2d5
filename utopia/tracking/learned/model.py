"""The default tracker's networks, and the folder that holds them.

The networks are written once, in operations that NumPy and torch share: tracking runs them on
arrays, and training on tensors.
"""

import functools
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from utopia.errors import UtopiaError
from utopia.formats.atomic import atomic_path
from utopia.tracking.filters import FILTERS
from utopia.tracking.learned.cues import CUES, FUTURE_CUES, OVERLAP_CUE

CONFIG_FILE, WEIGHTS_FILE = "motion.json", "motion.safetensors"
FORMAT_VERSION = 1
DEFAULT_FOLDER = Path(__file__).parents[1] / "default_model"
# Each network's inputs. The outputs are a pair's log odds, then the shares of `box_corrections`.
NETWORKS = {"online": CUES, "offline": CUES + FUTURE_CUES}
OUTPUTS = 1 + FILTERS * 4
# An output edge stays within this share of the side from the detection's, so no box can turn inside out.
LARGEST_CORRECTION = 0.25

Layers = Sequence[tuple[Any, Any]]


def perceptron(layers: Layers, columns: Any) -> Any:
    """Apply (outputs, inputs) weights and (outputs, 1) biases to (inputs, P) columns, with ReLU between layers."""
    for weight, bias in layers[:-1]:
        columns = weight @ columns
        columns += bias
        columns = columns.clip(0)
    weight, bias = layers[-1]
    return weight @ columns + bias


def box_corrections(outputs: Any, residuals: Any) -> Any:
    """How far to move each edge of M matched detections towards the filters' predictions.

    Args:
        outputs: (OUTPUTS, M).
        residuals: (FILTERS, 4, M), detection minus prediction, in units of `LARGEST_CORRECTION` of the side.

    Returns:
        (4, M) in the same units, from -1 to 1.
    """
    return (outputs[1:].reshape(residuals.shape) * residuals.clip(-1, 1)).sum(0).clip(-1, 1)


@dataclass(frozen=True)
class MotionModel:
    """Weights of the `NETWORKS`, which any number of trackers may share."""

    networks: dict[str, Layers]

    @classmethod
    def resolve(cls, model: "MotionModel | str | os.PathLike[str] | None") -> "MotionModel":
        """The model itself, the one in a folder, or for None the one that ships with the package."""
        if isinstance(model, MotionModel):
            return model
        return _default_model() if model is None else cls.load(Path(model))

    @classmethod
    def overlap_only(cls) -> "MotionModel":
        """Matches by IoU alone and leaves boxes as they are. Training starts from the tracks of this one."""
        networks: dict[str, Layers] = {}
        for name, inputs in NETWORKS.items():
            weight, bias = np.zeros((OUTPUTS, inputs), np.float32), np.zeros((OUTPUTS, 1), np.float32)
            weight[0, OVERLAP_CUE], bias[0] = 10, -2
            networks[name] = [(weight, bias)]
        return cls(networks)

    @classmethod
    def load(cls, folder: Path) -> "MotionModel":
        """Read a model folder. No code in it is run."""
        if not (folder / CONFIG_FILE).is_file():
            raise UtopiaError(f"{folder} is not a motion model: it has no {CONFIG_FILE}. `utopia adapt` writes one.")
        try:
            config = json.loads((folder / CONFIG_FILE).read_text(encoding="utf-8"))
            tensors = safetensors.numpy.load((folder / WEIGHTS_FILE).read_bytes())
        except (OSError, ValueError, safetensors.SafetensorError) as error:
            raise UtopiaError(f"The motion model in {folder} cannot be read: {error}") from error
        version = config.get("format_version") if isinstance(config, dict) else None
        if version != FORMAT_VERSION:
            raise UtopiaError(f"{folder} has format version {version}, not {FORMAT_VERSION}. Run `utopia adapt` again.")
        return cls({name: _layers(tensors, name, folder) for name in NETWORKS})

    def save(self, folder: Path) -> None:
        """Write the model's two files, each whole or not at all. Other files in the folder are left alone."""
        tensors = {
            f"{name}.{depth}.{part}": np.ascontiguousarray(values, np.float32)
            for name, layers in self.networks.items()
            for depth, layer in enumerate(layers)
            for part, values in zip(("weight", "bias"), layer, strict=True)
        }
        folder.mkdir(parents=True, exist_ok=True)
        # The config makes the folder a model, so it lands last.
        with atomic_path(folder / CONFIG_FILE) as config, atomic_path(folder / WEIGHTS_FILE) as weights:
            weights.write_bytes(safetensors.numpy.save(tensors))
            config.write_text(json.dumps({"format_version": FORMAT_VERSION}) + "\n")


@functools.cache
def _default_model() -> MotionModel:
    return MotionModel.load(DEFAULT_FOLDER)


def _layers(tensors: dict[str, np.ndarray], name: str, folder: Path) -> Layers:
    """One network's layers, checked to lead from its inputs to its outputs."""
    width = NETWORKS[name]
    layers: list[tuple[np.ndarray, np.ndarray]] = []
    while f"{(key := f'{name}.{len(layers)}')}.weight" in tensors:
        weight, bias = tensors[f"{key}.weight"], tensors.get(f"{key}.bias", np.zeros(0))
        fits = weight.shape[1:] == (width,) and bias.shape == (len(weight), 1)
        if not (fits and np.isfinite(weight).all() and np.isfinite(bias).all()):
            raise UtopiaError(
                f"The weights in {folder} do not fit the tracker: {key} has a wrong shape or is not finite."
            )
        layers.append((weight.astype(np.float32), bias.astype(np.float32)))
        width = len(weight)
    if not layers or width != OUTPUTS:
        raise UtopiaError(f"The weights in {folder} do not fit the tracker: {key}.weight is missing.")
    return layers
