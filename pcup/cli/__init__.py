"""The `pcup` command. Each subcommand imports its heavy modules only when it runs."""

import click

from pcup.cli.eval import evaluate
from pcup.cli.example import example
from pcup.cli.info import info
from pcup.cli.messages import Group
from pcup.cli.models import models
from pcup.cli.prepare import prepare
from pcup.cli.train import train
from pcup.cli.upsample import upsample
from pcup.cli.view import view


@click.group(cls=Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="pcup")
def main() -> None:
    """Make sparse point clouds dense.

    \b
    Examples:
      pcup example scan.ply
      pcup upsample scan.ply -r 4 -o dense.ply
      pcup info dense.ply
      pcup eval --holdout scan.ply
    """


for command in (upsample, evaluate, train, prepare, view, info, models, example):
    main.add_command(command)
