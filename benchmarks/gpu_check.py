"""Check training, resuming, `track` and `adapt` on this machine's GPU, and time it against stock mmdet.

It needs no network and no data set, ends within 8 minutes, and exits with 1 if a part fails.

python -m benchmarks.gpu_check [--small] [--cpu] [PART ...]
"""

import argparse
import contextlib
import functools
import gc
import math
import os
import statistics
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from mmengine.hooks import Hook
from mmengine.registry import init_default_scope
from tabulate import tabulate
from torch.utils import _python_dispatch

from benchmarks.stock_qdtrack import Contest, make_random_weights
from utopia.adapting.network import StudentNetwork
from utopia.adapting.onnx_export import export_student
from utopia.cli.main import app
from utopia.datasets.toy import toy_videos
from utopia.detection.open_model import open_model
from utopia.engine.config import load_config, shipped_config
from utopia.engine.runner import UtopiaRunner, build_runner, use_mixed_precision
from utopia.evaluation.scoring import score
from utopia.formats.labelled_video import Sequence
from utopia.formats.tables import read_results
from utopia.kernels.precision import has_fast_bfloat16
from utopia.models.checkpoints import read_checkpoint

# No part starts, and no training goes on, after this. `adapt` is the longest of the rest.
LAST_START_SECONDS, ADAPT_MINUTES = 370, 1.2
BURN_IN_STEPS, ADAPTING_STEPS, RESUMED_STEPS, PAPER_STEPS = 300, 40, 3, 12
LEAST_AP50, LEAST_MOTA = 70, 40


class Failed(Exception):
    pass


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Failed(otherwise)


def export_outside_emulation(trained: StudentNetwork, *settings: Any) -> Any:
    """Where a dispatch mode emulates the GPU, torch can neither move a module back to the CPU nor trace it."""
    network = StudentNetwork(trained.centres.out_channels)
    network.load_state_dict(trained.state_dict())
    with _python_dispatch._disable_current_modes():
        return export_student(network, *settings)


class Watch(Hook):
    """Stops at the deadline, and keeps the peak of memory in bytes, which mmengine's logger resets at every line."""

    priority = "HIGHEST"

    def __init__(self, deadline: float) -> None:
        self.deadline, self.peak = deadline, 0

    def before_train(self, runner: UtopiaRunner) -> None:
        if torch.cuda.is_available():
            gc.collect()  # an earlier runner's weights, which cycles keep alive
            torch.cuda.reset_peak_memory_stats()

    def after_train_iter(self, *_args: object, **_options: object) -> None:
        require(time.monotonic() < self.deadline, "out of time")
        if torch.cuda.is_available():
            self.peak = max(self.peak, torch.cuda.max_memory_allocated())


