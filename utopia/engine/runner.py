"""mmengine's runner, with safe checkpoints, plain errors, and distributed runs on CPUs too."""

import atexit
import contextlib
import itertools
import json
import os
import subprocess
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import cv2
import torch
from mmdet.registry import LOOPS
from mmengine.config import Config
from mmengine.dist import all_gather_object, barrier
from mmengine.model import MMDistributedDataParallel, is_model_wrapper
from mmengine.registry import RUNNERS
from mmengine.runner import BaseLoop, Runner

from utopia.engine.config import load_config
from utopia.engine.hooks import diverged
from utopia.engine.internals import internal
from utopia.engine.validation import Validation
from utopia.engine.warm_start import load_into_utopia
from utopia.errors import UtopiaError
from utopia.models.checkpoints import read_checkpoint, write_checkpoint
from utopia.models.weights import load_exactly

__all__ = ["UtopiaRunner", "bare_model", "build_runner", "load_config", "use_mixed_precision"]

_run_numbers = itertools.count(1)


def bare_model(runner: Runner) -> Any:
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


@contextlib.contextmanager
def building(section: str) -> Iterator[None]:
    """What a constructor refuses is a mistake in the config."""
    try:
        yield
    except (TypeError, KeyError, ValueError, AssertionError) as error:
        cause = str(error).strip("'\"").splitlines()[0] if str(error) else type(error).__name__
        raise UtopiaError(f"The config's {section} cannot be built: {cause}. Correct that key or value.") from error


@contextlib.contextmanager
def _without_opencv_threads() -> Iterator[None]:
    """They would compete with torch's, and can hang a loader's forked workers."""
    threads = cv2.getNumThreads()
    cv2.setNumThreads(0)
    try:
        yield
    finally:
        cv2.setNumThreads(threads)


def _describe_slurm_job() -> None:
    """Set the variables that torchrun would have."""
    os.environ.update(RANK=os.environ["SLURM_PROCID"], WORLD_SIZE=os.environ["SLURM_NTASKS"])
    os.environ.setdefault("MASTER_PORT", "29500")
    if "MASTER_ADDR" not in os.environ:
        os.environ["MASTER_ADDR"] = subprocess.check_output(["scontrol", "show", "hostnames"], text=True).split()[0]


