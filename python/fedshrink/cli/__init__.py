"""The `fedshrink` command. Each subcommand loads its own module, so that start-up stays short."""

import importlib
import os
import sys
from collections.abc import Sequence

from fedshrink._base.text import printable
from fedshrink.cli._parser import build_parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    module, function = options.run.split(":")
    try:
        getattr(importlib.import_module(f"fedshrink.cli.{module}"), function)(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
        cause = (
            f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error
        )
        print(f"fedshrink: {printable(cause) or type(error).__name__}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
