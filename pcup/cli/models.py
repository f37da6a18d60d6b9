"""`pcup models`."""

import math

import click

from pcup.models.bundled import BUNDLED, DEFAULT, find_checkpoint


@click.command()
def models() -> None:
    """List the bundled models."""
    from safetensors import safe_open

    click.echo(f"{'name':13}{'parameters':>10}")
    for name, purpose in BUNDLED.items():
        with safe_open(find_checkpoint(name), "numpy") as file:
            parameters = sum(math.prod(file.get_slice(key).get_shape()) for key in file.keys())  # noqa: SIM118
        click.echo(f"{name:13}{parameters:>10,}  {purpose}{' (default)' * (name == DEFAULT)}")
