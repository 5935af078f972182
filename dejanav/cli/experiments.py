"""The commands that draw and play episodes."""

import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dejanav.cli import options, viewing
from dejanav.cli.terminal import counted, print_table, progress
from dejanav.core.errors import InputError, suggest

if TYPE_CHECKING:
    from dejanav.experiments.analysis.tables import Table


@click.command()
@click.option("--out", type=options.PATH, metavar="DIR", help="Default: a new dejanav-demo folder.")
@click.option("--house", metavar="SCENE", help="Another scene with an oven, such as generated:7:8.")
def demo(out: Path | None, house: str | None) -> None:
    """Find the oven, restart, and find it faster."""
    from dejanav.core.precompilation import precompiling
    from dejanav.experiments.demo import HOUSE, KERNELS, run_demo

    folders = (Path(f"dejanav-demo{'' if k == 1 else f'-{k}'}") for k in itertools.count(1))
    out = out or next(folder for folder in folders if not folder.exists())
    with progress() as advance, precompiling(KERNELS):
        story = run_demo(out, advance, house or HOUSE)
    _show([story], out)


@click.command()
@click.argument("pipeline")
@options.episodes
@options.out
@click.option("--memory", "store", type=options.STORE, help="A store. Default: a new one in --out.")
@click.option("--no-memory", is_flag=True, help="Remember nothing between episodes.")
@click.option(
    "--memory-mode",
    type=click.Choice(["off", "fixed", "incremental"], case_sensitive=False),
    help="Default: incremental. Fixed memory only reads its store.",
)
@options.building
@options.overrides
@click.option("--seed", type=int, default=0)
@options.workers
@options.ray
@click.option("--only", metavar="ID", help="Play this episode again, with the memory it had then.")
@viewing.record
@viewing.view
def run(no_memory: bool, memory_mode: Any, view: bool, **arguments: Any) -> None:
    """Play episodes with a pipeline: a YAML file or a shipped name."""
    from dejanav.experiments.analysis.arms import Analysis, Arm
    from dejanav.experiments.execution import single_run

    (mode,) = _modes(no_memory, memory_mode)
    with viewing.viewer(view) as viewer:
        with progress() as advance:
            result = single_run.run(memory=mode, viewer=viewer, progress=advance, **arguments)
        arm = Arm(Path(arguments["pipeline"]).stem, [result])
        tables = Analysis(result.played, [arm]).tables()
        shown = ("results", "outcomes", "causes", "stairs", "spl_by_visit")
        _show([table for table in tables if table.name in shown], result.out)


@click.command()
@click.argument("pipelines", nargs=-1, required=True)
@options.episodes
@options.out
@options.overrides
@click.option("--sweep", multiple=True, metavar="KEY.PATH=A,B", help="Try each of these values.")
@click.option("--seed", "first", type=int, default=0, help="The first seed.")
@click.option("--seeds", type=click.IntRange(1, 1000), default=1, help="How many seeds.")
@click.option("--no-memory", is_flag=True, help="Remember nothing between episodes.")
@click.option("--memory-mode", metavar="MODES", help="Any of off,fixed,incremental.")
@click.option("--memory", "store", type=options.STORE, help="The store that fixed memory reads.")
@options.workers
@options.ray
def compare(
    sweep: tuple[str, ...],
    first: int,
    seeds: int,
    no_memory: bool,
    memory_mode: str | None,
    **arguments: Any,
) -> None:
    """Compare pipelines, option values and memory modes on the same episodes."""
    from dejanav.core.config.documents import parse_yaml
    from dejanav.experiments.execution import comparison

    values = {}
    for text in sweep:
        key, equals, listed = text.partition("=")
        if not equals or key in values:
            raise InputError(f"--sweep {text}: expected KEY.PATH=A,B and each key only once")
        values[key] = parse_yaml(f"[{listed}]", f"--sweep {key}").data
    with progress() as advance:
        result = comparison.compare(
            sweep=values,
            seeds=range(first, first + seeds),
            memory=_modes(no_memory, memory_mode),
            progress=advance,
            **arguments,
        )
    _show(result.tables.values(), result.out)


@click.command()
@click.argument("scenes", nargs=-1, required=True)
@click.option("--out", type=options.PATH, required=True, metavar="FILE", help="A new file.")
@click.option("--count", type=click.IntRange(1, 100_000), default=10, help="Episodes per scene.")
@click.option(
    "--task",
    default="object",
    help="object, point, area, explore, instance, instruction, sequence, rescue, audio, detection "
    "or interaction; thing, place or multimodal for photos.",
)
@click.option("--goal", "goals", multiple=True, metavar="A,B", help="Categories or room types.")
@click.option("--min-distance", type=click.FloatRange(0), default=2.0, help="To the goal, in m.")
@click.option("--tour", is_flag=True, help="Begin with a visit that explores each scene.")
@click.option("--other-storey", is_flag=True, help="Start on a storey that has no such goal.")
@click.option("--teammates", type=click.IntRange(0, 15), default=0, help="Further robots.")
@click.option("--seed", type=click.IntRange(0), default=0)
def episodes(
    out: Path, goals: tuple[str, ...], task: str, teammates: int, **arguments: Any
) -> None:
    """Draw reachable episodes for scenes: files, or generated:SEED[:ROOMS[:STOREYS]]."""
    from dejanav.experiments.episodes.files import write_episodes
    from dejanav.experiments.episodes.photos import PHOTO_TASKS, photograph
    from dejanav.experiments.episodes.sampling import TASKS, draw_episodes
    from dejanav.experiments.episodes.teams import with_team

    if out.exists():
        raise InputError(f"{out}: already exists; choose another --out")
    names = [name for listed in goals for name in listed.split(",")]
    task, drawn_as = task.lower(), {**PHOTO_TASKS, "rescue": "explore"}
    if task not in (known := (*TASKS, *drawn_as)):
        raise InputError(f"episodes cannot be drawn for the task '{task}'. {suggest(task, known)}")
    drawn = draw_episodes(goals=names, task=drawn_as.get(task, task), **arguments)
    if teammates or task == "rescue":
        drawn = with_team(drawn, teammates, rescue=task == "rescue", seed=arguments["seed"])
    if task in PHOTO_TASKS:
        drawn = photograph(drawn, out.with_name(f"{out.stem}-photos"), arguments["seed"])
    write_episodes(drawn, out)
    click.echo(f"Wrote {counted(drawn, 'episode')} to {out}")


def _modes(no_memory: bool, listed: str | None) -> list[Any]:
    from dejanav.experiments.execution.run import MEMORY_MODES

    if no_memory and listed:
        raise InputError("give either --no-memory or --memory-mode")
    modes = (listed or ("off" if no_memory else "incremental")).lower().replace(" ", "").split(",")
    if not set(modes) <= set(MEMORY_MODES):
        raise InputError(f"--memory-mode {listed}: expected any of {','.join(MEMORY_MODES)}")
    return modes


def _show(tables: "Iterable[Table]", out: Path) -> None:
    for table in tables:
        print_table(table.title, table.header, table.text())
    click.echo(f"Report: {out / 'report.html'}")


COMMANDS = (demo, run, compare, episodes)
