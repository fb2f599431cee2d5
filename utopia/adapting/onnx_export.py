"""Writing the student and the teacher as ONNX graphs, in the forms that ``utopia.detection.adapted`` runs."""

import copy
import io
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torchvision.ops import box_convert

from utopia.adapting.network import StudentNetwork
from utopia.detection.folder import StoredStudent, StoredTeacher
from utopia.detection.hugging_face import CROWD_FRACTION, CROWD_SCORE, WEAKEST_SCORE, PretrainedDetector
from utopia.detection.onnx_network import CPU, FATAL_ONLY, onnxruntime
from utopia.detection.student import COARSEST_STRIDE

OPSET = 18


def _traced(module: nn.Module, height: int, width: int, outputs: list[str], any_size: bool) -> bytes:
    # Tracing takes a second where the newer exporter takes ten, and warns of that and of every Python branch.
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            module.eval(),
            (torch.zeros(1, 3, height, width),),
            content := io.BytesIO(),  # type: ignore[arg-type]
            input_names=["planes"],
            output_names=outputs,
            dynamic_axes={"planes": {2: "height", 3: "width"}} if any_size else None,
            opset_version=OPSET,
            dynamo=False,
        )
    return content.getvalue()


class _StudentGraph(nn.Module):
    def __init__(self, network: StudentNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, planes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits, distances, embeddings = self.network.from_planes(planes)
        return logits.sigmoid(), distances, embeddings


def export_student(network: StudentNetwork, short_side: int, odds: float) -> StoredStudent:
    network, side = copy.deepcopy(network).cpu(), 2 * COARSEST_STRIDE
    graph = _traced(_StudentGraph(network), side, side, ["scores", "distances", "embeddings"], any_size=True)
    weights = safetensors.torch.save({key: value.contiguous() for key, value in network.state_dict().items()})
    return StoredStudent(graph, weights, short_side, odds)


class _TeacherGraph(nn.Module):
    """A detector of DETR's family between its processor's two halves, for an image that is resized already."""

    def __init__(self, processor: Any, network: Any, class_of_label: dict[int, int]) -> None:
        super().__init__()
        self.network, self.processor = network, processor
        self.classes = torch.tensor([float(class_of_label.get(each, -1)) for each in range(network.config.num_labels)])

    def forward(self, planes: Tensor) -> tuple[Tensor, Tensor]:
        processor, config, size = self.processor, self.network.config, list(map(int, planes.shape[:1:-1]))
        pixels = planes * (processor.rescale_factor if processor.do_rescale else 1.0)
        if processor.do_normalize:
            mean, deviation = (
                torch.tensor(each)[:, None, None] for each in (processor.image_mean, processor.image_std)
            )
            pixels = (pixels - mean) / deviation
        outputs = self.network(pixel_values=pixels)
        logits, odds = outputs.logits[0], 1.0
        if logits.shape[1] == config.num_labels + 1:
            (scores, labels), odds = logits.softmax(1)[:, :-1].max(1), getattr(config, "eos_coefficient", 1.0)
        else:
            scores, labels = logits.sigmoid().max(1)
        crowded = (scores >= CROWD_SCORE).float().mean() >= CROWD_FRACTION
        scores = odds * scores / (odds * scores + 1 - scores)
        boxes = box_convert(outputs.pred_boxes[0], "cxcywh", "xyxy") * torch.tensor(size * 2)
        classes = torch.where(scores >= WEAKEST_SCORE, self.classes[labels], -1.0)
        return torch.cat([boxes, scores[:, None], classes[:, None]], dim=1), crowded


def export_teacher(teacher: PretrainedDetector, frame: np.ndarray, period: int) -> StoredTeacher:
    """A copy for frames of this one's shape. Raises whatever torch does for a network that cannot be traced."""
    processor, network = teacher.plain_network()
    height, width = processor(images=frame, input_data_format="channels_last", return_tensors="pt").pixel_values.shape[
        2:
    ]
    graph = _traced(
        _TeacherGraph(processor, network, teacher.class_of_label), height, width, ["rows", "crowded"], False
    )
    # Folding the constants leaves every layer with a size that can be checked when the model is opened.
    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath, options.log_severity_level = str(Path(folder, "folded.onnx")), FATAL_ONLY
        onnxruntime.InferenceSession(graph, options, [CPU])
        return StoredTeacher(Path(folder, "folded.onnx").read_bytes(), teacher.class_names, width, height, period)
