"""The default tracker's networks, and the folder that holds them.

The networks are written once, in operations that NumPy and torch share: tracking runs them on
arrays, and training on tensors, with `torch.clip` as `clip`.
"""

import functools
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from utopia.errors import UtopiaError
from utopia.formats.atomic import atomic_path
from utopia.tracking.filters import BOTTOM, FILTERS
from utopia.tracking.learned.cues import CUES, OVERLAP_CUE, Cue, cells
from utopia.tracking.learned.future import FUTURE_CUES
from utopia.tracking.learned.migration import FORMAT_1_INPUTS, FORMAT_1_OUTPUTS, placing
from utopia.tracking.learned.turning import upright_order

CONFIG_FILE, WEIGHTS_FILE = "motion.json", "motion.safetensors"
FORMAT_VERSION = 2
DEFAULT_FOLDER = Path(__file__).parents[1] / "default_model"
# Each network's inputs. The outputs are a pair's log odds, then the shares of `box_corrections`.
NETWORKS = {"online": CUES, "offline": CUES + FUTURE_CUES}
OUTPUTS = [Cue("log odds"), *cells("share", range(FILTERS), range(4))]
# An output edge stays within this share of the side from the detection's, so no box can turn inside out.
LARGEST_CORRECTION = 0.25

Layers = Sequence[tuple[Any, Any]]


def _clip(values: np.ndarray, low: float, high: float | None = None) -> np.ndarray:
    """`np.clip`, whose own checks take longer than the work on a frame's few pairs."""
    values = np.maximum(values, low)
    return values if high is None else np.minimum(values, high, out=values)


def perceptron(layers: Layers, columns: Any, clip: Callable[..., Any] = _clip) -> Any:
    """Apply (outputs, inputs) weights and (outputs, 1) biases to (inputs, P) columns, with ReLU between layers."""
    for weight, bias in layers[:-1]:
        columns = weight @ columns
        columns += bias
        columns = clip(columns, 0)
    weight, bias = layers[-1]
    return weight @ columns + bias


def box_corrections(outputs: Any, residuals: Any, clip: Callable[..., Any] = _clip) -> Any:
    """How far to move each edge of M matched detections towards the filters' predictions.

    Args:
        outputs: (outputs, M).
        residuals: (FILTERS, 4, M), detection minus prediction, in units of `LARGEST_CORRECTION` of the side.

    Returns:
        (4, M) in the same units, from -1 to 1.
    """
    return clip((outputs[1:].reshape(residuals.shape) * clip(residuals, -1, 1)).sum(0), -1, 1)


@dataclass(frozen=True)
class MotionModel:
    """Weights of the `NETWORKS`, which any number of trackers may share.

    Attributes:
        finds_floor: Whether the networks learned on scenes turned by `Scene.floor`, or on pictures as they came.
    """

    networks: dict[str, Layers]
    finds_floor: bool = True
    _turned: dict[tuple[str, int], Layers] = field(default_factory=dict, init=False, compare=False, repr=False)

    def floor_of(self, found: int) -> int:
        """The edge that these networks take for the floor, where the scene has shown this one."""
        return found if self.finds_floor else BOTTOM

    def layers(self, network: str, floor: int) -> Layers:
        """A network for a picture whose floor is at this edge. Turning its weights once spares turning every cue."""
        if (network, floor) not in self._turned:
            inputs, outputs = (upright_order(names, floor).argsort() for names in (NETWORKS[network], OUTPUTS))
            layers = [list(layer) for layer in self.networks[network]]
            layers[0][0] = layers[0][0].take(inputs, axis=1)
            layers[-1] = [part[outputs] for part in layers[-1]]
            self._turned[network, floor] = [(weight, bias) for weight, bias in layers]
        return self._turned[network, floor]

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
            weight, bias = np.zeros((len(OUTPUTS), len(inputs)), np.float32), np.zeros((len(OUTPUTS), 1), np.float32)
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
        if version == 1:
            return cls({name: _from_format_1(tensors, name, folder) for name in NETWORKS}, finds_floor=False)
        if version != FORMAT_VERSION:
            raise UtopiaError(f"{folder} has format version {version}, not 1 or {FORMAT_VERSION}. Upgrade UTOPIA.")
        networks = {name: _layers(tensors, name, len(cues), len(OUTPUTS), folder) for name, cues in NETWORKS.items()}
        return cls(networks, bool(config.get("finds_floor", True)))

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
            config.write_text(json.dumps({"format_version": FORMAT_VERSION, "finds_floor": self.finds_floor}) + "\n")


@functools.cache
def _default_model() -> MotionModel:
    return MotionModel.load(DEFAULT_FOLDER)


def _from_format_1(tensors: dict[str, np.ndarray], name: str, folder: Path) -> Layers:
    """The same function of the cues that it knew. It gives no weight to the others."""
    layers = list(_layers(tensors, name, len(FORMAT_1_INPUTS[name]), len(FORMAT_1_OUTPUTS), folder))
    layers[0] = layers[0][0] @ placing(FORMAT_1_INPUTS[name], NETWORKS[name]), layers[0][1]
    to_outputs = placing(FORMAT_1_OUTPUTS, OUTPUTS).T
    return [*layers[:-1], (to_outputs @ layers[-1][0], to_outputs @ layers[-1][1])]


def _layers(tensors: dict[str, np.ndarray], name: str, inputs: int, outputs: int, folder: Path) -> Layers:
    """One network's layers, checked to lead from so many inputs to so many outputs."""
    width = inputs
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
    if not layers or width != outputs:
        raise UtopiaError(f"The weights in {folder} do not fit the tracker: {key}.weight is missing.")
    return layers
