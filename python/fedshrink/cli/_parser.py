"""The command's options."""

import argparse
import csv
from typing import Any

from fedshrink import __version__


def _names(text: str) -> list[str]:
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True), [])]


def _numbers(text: str) -> float | list[float]:
    try:
        numbers = [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected a number, or numbers parted by commas, not {text!r}"
        ) from None
    return numbers if len(numbers) > 1 else numbers[0]


def _command(commands: Any, name: str, run: str, summary: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
    )
    parser.set_defaults(run=run)
    return parser


def _reading_options(parser: argparse.ArgumentParser, by: str, *, by_required: bool = False) -> None:
    parser.add_argument("--by", metavar="COLUMN", required=by_required, help=by)
    parser.add_argument(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="the decimal mark, where the file leaves it open",
    )
    parser.add_argument(
        "--se",
        type=_names,
        metavar="A,B",
        help="with one row a group: the columns of the values' standard errors",
    )


def _table_options(parser: argparse.ArgumentParser, by: str, *, by_required: bool = False) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="CSV, TSV or Parquet, with a row for each record; - for standard input"
    )
    _reading_options(parser, by, by_required=by_required)


def _model_options(parser: argparse.ArgumentParser, bits: float | None) -> None:
    parser.add_argument(
        "--values",
        type=_names,
        metavar="A,B",
        help="the columns to estimate (default: all that hold numbers)",
    )
    parser.add_argument(
        "--bits",
        type=float,
        default=bits,
        help=f"payload bits for each mean (default: {bits or 'exact summaries'})",
    )
    parser.add_argument("--seed", type=int, metavar="N", help="fix the randomness, for a repeatable run")
    parser.add_argument(
        "--noise-var",
        type=_numbers,
        metavar="V",
        help="one record's variance if known, or one for each column",
    )


def _estimator_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--estimator",
        choices=["auto", "reml"],
        default="auto",
        help="reml fits each column alone, as lme4 does",
    )


def _result_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--plot", metavar="P.png", help="draw the local means against the estimates")
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUT.csv",
        help="write every estimate, as CSV or .parquet; - for standard output",
    )


def _add_table_commands(commands: Any) -> None:
    estimate = _command(
        commands, "estimate", "_estimate:estimate", "estimate each group's means from one table"
    )
    _table_options(estimate, "the column of group ids", by_required=True)
    _model_options(estimate, bits=None)
    _estimator_option(estimate)
    estimate.add_argument(
        "--check", action="store_true", help="also measure the gain over local means on held-out records"
    )
    _result_options(estimate)

    plan = _command(commands, "plan", "_protocol:plan", "on the server: plan a round")
    plan.add_argument("file", nargs="?", metavar="PILOT", help="the records of about 16 random clients")
    _reading_options(plan, "the pilot's column of client ids")
    plan.add_argument("--population", metavar="FILE", help="plan from an earlier fit, without a pilot")
    plan.add_argument(
        "--center", type=_numbers, metavar="C", help="with --scale and --values: plan without a pilot"
    )
    plan.add_argument("--scale", type=_numbers, metavar="S", help="how far records lie from the centre")
    plan.add_argument("--clients", type=int, metavar="M", help="about how many clients will send")
    _model_options(plan, bits=3)
    plan.add_argument("-o", "--output", metavar="PLAN.json", required=True)

    encode = _command(commands, "encode", "_protocol:encode", "on a client: turn its records into a message")
    _table_options(encode, "treat each group in this column as a client")
    encode.add_argument("--plan", metavar="PLAN.json", required=True)
    encode.add_argument("--client", metavar="ID", help="this client's id; with --by, the one group to encode")
    encode.add_argument("-o", "--output", metavar="FOLDER", required=True, help="where to write ID.msg")

    combine = _command(
        commands, "combine", "_protocol:combine", "on the server: fit the population to the messages"
    )
    combine.add_argument("messages", nargs="+", metavar="MESSAGES", help="ID.msg files, or folders of them")
    combine.add_argument("--plan", metavar="PLAN.json", required=True)
    combine.add_argument(
        "--pilot", dest="file", metavar="FILE", help="the pilot's records, to count in the fit"
    )
    _reading_options(combine, "the pilot's column of client ids")
    _estimator_option(combine)
    combine.add_argument("-o", "--output", metavar="POPULATION.json", required=True)

    personalize = _command(
        commands,
        "personalize",
        "_protocol:personalize",
        "on a client: shrink its means towards the population",
    )
    _table_options(personalize, "treat each group in this column as a client")
    personalize.add_argument("--population", metavar="POPULATION.json", required=True)
    _result_options(personalize)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fedshrink", description="Personalised mean estimates for many clients, at a few bits each."
    )
    parser.add_argument("--version", action="version", version=f"fedshrink {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_table_commands(commands)
    return parser
