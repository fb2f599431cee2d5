"""Read a config, apply a user's options, and refuse keys that would do nothing."""

import difflib
import inspect
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.runner import Runner

from utopia.errors import UtopiaError

TOP_LEVEL_KEYS = {
    *inspect.signature(Runner.__init__).parameters,
    *("data_root", "custom_imports", "runner_type", "model_wrapper_cfg", "find_unused_parameters", "sync_bn"),
    *("compile", "activation_checkpointing", "cudnn_benchmark"),
} - {"self", "cfg"}
# mmdet reads these sections loosely and its samplers take any argument, so a misspelt key would pass unseen.
LOOSE_SECTIONS = ("detector.train_cfg", "detector.test_cfg", "track_head.train_cfg")
LOOSE_KEYS = {
    *("rpn", "rpn_proposal", "rcnn", "assigner", "sampler", "allowed_border", "pos_weight", "debug"),
    *("nms_pre", "max_per_img", "nms", "score_thr", "type", "num", "pos_fraction", "neg_pos_ub"),
    *("add_gt_as_proposals", "pos_sampler", "neg_sampler", "floor_thr", "floor_fraction", "num_bins"),
    *("min_bbox_size", "nms_post", "conf_thr", "topk", "corner_topk", "num_dets", "pos_radius", "max_num_grid"),
    *("reg_assigner", "initial_assigner", "ga_assigner", "ga_sampler", "initial_epoch", "neg_pos_ratio"),
    *("dynamic_rcnn", "iou_topk", "beta_topk", "initial_iou", "initial_beta", "alpha", "beta", "isr", "carl", "bias"),
    *("mask_size", "mask_thr_binary", "center_ratio", "ignore_ratio", "init", "refine"),
}


def shipped_config(name: str) -> Path:
    """A file of configs/, which an installed package holds inside itself and a checkout beside it."""
    package = Path(__file__).resolve().parents[1]
    return package / "configs" / name if (package / "configs").is_dir() else package.parent / "configs" / name


def _unknown_key(key: str, known: Iterable[str]) -> UtopiaError:
    close = difflib.get_close_matches(key.rsplit(".", 1)[-1], known, n=1)
    advice = f"Did you mean '{close[0]}'?" if close else f"The keys there are {', '.join(sorted(known))}."
    return UtopiaError(f"The config has no key '{key}'. {advice}")


def _check_loose_keys(section: Any, path: str) -> None:
    """Everywhere else, the constructor that receives a key checks it. A key unlike these may be some head's own."""
    if not isinstance(section, Mapping) or path.endswith(("assigner", ".nms")):
        return
    for key, value in section.items():
        is_loose = any(name in path for name in LOOSE_SECTIONS)
        if is_loose and key not in LOOSE_KEYS and difflib.get_close_matches(key, LOOSE_KEYS):
            raise _unknown_key(f"{path}.{key}", LOOSE_KEYS)
        _check_loose_keys(value, f"{path}.{key}")


def _with_data_root(value: Any, data_root: str) -> Any:
    if isinstance(value, str):
        return value.replace("{data_root}", data_root)
    if isinstance(value, Mapping):
        return {key: _with_data_root(each, data_root) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_with_data_root(each, data_root) for each in value)
    return value


def load_config(path: str | Path, options: Mapping[str, Any] | None = None) -> Config:
    """``options`` maps dotted keys to values. ``{data_root}`` in any string becomes the config's ``data_root``."""
    path = Path(path)
    if not path.is_file() or path.suffix != ".py":
        raise UtopiaError(f"There is no config at {path}. Give a .py file, such as configs/toy/oca_opa.py.")
    try:
        config = Config.fromfile(path)
    except (SyntaxError, NameError, KeyError, TypeError, ImportError) as error:
        raise UtopiaError(f"The config {path} cannot be read: {type(error).__name__}: {error}") from error
    for key in set(config) - TOP_LEVEL_KEYS:
        # Configs may have variables of their own, but not ones that look like a slip.
        if difflib.get_close_matches(key, TOP_LEVEL_KEYS, cutoff=0.87):
            raise _unknown_key(key, TOP_LEVEL_KEYS)
    options = options or {}
    for key, value in options.items():
        if (top := key.split(".")[0]) not in TOP_LEVEL_KEYS:
            raise _unknown_key(top, TOP_LEVEL_KEYS)
        try:
            config.merge_from_dict({key: value})
        except (KeyError, TypeError) as error:
            raise UtopiaError(f"The option '{key}' does not fit the config: {error}") from error
    for given, other in (("max_iters", "max_epochs"), ("max_epochs", "max_iters")):
        # A length given as an option replaces the file's, in whichever unit that is.
        if f"train_cfg.{given}" in options and f"train_cfg.{other}" not in options:
            config.train_cfg.pop(other, None)
    _check_loose_keys(config.get("model"), "model")
    config.setdefault("work_dir", str(Path("work_dirs", path.resolve().parent.name, path.stem)))
    settings = _with_data_root(config.to_dict(), str(config.get("data_root", "data")))
    # The runner prints the config four times as it starts, and formatting it takes over a second each time.
    return Config(settings, filename=str(path), format_python_code=False)
