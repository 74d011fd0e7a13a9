"""The command group, and how errors and Ctrl-C end a command."""

import shlex
import signal
import sys
from typing import Any

import click

import spacefill

from . import convert, mapping, measure, plot, study, sweep, train
from .progress import announce_compiling


class Failure(click.ClickException):
    exit_code = 2

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(message.split()))


class Commands(click.Group):
    """Turns bad input into one line, and Ctrl-C into exit code 130."""

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except click.UsageError as error:
            raise Failure(error.format_message()) from None
        except BrokenPipeError:
            raise  # click ends quietly when a reader such as `head` leaves.
        except OSError as error:
            named = error.filename and error.strerror
            raise Failure(f"{error.filename}: {error.strerror}" if named else str(error)) from None
        except (ValueError, ImportError, MemoryError) as error:
            raise Failure(str(error) or "out of memory") from None
        except KeyboardInterrupt as stop:
            path = getattr(stop, "path", None)
            hint = f" Continue with: spacefill resume {shlex.quote(str(path))}" if path else ""
            click.echo(f"Interrupted.{hint}", err=True)
            sys.exit(130)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(spacefill.__version__, prog_name="spacefill")
def commands() -> None:
    """Measure and maximise how well a small MLP's outputs fill their space.

    SF is the expected distance from a random target to the nearest of n outputs. Lower is better.
    """
    announce_compiling()


for command in (
    train.ga, train.gd, train.gaussianize, train.resume,
    plot.plot, plot.animate, convert.convert,
    study.study, sweep.sweep,
    measure.sf, measure.bound, mapping.apply, mapping.sample,
):  # fmt: skip
    commands.add_command(command)


def main() -> None:
    # A job scheduler's stop signal gets a checkpoint too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    commands(prog_name="spacefill")
