"""The command that lets habitat-lab find dejanav's agent."""

from pathlib import Path

import click


@click.command("habitat-path")
def habitat_path() -> None:
    """Print the folder to put on PYTHONPATH for habitat-lab's `dejanav_agent`."""
    click.echo(Path(__file__).parent.parent / "habitat" / "bridge")


COMMANDS = (habitat_path,)
