"""Draw what a config feeds the model: the views, their labels and the pseudo-labels."""

from utopia.cli.errors import plain_errors
from utopia.cli.process import prepare_for_networks
from utopia.engine.arguments import config_from, config_parser
from utopia.engine.browse import browse


def main() -> None:
    parser = config_parser(__doc__)
    parser.add_argument("--checkpoint", help="the teacher that makes the pseudo-labels")
    parser.add_argument("--count", type=int, default=8, help="the number of samples")
    arguments = parser.parse_args()
    prepare_for_networks()
    with plain_errors():
        print(f"Written to {browse(config_from(arguments, load_from=arguments.checkpoint), arguments.count)}")


if __name__ == "__main__":
    main()
