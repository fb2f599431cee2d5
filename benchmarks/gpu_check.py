"""Train the paper's ResNet-50 network on street_to_night's data in mixed precision; print scores, speed and memory."""

import argparse
import time

import torch
from mmengine.hooks import Hook

from utopia.cli.errors import plain_errors
from utopia.engine.config import load_config, shipped_config
from utopia.engine.runner import build_runner, use_mixed_precision
from utopia.errors import UtopiaError
from utopia.study.paper_tables import table_of
from utopia.study.runs import ARMS


class PeakMemoryHook(Hook):
    """Keeps the peak in bytes, which mmengine's logger resets at every line."""

    peak = 0

    def after_train_iter(self, *_args: object, **_options: object) -> None:
        self.peak = max(self.peak, torch.cuda.max_memory_allocated())


def check(arm: str, steps: int, options: dict[str, object]) -> dict[str, float]:
    street = load_config(shipped_config(f"street_to_night/{arm}.py"), options)
    videos = {
        "train_dataloader.dataset.source.videos": street.train_dataloader.dataset.source.videos,
        "train_dataloader.dataset.target.videos": street.train_dataloader.dataset.target.videos,
        "test_dataloader.videos": street.test_dataloader.videos,
    }
    # The paper's 48 epochs are too long for a check.
    schedule = {"train_cfg.max_iters": steps, "train_cfg.burn_in": 0.5, "work_dir": f"work_dirs/gpu_check/{arm}"}
    config = load_config(shipped_config(f"mot17_to_mot20/{arm}.py"), videos | schedule | options)
    use_mixed_precision(config)
    runner, memory = build_runner(config), PeakMemoryHook()
    runner.register_hook(memory)
    runner.train()
    start = time.perf_counter()
    scores = runner.test()["combined"]
    frames = sum(len(sequence.numbers) for sequence in runner.test_loop.sequences)
    return scores | {
        "ms a step": 1000 * runner.message_hub.get_scalar("train/time").mean(max(1, steps // 4)),
        "frames/s": frames / (time.perf_counter() - start),
        "GB": memory.peak / 1e9,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-root", default="data/sample")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=["aug", "oca_opa", "sup_opa"])
    arguments = parser.parse_args()
    with plain_errors():
        if not torch.cuda.is_available():
            raise UtopiaError("PyTorch sees no CUDA device, and this check needs one.")
        rows = {arm: [check(arm, arguments.steps, {"data_root": arguments.data_root})] for arm in arguments.arms}
    print(torch.cuda.get_device_name())
    print(table_of(rows, ("HOTA", "MOTA", "IDF1", "AP50", "ms a step", "frames/s", "GB")))


if __name__ == "__main__":
    main()
