"""Run a scenario's arms over seeds, skip what is finished, and write the paper's tables and plot."""

from pathlib import Path

from mmengine.dist import is_main_process

from utopia.cli.errors import plain_errors
from utopia.cli.process import prepare_for_networks
from utopia.engine.arguments import config_parser
from utopia.study.runs import RUNS, Study


def main() -> None:
    parser = config_parser(__doc__, "a scenario's folder, such as configs/street_to_night")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--runs", nargs="*", choices=RUNS, help="train only these; none, to only report")
    parser.add_argument(
        "--results", nargs=2, action="append", default=[], metavar=("NAME", "FOLDER"), help="another tracker's files"
    )
    arguments = parser.parse_args()
    prepare_for_networks()
    options = arguments.cfg_options | {"launcher": arguments.launcher}
    study = Study(Path(arguments.config), Path(arguments.work_dir or "work_dirs/study"), options)
    with plain_errors():
        for seed in arguments.seeds:
            for run in study.runs if arguments.runs is None else arguments.runs:
                study.finish(run, seed)
        if is_main_process():
            from utopia.study.paper_tables import write_report

            report = write_report(study, arguments.seeds, {name: Path(folder) for name, folder in arguments.results})
            print(f"{report.read_text(encoding='utf-8')}\nWritten to {report}")


if __name__ == "__main__":
    main()
