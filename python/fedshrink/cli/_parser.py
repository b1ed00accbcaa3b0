"""The command's options."""

import argparse
import csv
import re
from typing import Any, Literal

from fedshrink import __version__

# The options that name further columns, with their sort. Each is passed on to `fit` under its name.
COLUMN_OPTIONS: dict[str, tuple[Literal["ids", "numbers", "either"], str]] = {
    "se": ("numbers", "where rows are means: the columns of their standard errors"),
    "mean_var": ("numbers", "where rows are means: the columns of their variances, as metafor's vi"),
    "counts": ("numbers", "where rows are means: the column, or columns, of their counts of records"),
    "std": ("numbers", "with --counts: the columns of the records' standard deviations"),
    "trials": ("numbers", "where values count events: the column of the numbers of trials"),
    "exposure": ("numbers", "where values count events: the column of the time at risk, or number expected"),
    "covariates": ("either", "columns that describe a whole group, and help to predict its mean"),
    "adjust": ("either", "columns that describe a record: estimate each group's mean at the overall mix"),
    "parent": ("ids", "the column of larger units, such as districts, in which the groups are nested"),
    "weights": ("numbers", "the column of survey weights"),
}


class _Once(argparse.Action):
    """Stores an option's value, and refuses a second, which would silently replace it."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        options: argparse.Namespace,
        value: Any,
        flag: str | None = None,
    ) -> None:
        given = vars(options).setdefault("given", set())
        if self.dest in given:
            raise argparse.ArgumentError(self, "may be given only once")
        given.add(self.dest)
        setattr(options, self.dest, value)


def split_names(text: str) -> list[str]:
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True), [])]


def _number_list(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected a number, or numbers parted by commas, not {text!r}"
        ) from None


def _numbers(text: str) -> float | list[float]:
    numbers = _number_list(text)
    return numbers if len(numbers) > 1 else numbers[0]


def _counts(text: str) -> list[int]:
    numbers = _number_list(text)
    # In 100,000 the comma would otherwise part two numbers.
    if not all(number.is_integer() and number > 0 for number in numbers) or re.search(r",0", text):
        raise argparse.ArgumentTypeError(f"expected whole numbers such as 5000 or 1e4,1e5, not {text!r}")
    return list(map(int, numbers))


def _count(text: str) -> int:
    if len(counts := _counts(text)) > 1:
        raise argparse.ArgumentTypeError(f"expected one number, not {text!r}")
    return counts[0]


def _level(text: str) -> float:
    level, *others = _number_list(text)
    if others or not 0 < level < 1:
        raise argparse.ArgumentTypeError(f"expected a number between 0 and 1, such as 0.9, not {text!r}")
    return level


def _command(commands: Any, name: str, run: str, summary: str) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
    )
    parser.register("action", None, _Once)
    parser.set_defaults(run=run)
    return parser


def _reading_options(parser: argparse.ArgumentParser, by: str, *, by_required: bool = False) -> None:
    parser.add_argument("--by", action="append", metavar="COLUMN", required=by_required, help=by)
    for name, (_, summary) in COLUMN_OPTIONS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", action="append", metavar="A,B", help=summary)
    parser.add_argument(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="the decimal mark, where the file leaves it open",
    )
    parser.add_argument("--encoding", metavar="NAME", help="the text's encoding, such as cp1250 or cp932")
    parser.add_argument("--sheet", metavar="NAME", help="the workbook's sheet to read")


def _table_options(parser: argparse.ArgumentParser, by: str, *, by_required: bool = False) -> None:
    parser.add_argument(
        "file",
        metavar="FILE",
        help="a table with a row for each record: CSV, a workbook, JSON, Parquet, ...; - for standard input",
    )
    _reading_options(parser, by, by_required=by_required)


def _model_options(parser: argparse.ArgumentParser, bits: float | None) -> None:
    parser.add_argument(
        "--values",
        action="append",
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
        "--caterpillar", metavar="P.png", help="draw the groups by name, in order of estimate"
    )
    parser.add_argument("--funnel", metavar="P.png", help="draw the local means against their precision")
    parser.add_argument(
        "--level", type=_level, default=0.95, metavar="L", help="of intervals and limits (default: 0.95)"
    )
    parser.add_argument(
        "--details", action="store_true", help="also give the columns center, shrinkage and prob_above"
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUT.csv",
        help="write every estimate, as .csv, .xlsx, .json, .parquet, ...; - for standard output",
    )


def _add_table_commands(commands: Any) -> None:
    estimate = _command(
        commands, "estimate", "_estimate:estimate", "estimate each group's means from one table"
    )
    _table_options(estimate, "the column of group ids; give several for their combinations", by_required=True)
    _model_options(estimate, bits=None)
    _estimator_option(estimate)
    estimate.add_argument(
        "--plan", metavar="PLAN.json", help="run the protocol under this plan, without a pilot"
    )
    estimate.add_argument("--check", action="store_true", help="also predict the gain over the local means")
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
    combine.add_argument(
        "--min-clients", type=int, default=2, metavar="M", help="fail with fewer usable clients (default: 2)"
    )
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


def _problem_options(parser: argparse.ArgumentParser) -> None:
    problems = ["personalized", "bernoulli", "gaussian", "distribution", "uniformity"]
    parser.add_argument(
        "--problem",
        choices=problems,
        default="personalized",
        help="the paper's by default, or one of the lecture's",
    )
    parser.add_argument(
        "--users", type=_counts, metavar="M", help="for the lecture's problems, one or several"
    )
    parser.add_argument("--dim", type=_count, metavar="D", help="coordinates, or symbols")
    parser.add_argument(
        "--bits",
        type=_number_list,
        metavar="B",
        help="personalized: payload bits a coordinate, one or several; others: bits a user",
    )
    parser.add_argument(
        "--target",
        type=float,
        metavar="R",
        help="find the bits that this regret needs, or the users for this risk",
    )
    parser.add_argument(
        "--radius", type=float, metavar="D", help="the most size of a mean's coordinate (default: 1)"
    )
    parser.add_argument("--sample-var", type=float, metavar="V", help="one sample's variance (default: 1)")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--plot", metavar="P.png", help="draw what is achieved against the lower bound")

    paper = parser.add_argument_group("the personalized problem")
    paper.add_argument("--samples", type=int, metavar="N", help="samples a user")
    paper.add_argument(
        "--scheme", type=split_names, metavar="NAME", help="own-sample, paper, or own-sample,paper"
    )
    paper.add_argument("--population-var", type=float, metavar="V", help="of true means (default: 1)")
    paper.add_argument("--max-population-var", type=float, metavar="V", help="the most to allow for")
    paper.add_argument("--known-variance", action="store_true", default=None, help="users know it")
    paper.add_argument("--one-round", action="store_true", default=None, help="no stages: all send at once")
    paper.add_argument("--block", type=int, metavar="B", help="coordinates searched together")

    lecture = parser.add_argument_group("the lecture's problems")
    lecture.add_argument("--epsilon", type=float, metavar="EPS", help="local privacy, in place of --bits")
    lecture.add_argument(
        "--within",
        choices=["private-coins", "public-coins", "sequential", "blackboard"],
        help="the widest class of protocol to choose from",
    )
    lecture.add_argument("--distance", type=float, metavar="TV", help="from the uniform law (default: 0.1)")


def _add_theory_commands(commands: Any) -> None:
    simulate = _command(
        commands,
        "simulate",
        "_simulate:simulate",
        "measure regret or risk by Monte Carlo, through real bytes",
    )
    _problem_options(simulate)
    simulate.add_argument("--trials", type=int, default=100, metavar="T", help="(default: 100)")
    simulate.add_argument("--seed", type=int, default=0, metavar="S", help="(default: 0)")
    where = simulate.add_mutually_exclusive_group()
    where.add_argument("--workers", type=int, default=1, metavar="N", help="processes to share the trials")
    where.add_argument("--scheduler", metavar="ADDRESS", help="run the trials on this Dask cluster")
    _problem_options(
        _command(commands, "bounds", "_bounds:evaluate", "evaluate the bounds, and what meets them")
    )


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fedshrink", description="Personalised mean estimates for many clients, at a few bits each."
    )
    parser.add_argument("--version", action="version", version=f"fedshrink {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_table_commands(commands)
    _add_theory_commands(commands)
    return parser
