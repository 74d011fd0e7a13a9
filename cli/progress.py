"""Progress on stderr: a bar on a terminal, and plain lines in a log."""

import contextlib
import logging
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

import click

LOG_SECONDS = 3.0


class _Log:
    """Lines on stderr, and when the last one was written."""

    written = 0.0

    @classmethod
    def say(cls, text: str) -> None:
        cls.written = time.monotonic()
        with contextlib.suppress(OSError):  # A log that has gone away must not end a run.
            click.echo(text, err=True)

    @classmethod
    def silence(cls) -> float:
        return time.monotonic() - cls.written


class _CompileNotice(logging.Handler):
    """Says once that kernels are compiling. A warning about the cache is shown word for word."""

    shown = logging.NOTSET

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno > self.shown:
            self.shown = record.levelno
            usual = "Compiling kernels for this job; later runs start at once."
            _Log.say(usual if record.levelno < logging.WARNING else record.getMessage())


@contextlib.contextmanager
def _heartbeat() -> Iterator[None]:
    """Keep a log alive through work that reports no progress, such as compiling or reading."""
    began = _Log.written = time.monotonic()
    finished = threading.Event()

    def beat() -> None:
        while not finished.wait(LOG_SECONDS / 6):
            if _Log.silence() > 1.5 * LOG_SECONDS:
                _Log.say(f"working, {time.monotonic() - began:.0f} s so far")

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


def announce_compiling() -> None:
    """Make the running command say when it compiles, and keep its log alive while it works."""
    log = logging.getLogger("spacefill.compile")
    log.setLevel(logging.INFO)
    log.handlers, log.propagate = [_CompileNotice()], False
    if not sys.stderr.isatty():
        click.get_current_context().with_resource(_heartbeat())


class Display:
    """Shows how far a job is, once it has taken `delay` seconds. It can be a trainer's callback."""

    def __init__(self, delay: float = 0.0) -> None:
        self._bar: Any = None
        self._first: tuple[int, float] | None = None
        self._due = time.monotonic() + delay if delay else 0.0
        self._done, self._shown = 0, False

    def __enter__(self) -> "Display":
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def __call__(self, progress: Any) -> None:
        score = f"loss {progress.loss:.4g}" if progress.sf is None else f"SF {progress.sf:.4g}"
        self.show(progress.step, progress.steps, progress.unit, score)

    def show(self, done: int, total: int, unit: str, note: str = "") -> None:
        now = time.monotonic()
        if self._first is None or done < self._done:  # A second job starts the count again.
            self._first = done, now
        self._done, advanced, spent = done, done - self._first[0], now - self._first[1]
        if self._due and not self._shown and (now < self._due or done >= total):
            return
        if sys.stderr.isatty():
            self._draw(done, total, unit, note)
        elif not self._shown or done >= total or _Log.silence() >= LOG_SECONDS:
            left = f"{(total - done) * spent / advanced:.0f} s left" if advanced else ""
            parts = f"{unit} {done}/{total}", note, left if done < total else ""
            _Log.say("  ".join(filter(None, parts)))
        self._shown = True

    def _draw(self, done: int, total: int, unit: str, note: str) -> None:
        if self._bar is None:
            from tqdm import tqdm

            layout = "{unit} {n_fmt}/{total_fmt} |{bar}| {remaining} left{postfix}"
            self._bar = tqdm(total=total, initial=done, unit=unit, bar_format=layout, leave=False)
        self._bar.total = total
        self._bar.set_postfix_str(note, refresh=False)
        self._bar.update(done - self._bar.n)