@dataclass(frozen=True)
class Check:
    """Each part returns what it found, or raises. When ``small``, too little is trained for scores to be judged."""

    folder: Path
    small: bool
    deadline: float

    @property
    def device(self) -> str:
        return "cuda" if torch.cuda.is_available() else "cpu"

    def videos(self, first_seed: int, count: int) -> dict[str, Any]:
        size = dict(count=1, frames=20) if self.small else dict(count=count, frames=30)
        return dict(path=str(self.folder / "data"), look="day", first_seed=first_seed, **size)

    @functools.cached_property
    def video(self) -> Sequence:
        return toy_videos(**self.videos(400, 1))[0]

    def train(self, config: str, name: str, options: dict[str, Any], amp: bool = False) -> tuple[UtopiaRunner, Watch]:
        places = ("train_dataloader.dataset.source", "train_dataloader.dataset.target", "test_dataloader")
        videos = (self.videos(0, 12), self.videos(100, 2), self.videos(400, 2))
        shared = {f"{place}.videos": [dict(each, type="ToyVideos")] for place, each in zip(places, videos, strict=True)}
        shared |= {"model.classes": ["walker", "cart"], "work_dir": str(self.folder / name), "log_level": "ERROR"}
        settings = load_config(shipped_config(config), shared | options)
        if amp:
            use_mixed_precision(settings)
        runner, watch = build_runner(settings), Watch(self.deadline)
        runner.register_hook(watch)
        runner.train()
        return runner, watch

    def learns_and_resumes(self, precision: str, scenario: str = "toy") -> str:
        """The recommended arm has every loss. Its last steps are then taken again, from a checkpoint."""
        burn_in, steps = (1, 3) if self.small else (BURN_IN_STEPS, BURN_IN_STEPS + ADAPTING_STEPS)
        config, name, saved = (
            f"{scenario}/recommended.py",
            f"{scenario}_{precision}",
            steps - (1 if self.small else RESUMED_STEPS),
        )
        options = {"train_cfg.max_iters": steps, "train_cfg.burn_in": burn_in / steps}
        options |= {"default_hooks.checkpoint.interval": saved, "default_hooks.checkpoint.max_keep_ckpts": -1}
        # The network's own "float32" leaves the choice to the wrapper, which takes float16.
        options |= {"model.network.precision": "float32" if precision == "float16" else precision}
        if self.small:
            options |= {"model.labeller.score_threshold": 0.001}
        runner, _ = self.train(config, name, options, amp=precision == "float16")
        found = runner.test()["combined"]["AP50"]
        require(self.small or found >= LEAST_AP50, f"it learnt to an AP50 of {found:.1f}, not {LEAST_AP50}")

        earlier = self.folder / name / f"iter_{saved}.pth"
        self.train(config, f"{name}_resumed", options | {"resume": str(earlier)}, amp=precision == "float16")
        start, unbroken, resumed = (
            torch.cat(
                [value.flatten() for key, value in read_checkpoint(path)["state_dict"].items() if "student" in key]
            )
            for path in (earlier, self.folder / name, self.folder / f"{name}_resumed")
        )
        require(self.small or not torch.equal(unbroken, start), "the last steps changed no weight")
        # A GPU adds in no fixed order, so the two need not be equal. Without the optimiser's state this is about 1.
        apart = float((resumed - unbroken).norm() / (unbroken - start).norm().clamp_min(1e-12))
        require(apart < 0.5, f"the resumed steps differ from the unbroken ones by {apart:.0%}")
        return f"AP50 {found:.1f}; the resumed steps differ by {apart:.1%}"

    @property
    def model(self) -> str:
        if not (self.folder / "toy_float32/last_checkpoint").exists():
            self.learns_and_resumes("float32")
        return str(self.folder / "toy_float32")

    def command(self, *arguments: object) -> None:
        try:
            app([*map(str, arguments)])
        except SystemExit as ending:
            require(not ending.code, f"`utopia {arguments[0]}` ended with: {ending.__context__}")

    def tracked(self, model: object, name: str, *options: str) -> float:
        """The MOTA of `utopia track`."""
        self.command("track", self.video.path, "--model", model, "--out", self.folder / f"{name}.txt", *options)
        return score({self.video: read_results(self.folder / f"{name}.txt")})["combined"]["MOTA"]

    def track(self) -> str:
        frames = [image for _, image in self.video.frames()]
        here, on_cpu = (
            np.array([np.sort(each.rows[:, 4])[-5:].sum() for each in detector.detect(frames)])
            for detector in (open_model(self.model, device=device).detector for device in (self.device, "cpu"))
        )
        require(np.abs(here - on_cpu).mean() < 0.1, "the best detections' scores differ from the CPU's")
        mota = self.tracked(self.model, "tracked", "--device", self.device)
        require(self.small or mota >= LEAST_MOTA, f"its MOTA is {mota:.1f}, not {LEAST_MOTA}")
        return f"MOTA {mota:.1f}, with the CPU's detections"

    def track_with_detr(self) -> str:
        """The default detector's code, on a tiny DETR with random weights."""
        import transformers

        backbone = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1], out_features=["stage1"])
        sizes = dict(d_model=32, encoder_layers=1, decoder_layers=1, encoder_ffn_dim=32, decoder_ffn_dim=32)
        config = transformers.DetrConfig(backbone_config=backbone, id2label={0: "walker", 1: "cart"}, **sizes)
        transformers.DetrForObjectDetection(config).save_pretrained(self.folder / "detr")
        transformers.DetrImageProcessor(size=dict(shortest_edge=64, longest_edge=96)).save_pretrained(
            self.folder / "detr"
        )
        self.tracked(self.folder / "detr", "detr_tracked", "--device", self.device)
        return "it runs"

    def adapt(self) -> str:
        """From the toy detector and the video's labels. The student starts from random weights, not ImageNet's."""
        arguments = ("--model", self.model, "--labels", self.video.path, "--fastest", "--minutes", ADAPT_MINUTES)
        with contextlib.ExitStack() as stack:
            stack.enter_context(mock.patch.object(StudentNetwork, "load_backbone"))
            if _python_dispatch.is_in_torch_dispatch_mode():
                stack.enter_context(mock.patch("utopia.adapting.run.export_student", export_outside_emulation))
            if self.small:
                stack.enter_context(
                    mock.patch.multiple("utopia.adapting.run", USELESS_AGREEMENT=0, MOST_STEPS_A_FRAME=0.1)
                )
            self.command(
                "adapt", self.video.path, "--out", self.folder / "adapted", "--device", self.device, *arguments
            )
        # On its default device, which is the GPU only with onnxruntime-gpu.
        mota = self.tracked(self.folder / "adapted", "adapted")
        require(self.small or mota >= LEAST_MOTA, f"the adapted model's MOTA is {mota:.1f}, not {LEAST_MOTA}")
        return f"MOTA {mota:.1f} on the video that it learnt"

    def paper(self, arm: str) -> str:
        """ResNet-50 on 1408×800 windows with --amp, from random weights, which give few pseudo-labels."""
        steps, network, dataset = 2 if self.small else PAPER_STEPS, "model.network", "train_dataloader.dataset"
        options: dict[str, Any] = {"train_cfg.max_iters": steps, "train_cfg.burn_in": 0}
        options |= {f"{network}.detector.backbone.weights": None, "default_hooks.checkpoint": None, "visualizer": None}
        if self.small:
            options |= {
                f"{dataset}.{side}.window": dict(size=(64, 64), short_side=(64, 80)) for side in ("source", "target")
            }
            options |= Contest(Path(), most_boxes=4).limits(network) | {"train_dataloader.num_workers": 0}
        runner, watch = self.train(f"mot17_to_mot20/{arm}.py", arm, options, amp=self.device == "cuda")
        seconds = runner.message_hub.get_scalar("train/time").mean(steps // 2)
        return f"{1000 * seconds:.0f} ms a step, {watch.peak / 1e9:.1f} GB"

    def speed(self, precision: str | None) -> str:
        from benchmarks.model_speed import WARM_UP_ROUNDS, our_side, stock_side, timed, training_pair

        init_default_scope("mmdet")
        if not (weights := self.folder / "random.pth").exists():
            make_random_weights(weights)
        contest = Contest(weights, precision, *((96, 4) if self.small else ()))
        frames, (warm_up, rounds) = (
            self.video.cut(1, 2 if self.small else 16),
            (0, 1) if self.small else (WARM_UP_ROUNDS, 3),
        )
        sides = [side(frames, training_pair(self.video, 1, contest), contest) for side in (stock_side, our_side)]
        lines = []
        for task, count, unit in (("tracking", len(frames.numbers), "frame"), ("training", 1, "step")):
            runs = []
            for _ in range(warm_up + rounds):
                require(time.monotonic() < self.deadline, "out of time")
                runs.append([timed(task, side)[0] for side in sides])
            stock, ours = (1000 * statistics.median(each) / count for each in zip(*runs[warm_up:], strict=True))
            lines.append(f"{task}: stock {stock:.0f} ms a {unit}, ours {ours:.0f}, ratio {stock / ours:.2f}")
        return "\n".join(lines)

    def parts(self) -> dict[str, Callable[[], str] | None]:
        """None stands for a part that this hardware has no use for."""
        partial, on_gpu = functools.partial, self.device == "cuda"
        bfloat16 = has_fast_bfloat16(torch.device(self.device))
        return {
            "float32": partial(self.learns_and_resumes, "float32"),
            "bfloat16": partial(self.learns_and_resumes, "bfloat16") if bfloat16 else None,
            "float16": partial(self.learns_and_resumes, "float16") if on_gpu else None,
            "track": self.track,
            "track_detr": self.track_with_detr,
            "adapt": self.adapt,
            "speed_defaults": partial(self.speed, None),
            "speed_float32": partial(self.speed, "float32") if bfloat16 else None,
            "speed_bfloat16": partial(self.speed, "bfloat16") if bfloat16 else None,
            **{f"paper_{arm}": partial(self.paper, arm) for arm in ("oca_opa", "aug")},
            "fcos": partial(self.learns_and_resumes, "float16" if on_gpu else "float32", "toy_fcos"),
        }

    def run(self, part: Callable[[], str] | None) -> tuple[str, str]:
        if part is None:
            return "skipped", "not on this hardware"
        try:
            require(time.monotonic() < self.deadline, "out of time")
            with contextlib.redirect_stdout(sys.stderr):
                return "passed", part()
        except Exception as error:  # the other parts still have something to say
            traceback.print_exc()
            return "FAILED", f"{type(error).__name__}: {error}".splitlines()[0][:100]


def describe_torch() -> str:
    if not torch.version.cuda:
        return f"torch {torch.__version__} was built without CUDA."
    major = torch.version.cuda.split(".")[0]
    driver = {"11": 450, "12": 525, "13": 580}.get(major)
    needs = f"NVIDIA's driver {driver} or newer" if driver else f"a driver for CUDA {major}"
    cards = torch._C._cuda_getArchFlags()  # torch's public list is empty where there is no GPU
    return f"torch {torch.__version__} needs {needs}, and has code for {cards}."


def main() -> None:
    started = time.monotonic()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="run only these")
    parser.add_argument("--small", action="store_true", help="a few steps on small pictures: no score or time counts")
    parser.add_argument("--cpu", action="store_true", help="go on if there is no GPU")
    arguments = parser.parse_args()
    print(describe_torch())
    if not (torch.cuda.is_available() or arguments.cpu):
        raise SystemExit("It sees no GPU that it can use. See what `nvidia-smi` says of the card and the driver.")
    print(torch.cuda.get_device_name() if torch.cuda.is_available() else "No GPU: this checks the CPU.", flush=True)
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, UTOPIA_CACHE=f"{folder}/cache"):
        deadline = started + LAST_START_SECONDS if torch.cuda.is_available() and not arguments.small else math.inf
        check, rows = Check(Path(folder), arguments.small, deadline), []
        parts = check.parts()
        if unknown := set(arguments.parts) - set(parts):
            parser.error(f"there is no part {min(unknown)}; choose from {', '.join(parts)}")
        for name in arguments.parts or parts:
            print(f"Checking {name}", file=sys.stderr, flush=True)
            began = time.monotonic()
            rows.append((name, *check.run(parts[name]), round(time.monotonic() - began)))
    print(tabulate(rows, ["part", "", "found", "seconds"]))
    if any(row[1] == "FAILED" for row in rows):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
