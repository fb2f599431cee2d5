"""Train a model from a config."""

from utopia.cli.errors import plain_errors
from utopia.cli.process import prepare_for_networks
from utopia.engine.arguments import config_from, config_parser
from utopia.engine.runner import build_runner, use_mixed_precision


def main() -> None:
    parser = config_parser(__doc__)
    parser.add_argument(
        "--resume", nargs="?", const=True, metavar="CHECKPOINT", help="go on from the last checkpoint, or from this one"
    )
    parser.add_argument("--amp", action="store_true", help="mixed precision, also on hardware without bfloat16")
    arguments = parser.parse_args()
    prepare_for_networks()
    with plain_errors():
        config = config_from(arguments, resume=arguments.resume)
        if arguments.amp:
            use_mixed_precision(config)
        build_runner(config).train()


if __name__ == "__main__":
    main()
