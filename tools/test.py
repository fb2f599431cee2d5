"""Track a config's test videos, write results/<sequence>.txt in the work folder, and print the scores."""

from utopia.cli.errors import plain_errors
from utopia.cli.process import prepare_for_networks
from utopia.engine.arguments import config_from, config_parser
from utopia.engine.runner import build_runner


def main() -> None:
    parser = config_parser(__doc__)
    parser.add_argument("checkpoint", help="a checkpoint, or a work folder for its last one")
    arguments = parser.parse_args()
    prepare_for_networks()
    with plain_errors():
        build_runner(config_from(arguments, load_from=arguments.checkpoint, resume=False)).test()


if __name__ == "__main__":
    main()
