"""Progress on stderr: a bar on a terminal, and plain lines in a log."""

import logging
import sys
import time
from typing import Any

import click

LOG_SECONDS = 5.0


class _CompileNotice(logging.Handler):
    shown = False

    def emit(self, record: logging.LogRecord) -> None:
        if not self.shown:
            self.shown = True
            click.echo("Compiling kernels for this machine; later runs start at once.", err=True)


def announce_compiling() -> None:
    log = logging.getLogger("spacefill.compile")
    log.setLevel(logging.INFO)
    log.handlers, log.propagate = [_CompileNotice()], False


class Display:
    """Shows how far a job is. It can serve as a trainer's callback."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._first: tuple[int, float] | None = None
        self._logged = 0.0

    def __enter__(self) -> "Display":
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def __call__(self, progress: Any) -> None:
        score = f"loss {progress.loss:.4g}" if progress.sf is None else f"SF {progress.sf:.4g}"
        self.show(progress.step, progress.steps, progress.unit, score)

    def show(self, done: int, total: int, unit: str, note: str = "") -> None:
        if sys.stderr.isatty():
            self._draw(done, total, unit, note)
            return
        now = time.monotonic()
        if self._first and done < total and now - self._logged < LOG_SECONDS:
            return
        self._first, self._logged = self._first or (done, now), now
        advanced, spent = done - self._first[0], now - self._first[1]
        left = (
            f"{(total - done) * spent / advanced:.0f} s left" if advanced and done < total else ""
        )
        click.echo("  ".join(filter(None, [f"{unit} {done}/{total}", note, left])), err=True)

    def _draw(self, done: int, total: int, unit: str, note: str) -> None:
        if self._bar is None:
            from tqdm import tqdm

            layout = "{unit} {n_fmt}/{total_fmt} |{bar}| {remaining} left{postfix}"
            self._bar = tqdm(total=total, initial=done, unit=unit, bar_format=layout, leave=False)
        self._bar.set_postfix_str(note, refresh=False)
        self._bar.update(done - self._bar.n)
