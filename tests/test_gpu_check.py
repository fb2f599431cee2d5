import sys

import pytest
import torch

from benchmarks import gpu_check


def run(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["gpu_check", *arguments])
    gpu_check.main()


def test_the_check_passes_at_small_size(monkeypatch, capsys):
    run(monkeypatch, "--small", "--cpu", "float32", "track", "adapt")
    assert capsys.readouterr().out.count("passed") == 3


def test_it_fails_if_resuming_loses_the_optimisers_state(monkeypatch, capsys):
    monkeypatch.setattr("mmengine.optim.OptimWrapper.load_state_dict", lambda *_: None)
    with pytest.raises(SystemExit, match="1"):
        run(monkeypatch, "--small", "--cpu", "float32")
    assert "the resumed steps differ from" in capsys.readouterr().out


def test_it_does_not_pass_on_a_cpu_unasked(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit, match="no GPU"):
        run(monkeypatch)
