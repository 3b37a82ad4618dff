"""The commands and their flags."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence
from dataclasses import fields

from jittir.options import Options
from jittir.version import __version__

_SUMMARIES = {
    "compile": "write an object, a library, LLVM IR or assembly, and a C header",
    "show": "print the IR after any pass, a diff between passes, LLVM IR, assembly or an explanation",
    "run": "run on .npy files",
    "bench": "time on example arguments",
    "cache": "inspect or empty the disk cache",
}

_INPUT = "a TVMScript or MLIR file, - for standard input, or module:function or file.py:function"
_NEGATIVE = re.compile(r"-(\.?\d.*|inf(inity)?|nan)", re.IGNORECASE)
_SPECS = "for a Python function, one for each argument: 'u8[h,w,3]', 'f32' for a scalar, or a literal"


def read_flags(argv: Sequence[str]) -> argparse.Namespace:
    """Exits on bad usage. Beside the flags, `command` is the command and `subject` what errors are about."""
    if not argv or argv[0] not in _SUMMARIES:
        _overview().parse_args(argv)
    command = argv[0]
    parser = argparse.ArgumentParser(f"jittir {command}", description=_SUMMARIES[command], allow_abbrev=False)
    {"compile": _compile, "show": _show, "run": _run, "bench": _bench, "cache": _cache}[command](parser)
    # argparse takes -1.5 for a value, but -1e3 and -inf for flags unless they start with a space.
    words = [f" {word}" if _NEGATIVE.fullmatch(word) else word for word in argv[1:]]
    # Parsed apart from the overview, since subparsers do not let flags stand between positional arguments.
    flags = parser.parse_intermixed_args(words)
    flags.command, flags.subject = command, "jittir"
    return flags


def chosen_options(flags: argparse.Namespace) -> dict[str, object]:
    """The compile options that were given, as keyword arguments."""
    given = {field.name: getattr(flags, field.name) for field in fields(Options) if not field.metadata}
    return {name: value for name, value in given.items() if value is not None}


def _overview() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("jittir", description="A compiler for pad, tile and crop kernels.")
    parser.add_argument("--version", action="version", version=f"jittir {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in _SUMMARIES.items():
        commands.add_parser(name, help=summary)
    return parser


def _compile(parser: argparse.ArgumentParser) -> None:
    _program(parser, f"{_SPECS}. Further inputs go into the same output")
    parser.add_argument(
        "-o", "--output", required=True, metavar="FILE", help="the suffix picks the kind: .o .a .so .ll .s"
    )
    parser.add_argument(
        "--name", action="append", default=[], help="the C name; one for each input (default: its own)"
    )


def _show(parser: argparse.ArgumentParser) -> None:
    _program(parser, _SPECS)
    views = parser.add_argument_group("what to show (default: the final IR)").add_mutually_exclusive_group()
    views.add_argument("--after", metavar="PASS", help="the IR after this pass; 'input' is before the first")
    views.add_argument(
        "--diff",
        nargs="?",
        const="",
        metavar="[FROM:]PASS",
        help="what a pass changed, what changed since FROM, or alone, what each pass changed",
    )
    views.add_argument("--llvm", action="store_true", help="LLVM IR")
    views.add_argument("--asm", action="store_true", help="assembly")
    views.add_argument("--explain", action="store_true", help="what the compiler made of the function")
    views.add_argument("--passes", action="store_true", help="the names of the passes")


def _run(parser: argparse.ArgumentParser) -> None:
    _program(parser, "a .npy file or a number for each parameter, in order or as NAME=VALUE", "ARGUMENT")
    parser.add_argument(
        "-o",
        "--output",
        action="append",
        default=[],
        metavar="FILE.npy",
        help="where to put a result; one for each (without any, results are printed)",
    )


def _bench(parser: argparse.ArgumentParser) -> None:
    from jittir.harness.command import add_arguments

    _program(parser, _SPECS)
    parser.add_argument("--size", action="append", default=[], metavar="NAME=N", help="a symbolic size")
    parser.add_argument(
        "--arg",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a scalar, or a .npy file for an array",
    )
    add_arguments(parser)


def _cache(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["info", "clear"], default="info")


def _program(parser: argparse.ArgumentParser, words: str, metavar: str = "SPEC") -> None:
    parser.add_argument("input", nargs="?", default="-", metavar="INPUT", help=_INPUT)
    parser.add_argument("words", nargs="*", default=[], metavar=metavar, help=words)
    parser.add_argument("--function", metavar="NAME", help="which of a text's functions (default: main)")
    parser.add_argument("--script-format", type=int, choices=[1], help="read TVMScript as 0.1.0 printed it")
    options = parser.add_argument_group("compile options")
    options.add_argument("--target", help="a CPU, a triple, or both: 'aarch64-linux-gnu neoverse-n1'")
    options.add_argument("--threads", type=int, metavar="N", help="the most threads that a call may use")
    for field in fields(Options):
        if isinstance(field.default, bool) and not field.metadata:
            options.add_argument(
                f"--{field.name.replace('_', '-')}",
                action=argparse.BooleanOptionalAction,
                help=f"{'on' if field.default else 'off'} by default",
            )
