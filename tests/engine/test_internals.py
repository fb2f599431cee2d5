"""What the runner takes from outside the public interfaces of torch and mmengine."""

import ast
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import utopia
from utopia.engine.internals import internal
from utopia.kernels.precision import has_fast_bfloat16

LIBRARIES = ("torch", "torchvision", "mmengine", "mmdet", "mmcv", "transformers")


def test_an_attribute_that_is_gone_is_named_and_not_made():
    loop = SimpleNamespace(_iter=0)
    assert (internal(loop, "_iter"), internal(loop, "_iter", 5)) == (0, 5)
    with pytest.raises(RuntimeError, match="_epoch"):
        internal(loop, "_epoch", 1)
    assert vars(loop) == {"_iter": 5}


@pytest.mark.parametrize(
    ("offered", "expected"),
    [
        ({"get_capabilities": lambda: {"avx512_bf16": True}}, True),
        ({"get_capabilities": dict}, False),
        ({"_is_avx512_bf16_supported": lambda: True}, True),
        ({}, False),
    ],
)
def test_bfloat16_is_told_under_either_name_or_not_used(monkeypatch, offered, expected):
    monkeypatch.setattr(torch, "cpu", SimpleNamespace(**offered))
    assert has_fast_bfloat16(torch.device("cpu")) is expected


def test_the_source_names_nothing_private_of_those_libraries():
    def names(node):
        if isinstance(node, ast.ImportFrom):
            return [f"{node.module}.{each.name}" for each in node.names]
        if isinstance(node, ast.Import):
            return [each.name for each in node.names]
        return [ast.unparse(node)] if isinstance(node, ast.Attribute) else []

    trees = [ast.parse(file.read_bytes()) for file in Path(utopia.__file__).parent.rglob("*.py")]
    theirs = {name for tree in trees for node in ast.walk(tree) for name in names(node) if name.startswith(LIBRARIES)}
    assert theirs and not [name for name in theirs if "._" in name.replace(".__", "")]
