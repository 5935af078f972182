"""The command that runs a pipeline's detector on photos."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dejanav.cli import options
from dejanav.cli.terminal import print_json, print_table, progress
from dejanav.core.errors import InputError

if TYPE_CHECKING:
    from dejanav.plugins.perception.detector import Detector

#: Recall and precision on photos of homes are both near 0.8 at this score.
THRESHOLD = 0.6


@click.command()
@click.argument("photos", metavar="PHOTO...", nargs=-1, required=True, type=click.Path())
@click.option("--out", type=options.PATH, metavar="DIR", help="A new folder for annotated copies.")
@click.option("--find", "names", multiple=True, metavar="NAME", help="Look for this as well.")
@click.option(
    "--threshold", type=click.FloatRange(0, 1), default=THRESHOLD, help="The least score."
)
@click.option("--pipeline", default="vision", help="Gives the detector and the category names.")
@options.overrides
@options.as_json
def detect(
    photos: tuple[str, ...],
    out: Path | None,
    names: tuple[str, ...],
    threshold: float,
    pipeline: str,
    overrides: tuple[str, ...],
    as_json: bool,
) -> None:
    """Find objects in PNG or JPEG photos, as the robot would."""
    from dejanav.core.files import require_unused
    from dejanav.plugins.perception.photos import annotated, read_photo

    if out:
        require_unused(out)
    for photo in photos:  # So that a wrong name is reported before the models are loaded.
        read_photo(Path(photo))
    detector, rows = _detector(pipeline, overrides, names), list[dict[str, Any]]()
    with progress("photos") as advance:
        for number, photo in enumerate(photos, 1):
            color = read_photo(Path(photo))
            found = [
                {"category": name, "score": round(score, 3), "box": [round(x, 4) for x in box]}
                for name, score, box, _ in detector.find(color)
                if score >= threshold
            ]
            rows += [{"file": photo, **one} for one in found]
            if out:
                out.mkdir(parents=True, exist_ok=True)
                annotated(color, found).save(out / f"{number}-{Path(photo).stem}.jpg", quality=90)
            advance(number, len(photos))
    if as_json:
        print_json(rows)
    else:
        header = ["file", "category", "score", "left", "top", "right", "bottom"]
        cells = [
            [row["file"], row["category"], *(f"{x:.2f}" for x in (row["score"], *row["box"]))]
            for row in rows
        ]
        print_table(f"Objects found: {len(rows)}", header, cells)


def _detector(source: str, overrides: tuple[str, ...], names: tuple[str, ...]) -> "Detector":
    from dejanav.core.pipeline import load_pipeline

    pipeline = load_pipeline(source, overrides)  # This names the extra, if torch is missing.
    from dejanav.plugins.perception.detector import Detector

    plugin = pipeline.perception  # It may wrap the detector, as `dinov2` does.
    plugin = plugin and getattr(plugin.options, "objects", plugin)
    if not isinstance(plugin, Detector):
        raise InputError(f"{source}: its perception has no 'detector'")
    plugin.load(pipeline.vocabulary, *names)
    return plugin


COMMANDS = (detect,)
