"""Fetch weights and put them into a module, or refuse them with the keys that do not fit."""

from collections.abc import Mapping

from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from utopia.errors import UtopiaError
from utopia.formats.hub import without_telemetry

KEYS_SHOWN = 6


def fetch_weights(repository: str) -> dict[str, Tensor]:
    """The ``model.safetensors`` of a Hugging Face repository, from the cache if it is there."""
    try:
        with without_telemetry():
            file = hf_hub_download(repository, "model.safetensors")
    except Exception as error:  # a broken connection ends in errors of the HTTP library's own
        raise UtopiaError(
            f"The backbone '{repository}' could not be fetched from Hugging Face ({type(error).__name__}). "
            "Check the name and the connection, or start from a model or checkpoint of this product."
        ) from error
    try:
        return load_file(file)
    except SafetensorError as error:
        raise UtopiaError(
            f"The download of the backbone '{repository}' is cut short or damaged. "
            f"Fetch it again with `hf download {repository} model.safetensors --force-download`."
        ) from error


def load_exactly(module: nn.Module, weights: Mapping[str, Tensor], origin: object) -> None:
    """Load ``weights``, which must have the module's keys and shapes. ``origin`` names them in the error."""
    # Older checkpoints lack batch norm's step counter, which no output depends on.
    needed = {key: value for key, value in module.state_dict().items() if not key.endswith("num_batches_tracked")}
    faults = {
        "missing": [key for key in needed if key not in weights],
        "unexpected": [key for key in weights if key not in needed and not key.endswith("num_batches_tracked")],
        "of another shape": [
            f"{key} is {tuple(weights[key].shape)}, not {tuple(value.shape)}"
            for key, value in needed.items()
            if key in weights and weights[key].shape != value.shape
        ],
    }
    listed = [
        f"{len(keys)} {fault} ({', '.join(keys[:KEYS_SHOWN])}{', ...' * (len(keys) > KEYS_SHOWN)})"
        for fault, keys in faults.items()
        if keys
    ]
    if listed:
        raise UtopiaError(
            f"The weights in {origin} do not fit the model: {'; '.join(listed)}. "
            "Use the config that they were trained with, or other weights."
        )
    module.load_state_dict(weights, strict=False)
