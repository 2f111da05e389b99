"""Lists options under headings in `--help`, for the commands that have dozens."""

import click

# An option that is in none of these is listed first.
_GROUPS = {
    "Reading the graph": "--hardware --profile --dim --force --estimate-modes --duration-from",
    "What a plan may use": "--for --streams --capacity --order --core-limits --keep-streams --ignore-activations",
    "Searching": "--method --solver --time-limit --work-limit --workers --seed --within --robust --noise",
    "Several devices": (
        "--devices --objective --reserve-bytes --min-devices --group-layers --split-tensors --compression --codec-gb-s"
    ),
    "Fusing": "--fuse --fuse-launch-us --fuse-gb-s",
}


class GroupedHelpCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        title_of = {flag: title for title, flags in _GROUPS.items() for flag in flags.split()}
        rows: dict[str, list[tuple[str, str]]] = {title: [] for title in ("Options", *_GROUPS)}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (row := option.get_help_record(ctx)):
                rows[title_of.get(option.opts[0], "Options")].append(row)
        for title, listed in rows.items():
            if listed:
                with formatter.section(title):
                    formatter.write_dl(listed)