def _refuse_unusable_gpus() -> None:
    """Torch takes a GPU whose driver is too old for no GPU, and a whole job would then train on CPUs."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not torch.backends.cuda.is_built():
        return
    try:
        torch.cuda.init()
    except RuntimeError as error:
        # The count comes from NVIDIA's management library, which answers whatever the driver's age.
        if torch.cuda.device_count() or "too old" in str(error):
            raise UtopiaError(
                f"This machine has a GPU that torch {torch.__version__}, built for CUDA {torch.version.cuda}, cannot "
                f"use: {str(error).split('. ')[0]}. Update the driver, or install a torch built for an older CUDA. "
                'To run on CPUs, set CUDA_VISIBLE_DEVICES="".'
            ) from None


@RUNNERS.register_module()
class UtopiaRunner(Runner):
    """Checkpoints hold tensors and plain values only, with the model's config as JSON."""

    _is_training = _weights_are_loaded = False

    def setup_env(self, env_cfg: dict[str, Any]) -> None:
        if self.distributed and not torch.cuda.is_available() and not torch.distributed.is_initialized():
            _refuse_unusable_gpus()
            # mmengine's launchers all select a GPU first.
            if self.launcher == "slurm":
                _describe_slurm_job()
            timeout = timedelta(seconds=env_cfg.get("dist_cfg", {}).get("timeout", 1800))
            torch.distributed.init_process_group("gloo", timeout=timeout)
            atexit.register(torch.distributed.destroy_process_group)
        # Unless the config asks, mmengine must not change these for the whole process.
        workers = {"opencv_num_threads": cv2.getNumThreads()} | env_cfg.get("mp_cfg", {})
        super().setup_env({"resource_limit": 0, **env_cfg, "mp_cfg": workers})

    def wrap_model(self, model_wrapper_cfg: dict[str, Any] | None, model: torch.nn.Module) -> torch.nn.Module:
        if self.distributed and not torch.cuda.is_available():
            unused = self.cfg.get("find_unused_parameters", False)
            return MMDistributedDataParallel(module=model, broadcast_buffers=False, find_unused_parameters=unused)
        return super().wrap_model(model_wrapper_cfg, model)

    def build_train_loop(self, loop: Any) -> Any:
        self._is_training = True
        with building("train_cfg or train_dataloader"):
            return super().build_train_loop(loop)

    def build_test_loop(self, loop: Any) -> Any:
        with building("test_cfg, test_dataloader or test_evaluator"):
            return super().build_test_loop(loop)

    def build_val_loop(self, loop: Any) -> Any:
        """``val_cfg`` is ``test_cfg`` with its own keys in place of those."""
        if isinstance(loop, BaseLoop):
            return loop
        own = {key: value for key, value in loop.items() if (key, value) != ("type", "ValLoop")}
        settings = {"runner": self, "dataloader": self.cfg.val_dataloader, "evaluator": self.cfg.val_evaluator}
        with building("val_cfg, val_dataloader or val_evaluator"):
            return Validation(self, LOOPS.build({**(self.cfg.get("test_cfg") or {}), **own}, default_args=settings))

    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        with building("optim_wrapper"):
            return super().build_optim_wrapper(optim_wrapper)

    def build_param_scheduler(self, scheduler: Any) -> Any:
        with building("param_scheduler"):
            return super().build_param_scheduler(scheduler)

    def train(self) -> torch.nn.Module:
        # Building the test loop shows its mistakes now, and not when the training is over.
        if self.cfg.get("test_cfg") is not None:
            _ = self.test_loop
        with _without_opencv_threads():
            model = super().train()
        barrier()
        return model

    def test(self) -> dict[str, Any]:
        scores = super().test()
        # A rank that exits straight after an exchange can abort in gloo's threads, and so fail the job.
        barrier()
        return scores

    def dump_config(self) -> None:
        # The work folder may be the one that holds the user's own config.
        own = Path(self.cfg.filename or "")
        if own.resolve() != Path(self.work_dir, own.name).resolve():
            super().dump_config()

    @property
    def _batch_per_step(self) -> int:
        return self.cfg.train_dataloader.get("batch_size", 1) * self.world_size

    def scale_lr(self, optim_wrapper: Any, auto_scale_lr: dict[str, Any] | None = None) -> None:
        if auto_scale_lr:
            # Accumulated batches are one batch to the optimiser.
            batch_size = auto_scale_lr["base_batch_size"] / self.cfg.optim_wrapper.get("accumulative_counts", 1)
            auto_scale_lr = {**auto_scale_lr, "base_batch_size": batch_size}
        super().scale_lr(optim_wrapper, auto_scale_lr)

    def load_or_resume(self) -> None:
        """``resume`` is a checkpoint, or true for the work folder's last one. It goes before ``load_from``."""
        if self._weights_are_loaded:
            return
        resume, load_from = self.cfg.get("resume"), self.cfg.get("load_from")
        if isinstance(resume, str):
            self.resume(resume)
        elif resume and Path(self.work_dir, "last_checkpoint").exists():
            self.resume(self.work_dir)
        elif load_from:
            self.load_checkpoint(load_from)
        if resume and len(set(all_gather_object(self.iter))) > 1:
            raise UtopiaError(f"The ranks found different checkpoints in {self.work_dir}. Use a folder that all share.")

    def load_checkpoint(self, filename: str, *_args: Any, **_options: Any) -> dict[str, Any]:
        checkpoint, model = read_checkpoint(filename), bare_model(self)
        if hasattr(model, "student"):
            load_into_utopia(model, checkpoint, filename, to_train=self._is_training)
        else:
            load_exactly(model, checkpoint["state_dict"], filename)
        self._weights_are_loaded = True
        self.logger.info(f"Loaded {filename}")
        return checkpoint

    def resume(self, filename: str, *_args: Any, **_options: Any) -> None:
        checkpoint = self.load_checkpoint(filename)
        meta = checkpoint["meta"]
        if "optimizer" not in checkpoint or "format_version" not in meta:
            raise UtopiaError(f"{filename} holds no run to resume; start a new one from it with load_from.")
        if meta.get("batch_per_step", self._batch_per_step) != self._batch_per_step:
            raise UtopiaError(
                f"{filename} was trained on {meta['batch_per_step']} samples a step, and this run has "
                f"{self._batch_per_step}. Resume with the same batch size times processes, or use load_from."
            )
        internal(self.train_loop, "_epoch", meta["epoch"])
        internal(self.train_loop, "_iter", meta["iter"])
        self.set_randomness(**{**self.cfg.get("randomness", {}), "seed": meta["seed"]})
        self.message_hub.update_info("keep_ckpt_ids", meta["kept"])
        self.optim_wrapper.load_state_dict(checkpoint["optimizer"])
        for scheduler, state in zip(self.param_schedulers or [], checkpoint["param_schedulers"], strict=True):
            scheduler.load_state_dict(state)
        self.logger.info(f"Resumed after step {self.iter}")

    def save_checkpoint(
        self, out_dir: str, filename: str, *_args: Any, meta: dict[str, Any] | None = None, **options: Any
    ) -> None:
        weights = bare_model(self).state_dict()
        if broken := next((key for key, value in weights.items() if not value.isfinite().all()), None):
            raise diverged(self, f"the weight {broken}")
        described = {
            "epoch": self.epoch,
            "iter": self.iter,
            "seed": self.seed,
            "batch_per_step": self._batch_per_step,
            "kept": list(self.message_hub.get_info("keep_ckpt_ids", [])),
            "dataset_meta": getattr(self.train_dataloader.dataset, "metainfo", {}),
            "model": json.dumps(self.cfg.to_dict()["model"]),
        }
        if (test := self.cfg.get("test_cfg") or {}).get("tracker", {}).get("type") == "Tracker":
            described["odds"] = test.get("odds", 1.0)  # so that `utopia track` runs the detector as it is tested
        checkpoint = {"meta": described | (meta or {}), "state_dict": weights}
        if options.get("save_optimizer", True):
            checkpoint["optimizer"] = self.optim_wrapper.state_dict()
            checkpoint["param_schedulers"] = [scheduler.state_dict() for scheduler in self.param_schedulers or []]
        self.call_hook("before_save_checkpoint", checkpoint=checkpoint)
        write_checkpoint(Path(out_dir, filename), checkpoint)


