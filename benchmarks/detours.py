"""Where the default pipeline loses SPL on objectnav, by cause.

python benchmarks/detours.py [OUT]
"""

from collections import Counter

from common import SHARED, scratch

import dejanav
from dejanav import ObjectGoal

#: Steps and turns of fixed size, and the margin around obstacles, add about this share to a way.
GRAIN = 0.12


class Causes:
    """Splits each episode's loss at the moment that the goal first shows in the agent's map."""

    def __init__(self):
        self.losses = {"visits 1 to 5": Counter(), "visits 6 to 10": Counter()}

    @dejanav.hookimpl
    def dejanav_episode_started(self, truth):
        self.driven, self.last, self.found = 0.0, truth.pose, None

    @dejanav.hookimpl
    def dejanav_step(self, episode, situation, truth):
        self.driven, self.last = self.driven + self.last.distance(truth.pose), truth.pose
        known = [item for item in situation.world.believed if item.category == episode.goal]
        if known and not self.found:
            rest = truth.distance(ObjectGoal(category=episode.goal), truth.pose)
            self.found = self.driven, rest, any(item.last_seen < 0 for item in known)

    @dejanav.hookimpl
    def dejanav_episode_finished(self, episode, result):
        losses = self.losses["visits 6 to 10" if episode.visit > 5 else "visits 1 to 5"]
        if not result["success"]:
            losses[result["outcome"]] += 1
            return
        driven, rest, remembered = self.found
        before = max(driven + rest - result["shortest_path"], 0)
        after = max(result["path_length"] - driven - rest, 0)
        parts = {
            "not yet recognized" if remembered else "searching": before,
            "steps and margins": min(after, GRAIN * rest),
            "a farther instance or a longer way": max(after - GRAIN * rest, 0),
        }
        for cause, meters in parts.items():
            losses[cause] += (1 - result["spl"]) * meters / max(before + after, 1e-9)


if __name__ == "__main__":
    causes = Causes()
    with scratch() as out:
        run = dejanav.run(
            "default", SHARED / "episodes/objectnav.jsonl", out=out, observers=[causes]
        )
    for visits, losses in causes.losses.items():
        print(
            visits,
            {cause: round(2 * v / len(run.episodes), 3) for cause, v in losses.most_common()},
        )
