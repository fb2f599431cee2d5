"""Running a stored ONNX graph, after checking that it is plain arithmetic of a sane size on its own weights."""

import functools
import logging
import math
import os
import shutil
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from utopia.errors import UtopiaError

# ONNX Runtime reports to its maker unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

onnxruntime.disable_telemetry_events()
logger = logging.getLogger(__name__)

CPU, CUDA, APPLE = "CPUExecutionProvider", "CUDAExecutionProvider", "CoreMLExecutionProvider"
GPU_ADVICE = "To track on it, run `pip uninstall onnxruntime`, then `pip install onnxruntime-gpu`."
FATAL_ONLY = 4  # errors are raised, and need not be logged too
# Shape inference reads small constants, such as a reshape's sizes, and need not copy the weights.
LARGEST_SHAPE_CONSTANT = 64


def cores() -> int:
    """How many this process may use."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(allowed, int(asked))) if asked.isdecimal() else allowed


def providers_for(device: str | None) -> list[Any]:
    """ONNX Runtime's names for `cpu`, `cuda`, `cuda:N` or `mps`. None is an NVIDIA GPU if it can use one."""
    available = onnxruntime.get_available_providers()
    if device is None and CUDA not in available and shutil.which("nvidia-smi"):
        logger.warning(f"This machine seems to have a GPU, which this build of ONNX Runtime cannot use. {GPU_ADVICE}")
    kind, _, index = (device or ("cuda" if CUDA in available else "cpu")).partition(":")
    if kind == "cpu":
        return [CPU]
    if kind == "cuda" and CUDA in available and (index or "0").isdecimal():
        return [(CUDA, {"device_id": int(index or 0)}), CPU]
    if kind == "mps" and APPLE in available:
        return [APPLE, CPU]
    advice = GPU_ADVICE if kind == "cuda" and CUDA not in available else "Give --device cpu."
    raise UtopiaError(f"This build of ONNX Runtime cannot use the device {device}. {advice}")


class OnnxNetwork:
    """A graph of one (1, 3, H, W) float input. Call it from any thread.

    Args:
        origin: names the graph in errors.
        most_values: how many numbers all of its layers together may make for each pixel of the input.
    """

    def __init__(self, content: bytes, origin: object, most_values: int, providers: list[Any]) -> None:
        self.origin, self.providers = origin, providers
        self._content, self._most_values = content, most_values
        self._outline = self._plain_outline()
        self.output_shapes = functools.cache(self._output_shapes)
        self._session = functools.cache(self._open)

    def __call__(self, planes: np.ndarray, threads: int = 1) -> list[np.ndarray]:
        self.output_shapes(planes.shape)
        session = self._session(threads)
        return session.run(None, {session.get_inputs()[0].name: planes})

    def refusal(self, cause: object) -> UtopiaError:
        line = str(cause).strip().partition("\n")[0]
        return UtopiaError(f"{self.origin} is not a network that `utopia adapt` wrote: {line}. Copy the model again.")

    def _open(self, threads: int) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, FATAL_ONLY
        # Waiting threads would take the cores from decoding and tracking.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.load_model_format", "ONNX")
        try:
            return onnxruntime.InferenceSession(self._content, options, self.providers)
        except Exception as error:  # its errors share no other base
            raise self.refusal(error) from None

    def _plain_outline(self) -> onnx.ModelProto:
        """The graph without its weights, or the shapes that it claims."""
        try:
            model = onnx.load_model_from_string(self._content)
        except DecodeError as error:
            raise self.refusal(error) from None
        graph = model.graph
        attributes = [attribute for node in graph.node for attribute in node.attribute]
        if any(each.data_location == onnx.TensorProto.EXTERNAL or each.external_data for each in _tensors(graph)):
            raise self.refusal("it refers to another file")
        nested = any(each.HasField("g") or each.graphs for each in attributes) or model.functions
        sparse = any(each.HasField("sparse_tensor") or each.sparse_tensors for each in attributes)
        if nested or sparse or graph.sparse_initializer or model.training_info or any(n.domain for n in graph.node):
            raise self.refusal("it holds more than plain operators")
        if len(graph.input) != 1 or any(each.key.startswith("ort_") for each in model.metadata_props):
            raise self.refusal("it takes other input than an image")
        for tensor in _tensors(graph):
            if math.prod(tensor.dims) > LARGEST_SHAPE_CONSTANT:
                tensor.ClearField("raw_data")
        graph.ClearField("value_info")
        for output in graph.output:
            output.type.tensor_type.ClearField("shape")
        return onnx.load_model_from_string(model.SerializeToString())  # a cleared field's memory stays with its message

    def _output_shapes(self, shape: tuple[int, ...]) -> list[tuple[int, ...]]:
        """The outputs' shapes for an input of this shape. Refuses a graph that would take too much memory."""
        model = onnx.ModelProto()
        model.CopyFrom(self._outline)
        stated = model.graph.input[0].type.tensor_type.shape.dim
        if len(stated) != len(shape) or any(a.dim_value not in (0, b) for a, b in zip(stated, shape, strict=True)):
            raise self.refusal(f"it does not take an image of {shape[3]} by {shape[2]} pixels")
        for dimension, size in zip(stated, shape, strict=True):
            dimension.dim_value = size
        try:
            graph = onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True).graph
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError) as error:
            raise self.refusal(error) from None
        shapes = {
            value.name: tuple(each.dim_value for each in value.type.tensor_type.shape.dim)
            for value in (*graph.value_info, *graph.output)
            if value.type.tensor_type.HasField("shape")
            and all(each.HasField("dim_value") and each.dim_value >= 0 for each in value.type.tensor_type.shape.dim)
        }
        made = {name for node in graph.node for name in node.output if name} | {each.name for each in graph.output}
        if not made <= shapes.keys():
            raise self.refusal("the sizes of its layers cannot be told")
        # Constants count as layers' outputs too.
        if sum(math.prod(shapes[name]) for name in made) > self._most_values * shape[2] * shape[3] + len(self._content):
            raise self.refusal("its layers are too large")
        return [shapes[each.name] for each in graph.output]


def _tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for node in graph.node:
        for attribute in node.attribute:
            yield from (attribute.t, *attribute.tensors)
