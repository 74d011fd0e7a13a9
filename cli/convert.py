"""The command that converts between file formats."""

from pathlib import Path
from typing import Any

import click
import cloup

import spacefill
from spacefill.base import files

from . import options as shared
from .report import describe_network, show

SUFFIXES = (".npz", ".safetensors")


@cloup.command()
@click.argument("source", metavar="IN", type=shared.EXISTING_FILE)
@click.argument("out", type=shared.FILE)
@click.option("--activation", help="Of the hidden layers, if IN does not record it.")
@click.option("--output-activation", help="Of the last layer, likewise; identity for none.")
@click.option(
    "--order", type=shared.parse_names, metavar="A,B",
    help="IN's layers from input to output, if their names and shapes do not tell.",
)  # fmt: skip
@shared.force
@shared.as_json
def convert(source: Path, out: Path, force: bool, as_json: bool, **described: Any) -> None:
    """Copy the network in IN to OUT. Each is an .npz or a .safetensors file.

    Only the network is copied, without the record of its training.
    """
    for path in (source, out):
        if path.suffix.lower() not in SUFFIXES:
            raise ValueError(
                f"{path} must end in {' or '.join(SUFFIXES)}; PyTorch can read and write the "
                "second with safetensors.torch"
            )
    files.check_writable(out, force)
    net = spacefill.load(source, **described)
    net.save(out, overwrite=force)
    facts, lines = describe_network(net)
    show(facts | {"out": out}, lines | {"saved": str(out)}, as_json)
