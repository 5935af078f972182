"""The commands that look into and look after a store."""

import json
from dataclasses import asdict, astuple, fields
from pathlib import Path

import click

from dejanav.cli import options
from dejanav.cli.terminal import print_table

store_path = click.argument("path", type=options.PATH)


@click.group()
def memory() -> None:
    """Look into and look after a store."""


@memory.command("list")
@store_path
@options.as_json
def list_models(path: Path, as_json: bool) -> None:
    """List the stored models."""
    from dejanav.memory.store import ModelSummary, Store

    with Store(path) as store:
        models = store.models()
    if as_json:
        click.echo(json.dumps([asdict(model) for model in models], indent=2))
    else:
        header = [field.name for field in fields(ModelSummary)]
        print_table(str(path), header, [astuple(model) for model in models])


@memory.command()
@store_path
def verify(path: Path) -> None:
    """Read everything; exit 0 only if the store is whole."""
    from dejanav.memory.store import Store

    with Store(path) as store:
        store.verify()
        click.echo(f"{path}: whole, with {len(store.models())} models")


COMMANDS = (memory,)
