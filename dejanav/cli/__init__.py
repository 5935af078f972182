"""The ``dejanav`` command. Each subcommand imports what it needs only when it runs."""

import atexit
import gc
import logging
import os
from typing import Any

import click

from dejanav.cli import (
    assistant,
    detect,
    doctor,
    experiments,
    habitat,
    memory,
    plugins,
    replay,
    ros,
    serve,
    training,
    words,
)
from dejanav.core.errors import InputError
from dejanav.core.garbage import seldom_collected


class _Mistake(click.ClickException):
    """A mistake in what the user supplied, shown without a traceback."""

    exit_code = 2


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (InputError, OSError) as error:
            raise _Mistake(str(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="dejanav")
def main() -> None:
    """Exploration and object-goal navigation with a memory that lasts."""
    # The arrays are small, so more threads only spin. --workers is the way to use more cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    click.get_current_context().with_resource(seldom_collected())
    atexit.register(gc.freeze)  # Or the garbage collector would walk the libraries once more.
    logging.basicConfig(format="Warning: %(message)s")


for _module in (
    experiments,
    plugins,
    memory,
    assistant,
    words,
    replay,
    detect,
    ros,
    serve,
    doctor,
    habitat,
    training,
):
    for _command in _module.COMMANDS:
        main.add_command(_command)