def use_mixed_precision(config: Config) -> None:
    if torch.cuda.is_available():
        config.optim_wrapper.update(type="AmpOptimWrapper", loss_scale="dynamic")
    elif "network" in config.model:
        # mmengine's wrapper refuses the CPU, and bfloat16 needs no loss scale.
        config.model.network.precision = "bfloat16"


def build_runner(config: Config) -> UtopiaRunner:
    backbone = config.model.get("network", {}).get("detector", {}).get("backbone", {})
    resume = config.get("resume")
    resumes = isinstance(resume, str) or (resume and Path(config.work_dir, "last_checkpoint").exists())
    if (config.get("load_from") or resumes) and backbone.get("weights"):
        # The checkpoint replaces them, so there is nothing to download.
        backbone["weights"] = None
    if config.get("val_dataloader"):
        if not config.model.get("network"):
            raise UtopiaError(f"The training of {config.model.type} has no validation. Remove val_dataloader.")
        config.val_cfg, config.val_evaluator = config.get("val_cfg") or {}, config.get("val_evaluator") or {}
    elif config.get("val_cfg") is not None:
        raise UtopiaError("val_cfg is set, and there is nothing to validate on. Give val_dataloader.videos.")
    # mmengine keeps loggers by name and second, so two runs that start together would write to one log.
    config.setdefault("experiment_name", f"{Path(config.filename or 'run').stem}_{next(_run_numbers)}")
    with building("model or runtime"):
        return UtopiaRunner.from_cfg(config)
