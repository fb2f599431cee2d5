"""Turning the student's graph into 8-bit arithmetic, where that is quicker and finds the same."""

import itertools
import logging
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx

from utopia.adapting.judging import sure
from utopia.adapting.timeline import Timeline
from utopia.detection.adapted import StudentDetector
from utopia.detection.folder import StoredModel
from utopia.detection.onnx_network import CPU
from utopia.detection.student import network_input
from utopia.geometry import iou

CALIBRATION_FRAMES, CHECKED_FRAMES = 4, 6
# Each sure box of either network must be found by the other, with about this IoU and this much change of score.
LEAST_MEAN_IOU, MOST_SCORE_CHANGE = 0.95, 0.03


@contextmanager
def _quiet() -> Iterator[None]:
    """The quantiser gives advice through the root logger."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)


def quantised(model: StoredModel, frames: list[np.ndarray]) -> StoredModel:
    """With its ranges taken from these frames. The layers that give the answers stay in floating point."""
    from onnxruntime import quantization  # only after onnx_network, which turns off the telemetry

    graph = onnx.load_model_from_string(model.student.network)
    inputs = ({"planes": network_input(frame, model.student.short_side)[0]} for frame in frames)
    last = [node.name for node in graph.graph.node if node.name.startswith(("/centres", "/sides", "/embedder"))]
    with tempfile.TemporaryDirectory() as folder, _quiet():
        quantization.quantize_static(
            graph,
            file := Path(folder, "quantised.onnx"),
            SimpleNamespace(get_next=lambda: next(inputs, None)),
            op_types_to_quantize=["Conv", "Relu", "Add", "Resize"],
            nodes_to_exclude=last,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            reduce_range=True,  # processors without VNNI would overflow on 8-bit weights
        )
        return replace(model, student=replace(model.student, network=file.read_bytes()))


def differences(first: list[np.ndarray], second: list[np.ndarray]) -> tuple[float, float]:
    """The mean IoU and change of score, from each sure box of either side's frames to its likeness on the other."""
    overlaps, changes = [], []
    for own, other in [*zip(first, second, strict=True), *zip(second, first, strict=True)]:
        own, other = sure(own), np.r_[other, np.zeros((1, 6))]
        table = iou(own[:, :4], other[:, :4]) * (own[:, 5:] == other[:, 5])
        overlaps += table.max(axis=1).tolist()
        changes += np.abs(own[:, 4] - other[table.argmax(axis=1), 4]).tolist()
    return (float(np.mean(overlaps)), float(np.mean(changes))) if overlaps else (0, 1)


def quickest_faithful(model: StoredModel, timeline: Timeline) -> StoredModel:
    """The quantised model if it is the quicker here and answers alike on frames that set none of its ranges."""
    frames = [*map(timeline.read, itertools.islice(timeline.places(), CALIBRATION_FRAMES + CHECKED_FRAMES))]
    candidates, found, seconds = [model, quantised(model, frames[:CALIBRATION_FRAMES])], [], []
    for each in candidates:
        student, rows, times = StudentDetector(each, each.classes, [CPU]), [], []
        for frame in frames[CALIBRATION_FRAMES:]:
            began = time.thread_time()
            rows.append(student(frame).rows)
            times.append(time.thread_time() - began)
        found.append(rows)
        seconds.append(np.median(times))
    overlap, change = differences(*found)
    return candidates[bool(overlap >= LEAST_MEAN_IOU and change <= MOST_SCORE_CHANGE and seconds[1] < seconds[0])]
