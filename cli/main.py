"""The command group, and how errors and Ctrl-C end a command."""

import atexit
import contextlib
import gc
import os
import re
import shlex
import signal
import subprocess
import sys
import warnings
from typing import Any

import click
import cloup

import spacefill
from spacefill.base.checks import Notice

from . import convert, mapping, measure, plot, study, sweep, train
from .progress import announce_compiling

OPTION_FOR = {"overwrite": "force", "rng": "seed"}  # Arguments whose option has another name.


class Failure(click.ClickException):
    exit_code = 2

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(message.split()))


def in_flags(message: object, command: click.Command | None) -> str:
    """`message` with the library's arguments, such as `skip=1`, as the command's options."""
    options = {p.name: p for p in (command.params if command else ()) if p.opts[0][0] == "-"}

    def flag(match: re.Match[str]) -> str:
        name, value = match.groups()
        option = options.get(name) or options.get(OPTION_FOR.get(name, name))
        if option is None:
            return match[0]
        if value == "False" and option.secondary_opts:
            return option.secondary_opts[0]
        return option.opts[0] if value in (None, "True") else f"{option.opts[0]} {value}"

    return re.sub(r"`(\w+)(?:=([^`]+))?`", flag, str(message))


def resume_command(path: object) -> str:
    name = f"./{path}" if str(path).startswith("-") else str(path)
    quote = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return quote(["spacefill", "resume", name])


class Commands(cloup.Group):
    """Turns bad input and warnings into one line each, and Ctrl-C into exit code 130."""

    def parse_args(self, context: click.Context, words: list[str]) -> list[str]:
        try:
            return super().parse_args(context, words)
        except click.NoSuchOption as error:
            raise Failure(error.format_message()) from None

    def invoke(self, context: click.Context) -> Any:
        def worded(message: object) -> str:
            return in_flags(message, self.commands.get(context.invoked_subcommand or ""))

        def show_warning(message: object, *origin: Any, **more: Any) -> None:
            with contextlib.suppress(OSError):  # A lost terminal must not end a run.
                click.echo(f"Note: {worded(message)}", err=True)

        try:
            with warnings.catch_warnings():
                warnings.simplefilter("default", Notice)
                warnings.showwarning = show_warning
                return super().invoke(context)
        except click.UsageError as error:
            raise Failure(error.format_message()) from None
        except BrokenPipeError:
            raise  # click ends quietly when a reader such as `head` leaves.
        except OSError as error:
            named = error.filename and error.strerror
            text = f"{error.filename}: {error.strerror}" if named else worded(error)
            raise Failure(text) from None
        except (ValueError, ImportError, MemoryError) as error:
            raise Failure(worded(error) or "out of memory") from None
        except KeyboardInterrupt as stop:
            path = getattr(stop, "path", None)
            hint = f" Continue with: {resume_command(path)}" if path else ""
            with contextlib.suppress(OSError):
                click.echo(f"Interrupted.{hint}", err=True)
            sys.exit(130)


@cloup.group(
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(spacefill.__version__, prog_name="spacefill")
def commands() -> None:
    """Measure and maximise how well a small MLP's outputs fill their space.

    SF is the expected distance from a random target to the nearest of n outputs. Lower is better.
    """
    announce_compiling()


commands.section("Train", *train.COMMANDS, train.resume)
commands.section("Measure and draw", measure.sf, measure.bound, plot.plot, plot.animate)
commands.section("Use a network", mapping.apply, mapping.sample, convert.convert)
commands.section("Run experiments", sweep.sweep, study.study)


def stop_on_signals() -> None:
    """Make a job scheduler's SIGTERM and a closed terminal's SIGHUP checkpoint, as Ctrl-C does."""
    numbers = [signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        numbers.append(signal.SIGHUP)
    terminals = [descriptor for descriptor in (1, 2) if os.isatty(descriptor)]

    def stop(number: int, frame: object) -> None:
        for each in numbers:  # A second signal often follows, and would interrupt the checkpoint.
            signal.signal(each, lambda *_: None)
        for descriptor in terminals:
            if not os.isatty(descriptor):  # It has closed, and any write to it would fail.
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        raise KeyboardInterrupt

    for number in numbers:
        signal.signal(number, stop)


def main() -> None:
    atexit.register(gc.freeze)  # Collecting numba's objects at exit takes a tenth of a second.
    stop_on_signals()
    commands(prog_name="spacefill")
