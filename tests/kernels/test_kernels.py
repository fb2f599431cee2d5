"""Each fast route against torch's or torchvision's own operator, in values and gradients."""

import os
import platform
import subprocess
import sys
import threading

import pytest
import torch
from torch import nn
from torchvision.ops import roi_align

from utopia.kernels.convolution import use_fast_convolutions
from utopia.kernels.pooling import pyramid_roi_align
from utopia.kernels.sparse import with_sparse_backward
from utopia.kernels.threads import map_on_cores


def assert_same(ours, expected, inputs, weights, rounding=1e-4):
    torch.testing.assert_close(ours, expected, rtol=1e-3, atol=rounding)
    gradients = (torch.autograd.grad(each, inputs, weights) for each in (ours, expected))
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=10 * rounding)


@pytest.mark.parametrize("shape", [(1, 64, 16, 20), (2, 64, 13, 22), (9, 70, 7, 7), (4, 64, 5, 4), (1, 64, 1, 70)])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_winograd_equals_direct_convolution(shape, layout):
    torch.manual_seed(0)
    conv = nn.Conv2d(shape[1], 24, 3, padding=1).to(memory_format=layout)
    maps = torch.randn(shape).contiguous(memory_format=layout).requires_grad_()
    expected = conv(maps)
    use_fast_convolutions(conv)
    ours = conv(maps)
    assert "Winograd" in ours.grad_fn.name()
    rounding = 1e-3 if shape[2:] == (7, 7) else 1e-4  # the larger tile rounds more
    assert_same(ours.mul_(1), expected, (maps, conv.weight, conv.bias), torch.randn_like(expected), rounding)


@pytest.mark.parametrize("touched", [0, 0.1, 1])
def test_the_sparse_backward_pass_equals_the_dense_one(touched):
    torch.manual_seed(0)
    head = nn.Sequential(nn.Conv2d(5, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 6, 1))
    maps, parameters = torch.randn(2, 5, 7, 9, requires_grad=True), [*head.parameters()]
    ours = with_sparse_backward(lambda maps: head(maps).split(4, dim=1), maps, parameters)
    weights = torch.randn(2, 6, 7, 9) * (torch.rand(2, 1, 7, 9) < touched)
    assert_same(torch.cat(ours, dim=1), head(maps), (maps, *parameters), weights)


@pytest.mark.parametrize("sampling_ratio", [0, 1, 2])
@pytest.mark.parametrize("count", [0, 60])
def test_pooling_equals_torchvisions_on_each_level(sampling_ratio, count):
    torch.manual_seed(0)
    strides = (4, 8)
    pyramid = [torch.randn(2, 3, 96 // stride, 128 // stride, requires_grad=True) for stride in strides]
    corners = torch.rand(count, 2) * 160 - 30  # many reach outside the image
    rois = torch.cat([torch.randint(2, (count, 1)), corners, corners + 1 + torch.rand(count, 2) * 120], dim=1)
    levels = torch.randint(2, (count,))
    on_each = [
        roi_align(level, rois, 5, 1 / s, sampling_ratio, True) for level, s in zip(pyramid, strides, strict=True)
    ]
    expected = torch.stack(on_each)[levels, torch.arange(count)]
    ours = pyramid_roi_align(pyramid, strides, rois, levels, 5, sampling_ratio)
    assert_same(ours, expected, pyramid, torch.randn_like(expected))


def test_frames_shared_among_cores_come_back_in_order_with_the_plain_result():
    conv, threads = nn.Conv2d(64, 64, 3, padding=1), torch.get_num_threads()
    frames = torch.randn(7, 1, 64, 9, 11)
    expected = conv(frames[:, 0])
    use_fast_convolutions(conv)
    results = map_on_cores(torch.no_grad()(conv.forward), frames, torch.device("cpu"))
    torch.testing.assert_close(torch.cat([*results]), expected, rtol=1e-3, atol=1e-4)
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize(("device", "expected"), [("cuda", 3), ("cuda:2", 2)])
def test_a_worker_uses_the_callers_gpu(monkeypatch, device, expected):
    current = threading.local()
    monkeypatch.setattr(torch.cuda, "current_device", lambda: getattr(current, "index", 0))
    monkeypatch.setattr(torch.cuda, "set_device", lambda index: setattr(current, "index", index))
    torch.cuda.set_device(3)
    assert [*map_on_cores(lambda _: torch.cuda.current_device(), range(3), torch.device(device))] == [expected] * 3


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is tuned")
@pytest.mark.parametrize(("environment", "reused"), [({}, True), ({"MALLOC_ARENA_MAX": "4"}, False)])
def test_freed_memory_is_reused_unless_the_user_has_tuned_the_allocator(environment, reused):
    script = """
import resource
from utopia.kernels.memory import reuse_freed_memory
reuse_freed_memory()
for _ in range(2):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    len(b"x" * 100_000_000)
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""
    untuned = {name: value for name, value in os.environ.items() if not name.startswith(("MALLOC_", "GLIBC_"))}
    page_faults = int(subprocess.check_output([sys.executable, "-c", script], env=untuned | environment))
    assert (page_faults < 10) == reused
