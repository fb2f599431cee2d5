"""The command-line options that the scripts in tools/ share."""

import argparse
from typing import Any

from mmengine.config import Config, DictAction

from utopia.engine.config import load_config


def config_parser(description: str | None, config_help: str = "a config file") -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("config", help=config_help)
    parser.add_argument("--work-dir", help="the folder for all output (default: one under work_dirs/)")
    parser.add_argument(
        "--cfg-options", nargs="+", action=DictAction, default={}, metavar="KEY=VALUE", help="override config keys"
    )
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm"], default="none")
    parser.add_argument("--local-rank", "--local_rank", type=int, help=argparse.SUPPRESS)
    return parser


def config_from(arguments: argparse.Namespace, **settings: Any) -> Config:
    """The config with the options applied, and then those ``settings`` that are not None."""
    settings |= {"work_dir": arguments.work_dir, "launcher": arguments.launcher}
    given = {key: value for key, value in settings.items() if value is not None}
    return load_config(arguments.config, arguments.cfg_options | given)
