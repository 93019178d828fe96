"""The arguments and messages of the ``bayestext`` command. ``--help`` imports no library."""

import argparse
import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn


def _number(kind: type, low: float, high: float, expected: str) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            if low < kind(text) < high:
                return kind(text)
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"expected {expected}, not {text!r}")

    return parse


def _path(text: str) -> Path:
    return Path(text).expanduser()


_FILE: dict[str, Any] = {"type": _path, "metavar": "FILE"}
_SHARE = {"type": _number(float, 0, 1, "a share between 0 and 1, such as 0.05"), "metavar": "P"}
_COUNT = {"type": _number(int, 0, float("inf"), "a whole number above 0"), "metavar": "N"}
_ARGUMENTS: dict[str, dict[str, Any]] = {
    "MODEL": {"type": _path, "help": "a file written by train"},
    "FILE": {"type": _path, "help": "a CSV, TSV, xlsx, JSON Lines or fastText file"},
    "--text": {"metavar": "COLUMN", "help": "the column of texts (default: the model's, or text)"},
    "--labels": {
        "metavar": "COLUMN",
        "nargs": "+",
        "action": "extend",
        "help": "one column, or several, top level first (default: the model's, or label)",
    },
    "--encoder": {
        "metavar": "NAME",
        "help": "use the meaning of texts as well as their words: minilm, a hub name or a folder",
    },
    "--classes": _FILE | {"help": "every class, in the label columns, and perhaps a description"},
    "--unlabelled": _FILE | {"help": "texts with no label, to learn from as well"},
    "--max-error": _SHARE | {"help": "add a route, with at most this share of the routed wrong"},
    "--calibration": _FILE | {"help": "for --max-error: labelled texts that train has not seen"},
    "--sample": _FILE | {"help": "a random sample of FILE's texts, labelled"},
    "--probability": _SHARE | {"default": 0.9, "help": "of each interval (default: 0.9)"},
    "-n": _COUNT | {"default": 20, "help": "how many texts to list (default: 20)"},
    "--sheet": {"metavar": "NAME", "help": "FILE's sheet, if several have these columns"},
    "--encoding": {
        "metavar": "NAME",
        "default": "utf-8",
        "help": "of the text files, such as cp1252 or utf-16 (default: utf-8)",
    },
    "--seed": {
        "type": _number(int, -1, 2**32, "a whole number from 0"),
        "metavar": "N",
        "default": 0,
        "help": "of the random choices (default: 0)",
    },
}
_LEARNING = "FILE --encoder --classes --unlabelled"
# Each command's purpose, its own arguments, and an example.
_COMMANDS = {
    "train": (
        "fit a model to labelled texts, score it, and save it",
        _LEARNING,
        "tickets.xlsx --text Message --labels Team Topic -o model",
    ),
    "predict": (
        "add a predicted label and its probability to each row",
        "MODEL FILE --max-error --calibration",
        "model new.csv -o labelled.xlsx",
    ),
    "check": (
        "cross-validate, and list the labels most likely to be wrong",
        _LEARNING + " -n",
        "tickets.xlsx --text Message --labels Team Topic",
    ),
    "suggest": (
        "pick the texts that are most worth labelling next",
        "MODEL FILE -n",
        "model pool.csv -n 200 -o to-label.xlsx",
    ),
    "shares": (
        "estimate each class's share of some texts, with an interval",
        "MODEL FILE --sample --probability",
        "model month.csv",
    ),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"bayestext: error: {message}. See {self.prog} --help.\n")


def _parser() -> argparse.ArgumentParser:
    examples = {name: f"  bayestext {name} {entry[2]}" for name, entry in _COMMANDS.items()}
    output: dict[str, Any]
    layout: dict[str, Any] = {"formatter_class": argparse.RawDescriptionHelpFormatter}
    parser = _Parser(
        prog="bayestext",
        description="Classify the texts in a spreadsheet, with probabilities.",
        epilog="\n".join(["examples:", *examples.values(), "  bayestext train --help"]),
        **layout,
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (purpose, arguments, _) in _COMMANDS.items():
        command = commands.add_parser(
            name,
            help=purpose,
            description=purpose.capitalize() + ".",
            epilog="example:\n" + examples[name],
            allow_abbrev=False,
            **layout,
        )
        output = _FILE | {"help": "the .xlsx, .csv or .tsv file to write (default: print it)"}
        if name == "train":
            output |= {"help": "the file to save it in", "metavar": "MODEL", "required": True}
        command.add_argument("-o", "--output", **output)
        for flag in ["--text", "--labels", *arguments.split(), "--sheet", "--encoding", "--seed"]:
            if flag.startswith("-"):
                command.add_argument(flag, **_ARGUMENTS[flag])
            else:
                nargs: Any = "?" if name == "train" else None  # --classes may be enough
                command.add_argument(flag.lower(), metavar=flag, nargs=nargs, **_ARGUMENTS[flag])
    return parser


def _tell(kind: str, message: object) -> None:
    """Print the package's message as one line, with flags in place of Python's arguments."""
    names = "|".join(flag[2:].replace("-", "_") for flag in _ARGUMENTS if flag.startswith("--"))
    line = re.sub(
        rf"`({names})`|\b({names})=(?:'([\w-]+)')?",
        lambda m: "--" + (m[1] or f"{m[2]} ").replace("_", "-") + (m[3] or ""),
        " ".join(str(message).splitlines()),
    )
    print(f"bayestext: {kind}: {line}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, or the process's own, and return its exit status."""
    try:
        arguments = _parser().parse_args((sys.argv[1:] if argv is None else argv) or ["--help"])
    except SystemExit as stop:
        return int(stop.code or 0)
    try:
        from bayestext.cli import _commands

        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: _tell("warning", message)
            _commands.run(arguments)
        return 0
    except BrokenPipeError:  # as when the output is piped to head
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        _tell("stopped", "interrupted; no file is left half written.")
        return 130
    except (ValueError, OSError, ImportError, MemoryError) as error:
        _tell("error", str(error) or "Out of memory; try a smaller file.")
        return 1
