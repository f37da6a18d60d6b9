"""A command whose help lists its options by purpose."""

from typing import Any

import click


class GroupedCommand(click.Command):
    def __init__(self, *arguments: Any, groups: dict[str, str], **settings: Any):
        """`groups` has each heading, and the long names of the options under it."""
        super().__init__(*arguments, **settings)
        self.groups = groups

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records = {max(entry.opts, key=len): entry.get_help_record(ctx) for entry in self.get_params(ctx)}
        for heading, names in self.groups.items():
            with formatter.section(heading):
                formatter.write_dl([record for name in names.split() if (record := records[f"--{name}"])])
