"""A task plugin: it gives meaning to episodes whose "task" is its name."""

from dejanav import Episode, InputError, ObjectGoal, Task, Trace


class MyPlugin(Task):
    """Stop within 0.6 m of an object without having bumped into anything."""

    def goal(self, episode: Episode) -> ObjectGoal:
        if not isinstance(episode.goal, str):
            raise InputError('goal: expected a category, such as "oven"')
        return ObjectGoal(category=episode.goal, reach=0.6)

    def succeeded(self, trace: Trace) -> bool:
        return super().succeeded(trace) and trace.collisions == 0
