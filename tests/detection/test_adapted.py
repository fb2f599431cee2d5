"""Tracking with a model folder on ONNX Runtime, and what a stranger's folder cannot do."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from typer.testing import CliRunner

from utopia.cli.main import app
from utopia.detection import onnx_network
from utopia.detection.folder import StoredModel
from utopia.detection.key_frames import KeyFrameDetector
from utopia.errors import UtopiaError
from utopia.formats.tables import read_results

RELEASED = Path(__file__).parent / "released/model"
TRACK_AND_LIST = """
import os, sys
from utopia.cli.main import app
app(sys.argv[1:], standalone_mode=False)
print(os.environ["ORT_DISABLE_TELEMETRY"], *{name.partition(".")[0] for name in sys.modules})
"""


def refusal(source, model):
    out = Path(model).with_name("out.txt")
    result = CliRunner().invoke(app, ["track", str(source), "--model", str(model), "--out", str(out)])
    assert result.exit_code == 1 and isinstance(result.exception, SystemExit) and not out.exists()
    return result.output


def test_boxes_come_in_the_frames_pixels_and_nothing_heavy_is_imported(red_model, red_dots, tmp_path):
    arguments = ["track", red_dots, "--model", red_model, "--out", tmp_path / "out.txt"]
    said = (
        subprocess.check_output([sys.executable, "-c", TRACK_AND_LIST, *arguments], text=True).splitlines()[-1].split()
    )
    assert said[0] == "1" and not {"torch", "mmdet", "mmengine", "transformers", "scipy", "matplotlib"} & set(said)
    tracks = read_results(tmp_path / "out.txt")
    assert set(tracks.ids) == {1}
    np.testing.assert_allclose(
        tracks.boxes, [[48 + at // 4 * 16, 48, 96 + at // 4 * 16, 128] for at in range(12)], atol=0.5
    )


def outside_weights(graph):
    tensor = graph.initializer[1]
    tensor.ClearField("float_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="private.bin")


def outside_constant(graph):
    outside_weights(graph)
    graph.node.insert(0, onnx.helper.make_node("Constant", [], ["dark"], value=graph.initializer.pop(1)))


def huge_layer(graph):
    graph.node.append(onnx.helper.make_node("Constant", [], ["size"], value_ints=[40_000, 40_000]))
    graph.node.append(onnx.helper.make_node("ConstantOfShape", ["size"], ["huge"]))
    graph.value_info.append(onnx.helper.make_tensor_value_info("huge", onnx.TensorProto.FLOAT, [1, 1]))


def loop(graph):
    graph.node.append(onnx.helper.make_node("Loop", ["", ""], [], body=onnx.helper.make_graph([], "body", [], [])))


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (outside_weights, "another file"),
        (outside_constant, "another file"),
        (huge_layer, "too large"),
        (loop, "more than plain operators"),
        (lambda graph: setattr(graph.node[2], "domain", "ai.onnx.contrib"), "more than plain operators"),
        (lambda graph: graph.node.append(onnx.helper.make_node("NonZero", ["planes"], ["x"])), "cannot be told"),
        (lambda graph: graph.output.pop(), "does not give scores"),
    ],
)
def test_a_strangers_network_is_plain_arithmetic_or_is_refused(red_model, red_dots, edit, cause, monkeypatch):
    monkeypatch.chdir(red_model.parent)
    np.float32(-8).tofile("private.bin")
    stored = StoredModel.load(red_model)
    network = onnx.load_model_from_string(stored.student.network)
    edit(network.graph)
    replace(stored, student=replace(stored.student, network=network.SerializeToString())).save(red_model)
    assert cause in refusal(red_dots, red_model)


@pytest.mark.parametrize(
    ("released", "edit", "cause"),
    [
        (False, lambda config: config["student"].update(network="../elsewhere.onnx"), "damaged"),
        (False, lambda config: config["student"].update(short_side=16_000), "damaged"),
        (False, lambda config: config["student"].update(odds="high"), "damaged"),
        (False, lambda config: config.update(teacher=[]), "damaged"),
        (False, lambda config: config.update(classes=["one", "two"]), "scores of 2 classes"),
        (False, lambda config: config.update(format_version=99), "newer release"),
        (
            True,
            lambda config: config["network"]["detector"].update(neck={"type": "os.mkdir", "path": "ran"}),
            "os.mkdir",
        ),
        (True, lambda config: config.update(network=[["type", "os.mkdir"]]), "damaged"),
        (True, lambda config: config["network"]["detector"].update(neck=[["type", "os.mkdir"]]), "a list"),
        (True, lambda config: config.update(weights="../elsewhere.safetensors"), "damaged"),
        (True, lambda config: config.update(classes=["one"]), "fc_cls.weight"),
        (True, lambda config: config.update(short_side=16_000), "damaged"),
        (True, lambda config: config["network"]["detector"]["neck"].update(out_channels=10**6), "damaged"),
        (True, lambda config: config["network"]["detector"]["neck"].update(out_channels=9984), "far larger"),
    ],
)
def test_a_strangers_config_runs_nothing_and_its_faults_are_named(
    red_model, red_dots, released, edit, cause, monkeypatch
):
    monkeypatch.chdir(red_model.parent)
    model = Path(shutil.copytree(RELEASED, "old")) if released else red_model
    config = json.loads((model / "model.json").read_text())
    edit(config)
    (model / "model.json").write_text(json.dumps(config))
    assert cause in refusal(red_dots, model) and not Path("ran").exists()


@pytest.mark.parametrize("name", ["model.json", "motion.safetensors", "*.onnx"])
def test_a_link_out_of_the_folder_is_not_followed(red_model, red_dots, name):
    (file,) = red_model.glob(name)
    file.symlink_to(file.rename(red_model.with_name("elsewhere")))
    assert "only a link" in refusal(red_dots, red_model)


def test_a_folder_that_has_lost_its_config_or_has_a_cut_network_is_refused(red_model, red_dots):
    (file,) = red_model.glob("*.onnx")
    file.write_bytes(file.read_bytes()[:-40])
    assert "Copy the model again" in refusal(red_dots, red_model)
    (red_model / "model.json").unlink()
    assert "lost its model.json" in refusal(red_dots, red_model)


def test_a_gpu_is_used_where_the_runtime_has_one(monkeypatch):
    with pytest.raises(UtopiaError, match="device abacus"):
        onnx_network.providers_for("abacus")
    monkeypatch.setattr(onnx_network.onnxruntime, "get_available_providers", lambda: [onnx_network.CPU])
    with pytest.raises(UtopiaError, match="onnxruntime-gpu"):
        onnx_network.providers_for("cuda")
    monkeypatch.setattr(onnx_network.onnxruntime, "get_available_providers", lambda: [onnx_network.CUDA])
    chosen = [onnx_network.providers_for(device)[0] for device in (None, "cuda:1", "cpu")]
    assert chosen == [(onnx_network.CUDA, {"device_id": 0}), (onnx_network.CUDA, {"device_id": 1}), onnx_network.CPU]


def test_a_teachers_boxes_follow_their_objects_between_key_frames_and_it_looks_again_at_a_cut(texture):
    frames, truth, looks = [], {}, []
    for index in range(11):
        frames.append(texture(240, 320, seed=index // 7).copy() // 2)
        left = 40 + 3 * index + 150 * (index // 7)
        frames[-1][90:150, left : left + 40] = texture(240, 160, seed=5)[::4, ::4]
        truth[id(frames[-1])] = index, [left, 90, left + 40, 150, 0.9, 0]

    def teacher(frame):
        looks.append(truth[id(frame)][0])
        return np.array([truth[id(frame)][1]], float)

    own = np.array([[0, 0, 20, 20, 0.99, 0], [0, 200, 20, 220, 0.99, 1]])
    student = SimpleNamespace(class_names=("a", "b"), device="cpu", glance=lambda _: (own, False))
    detector = KeyFrameDetector(student, teacher, np.array([0]), 4)
    found = [rows for part in (frames[:2], frames[2:]) for rows, _ in detector.detect(part)]
    assert looks == [0, 4, 7]
    np.testing.assert_allclose([rows[0] for rows in found], [rows for _, rows in truth.values()], atol=1)
    assert all(np.array_equal(rows[1:], own[1:]) for rows in found)
