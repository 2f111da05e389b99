"""`streamplan completion`: prints the script that sets up completion in a shell."""

import click

from streamplan.cli.shells import SHELLS


@click.command()
@click.argument("shell", type=click.Choice(list(SHELLS)))
def completion(shell: str) -> None:
    """Print the script that makes Tab complete in a shell.

    \b
    bash, in ~/.bashrc:  eval "$(streamplan completion bash)"
    zsh, in ~/.zshrc:    eval "$(streamplan completion zsh)"    (after compinit)
    fish, once:          streamplan completion fish > ~/.config/fish/completions/streamplan.fish
    """
    commands = click.get_current_context().find_root().command
    click.echo(SHELLS[shell](commands, {}, "streamplan", "_STREAMPLAN_COMPLETE").source().encode(), nl=False)
