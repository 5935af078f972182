"""The oven story: a first visit, a restart, and later visits, in a generated house."""

from pathlib import Path

from dejanav.core.files import require_unused
from dejanav.core.pipeline import load_pipeline
from dejanav.core.types.episode import Episode
from dejanav.experiments.analysis.arms import Analysis, Arm
from dejanav.experiments.analysis.tables import Table
from dejanav.experiments.episodes.sampling import draw_episodes
from dejanav.experiments.episodes.suite import Suite
from dejanav.experiments.execution.run import Run, RunResult
from dejanav.experiments.execution.scheduler import Progress, complete, open_workers
from dejanav.experiments.report.animation import Animation
from dejanav.experiments.report.page import finish_with_report, write_report

#: The default house is the first of the ten that benchmarks/demo.py plays the story in.
HOUSE, VISITS = "generated:1:8", 5
#: What its first run compiles, as benchmarks/demo_kernels.py lists it.
KERNELS = Path(__file__).with_name("demo_kernels.txt")


def story_episodes(house: str) -> list[Episode]:
    """Visits to a house that all seek the oven, each from a new spot at least 7 m from it."""
    drawn = draw_episodes([house], VISITS, goals=["oven"], min_distance=7)
    return [episode.model_copy(update={"id": f"house/{episode.visit}"}) for episode in drawn]


def run_demo(out: Path, progress: Progress | None = None, house: str = HOUSE) -> Table:
    """Play the visits with and without memory, write ``report.html``, and return the story."""
    require_unused(out)
    if progress:
        progress(0, 2 * VISITS)
    suite = Suite(story_episodes(house))
    film = Animation(
        {
            "house/1": "Visit 1: a new house. Where is the oven?",
            "house/2": "Visit 2: restarted, somewhere else in the house",
        }
    )
    with load_pipeline("default") as pipeline:
        remembering = Run(pipeline, suite, out, 0, "incremental", None)
        forgetting = Run(pipeline, suite, out / "no-memory", 0, "off", None)
        try:
            remembering.begin()
            for visit in range(VISITS):
                # A restart: new plugins, which know only what the store on disk tells them.
                with open_workers(1, None, [film]) as robot:
                    remembering.record(visit, robot.submit(remembering.job(visit)).result())
                if progress:
                    progress(visit + 1, 2 * VISITS)
            forgetting.begin()
            # With nothing yet in the store, the first visit was one without memory as well.
            forgetting.record(0, remembering.results[0] | {"model": None})
            with open_workers(1, None) as robot:
                complete([forgetting], robot, progress, before=VISITS)
        finally:
            remembering.release()
            forgetting.release()

    with_memory, without = remembering.finish(), finish_with_report(forgetting, "no memory")
    story, animation = _story(with_memory, without), film.gif()
    analysis = Analysis(suite.episodes, [Arm("memory", [with_memory]), Arm("no memory", [without])])
    (out / "demo.gif").write_bytes(animation)
    write_report(
        out / "report.html",
        "find the oven",
        analysis,
        suite.plans,
        remembering.store,
        animation,
        story,
    )
    return story


def _story(with_memory: RunResult, without: RunResult) -> Table:
    rows = [
        [
            "1" if visit == 1 else f"{visit}, restarted",
            "no" if ours["relocalized_at"] is None else f"at step {ours['relocalized_at']}",
            ours["outcome"],
            *(f"{meters:.1f} m" for meters in (ours["shortest_path"], ours["path_length"])),
            f"{theirs['path_length']:.1f} m",
            f"{ours['spl']:.2f}",
        ]
        for visit, (ours, theirs) in enumerate(
            zip(with_memory.episodes, without.episodes, strict=True), 1
        )
    ]
    header = ["visit", "recognized", "outcome", "shortest", "driven", "no memory", "SPL"]
    return Table("story", "Find the oven, from a new spot each time", header, rows)
