"""A pipeline: one plugin for each stage, checked against each other."""

import logging
from collections.abc import Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dejanav.core import interfaces as kinds
from dejanav.core.config.builder import Assembler, option_error
from dejanav.core.config.documents import Document, Keys
from dejanav.core.config.language_model import LanguageModel
from dejanav.core.config.loader import Overrides, compose
from dejanav.core.config.team import TeamSettings
from dejanav.core.errors import InputError
from dejanav.core.host import Host, installed_host
from dejanav.core.types.body import Body
from dejanav.core.types.episode import Episode
from dejanav.core.types.goals import Goal
from dejanav.core.types.vocabulary import Vocabulary

log = logging.getLogger(__name__)

_Kind = TypeVar("_Kind", bound=kinds.Plugin)


#: The policy and the coordinator of a pipeline that names none.
DEFAULT_POLICY, DEFAULT_COORDINATOR = "standard", "assignment"
#: The default step limits: Habitat's, and the same 500 seconds of velocity commands at 10 Hz.
MAX_STEPS, MAX_VELOCITY_STEPS = 500, 5000


class Layout(BaseModel):
    """The top-level keys of a pipeline file."""

    model_config = ConfigDict(extra="forbid")

    extends: str | None = Field(None, description="A shipped pipeline or a file to start from")
    environment: Any = None
    perception: Any = None
    localization: Any = None
    mapping: Any = None
    memory: Any = None
    policy: Any = None
    exploration: Any = None
    navigation: Any = None
    end_to_end: Any = None
    coordinator: Any = None
    team: TeamSettings = Field(TeamSettings(), description="How teammates keep in touch")
    metrics: list[Any] = Field([], description="Metric plugins, beside the standard fields")
    tasks: dict[str, Any] = Field({}, description="Task plugins, by the name that episodes use")
    vocabulary: dict[str, list[str] | str] = Field({}, description="Names and their synonyms")
    language_model: LanguageModel | None = Field(
        None, description="Reads goals in words. By default a grammar does, offline"
    )
    max_steps: int | None = Field(
        None, ge=0, description="0 for no limit. Default: 500, or 5000 under velocity control"
    )


@dataclass(frozen=True)
class Robot:
    """A body and what it gives, for a pipeline that is fed observations from outside."""

    body: Body
    gives: Set[str]


class Pipeline:
    """The configured plugins of one agent and its environment. Get one from `load_pipeline`."""

    def __init__(
        self, document: Document, name: str, host: Host | None = None, robot: Robot | None = None
    ) -> None:
        self.name = name
        self.host = host or installed_host()
        self._document = document
        self._assembler = Assembler(document, self.host)
        try:
            self._layout = layout = Layout.model_validate(document.data)
        except ValidationError as error:
            raise option_error(document, (), error, Layout) from error
        if layout.extends is not None:
            raise document.error(("extends",), "can only be given in a file")
        #: Every setting, defaults included, as plain data that loads as this pipeline again.
        self.resolved: dict[str, Any] = {}
        #: All that the plugins give.
        self.gives: set[str] = set()
        self._plugins: list[kinds.Plugin] = []
        #: The ids of the plugins whose `prepare` has been called since they were last closed.
        self._prepared: set[int] = set()

        if robot is None:
            self.environment = self._required(kinds.Environment)  # type: ignore[type-abstract]
        else:
            self.gives |= robot.gives
        self._robot = robot
        self.perception: kinds.Perception | None = self._stage("perception")
        self.localization = self._required(kinds.Localization)  # type: ignore[type-abstract]
        self.mapping: kinds.Mapper | None = self._stage("mapping")
        self.memory: kinds.Memory | None = self._stage("memory")
        if not _absent(layout.exploration) and _absent(layout.end_to_end):
            layout.policy = _with_default(layout.policy, DEFAULT_POLICY)
            layout.coordinator = _with_default(layout.coordinator, DEFAULT_COORDINATOR)
        self.policy: kinds.Policy | None = self._stage("policy")
        self.exploration: kinds.Exploration | None = self._stage("exploration")
        self.navigation: kinds.Navigation | None = self._stage("navigation")
        self.end_to_end: kinds.EndToEnd | None = self._stage("end_to_end")
        modular = (self.policy, self.exploration, self.navigation)
        senses_only = layout.policy is not None and not any(modular)
        if any(modular) if self.end_to_end else not (all(modular) or senses_only):
            raise document.error(
                (),
                "give either 'exploration' and 'navigation', or 'end_to_end' (or use 'extends'); "
                "the first two also need a 'policy', and the last takes none",
            )
        if senses_only:
            self.resolved["policy"] = {"use": "none"}
        if self.end_to_end and not _absent(layout.coordinator):
            raise document.error(("coordinator",), "cannot give orders to an end-to-end plugin")
        self.coordinator: kinds.Coordinator | None = self._stage("coordinator")
        self.resolved.setdefault("coordinator", {"use": "none"})
        self.team = layout.team

        metrics = [self._build("metric", m, ("metrics", i)) for i, m in enumerate(layout.metrics)]
        self.metrics: list[kinds.Metric] = [plugin for plugin, _ in metrics]
        tasks = {
            name.strip().lower(): self._assembler.build("task", settings, ("tasks", name))
            for name, settings in layout.tasks.items()
        }
        self._tasks = {name: plugin for name, (plugin, _) in tasks.items()}
        self._plugins += self._tasks.values()
        if tasks:
            self.resolved["tasks"] = {name: settings for name, (_, settings) in tasks.items()}
        synonyms = {k: [v] if isinstance(v, str) else v for k, v in layout.vocabulary.items()}
        try:
            self.vocabulary = Vocabulary(synonyms)
        except InputError as error:
            raise document.error(("vocabulary",), str(error)) from error
        self.language_model = layout.language_model
        if self.language_model:
            self.resolved["language_model"] = self.language_model.model_dump()
        usual = MAX_VELOCITY_STEPS if "velocities" in self.gives else MAX_STEPS
        self.max_steps = usual if layout.max_steps is None else layout.max_steps
        self.resolved |= {
            "metrics": [settings for _, settings in metrics],
            "team": self.team.model_dump(),
            "vocabulary": synonyms,
            "max_steps": layout.max_steps,
        }

    def __enter__(self) -> "Pipeline":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def body(self) -> Body:
        """The robot's description."""
        return (self._robot or self.environment).body

    @property
    def versions(self) -> dict[str, str]:
        """The version of each package that a plugin came from."""
        return self._assembler.versions

    @property
    def files(self) -> list[Path]:
        """The local files that plugins came from, or that their options name."""
        return sorted(self._assembler.files)

    def step_limit(self, episode: Episode) -> int:
        """The steps for each goal: as the pipeline says, or else the episode. 0 is no limit."""
        own = self._layout.max_steps is not None
        return self.max_steps if own else episode.max_steps or self.max_steps

    def twin(self, memory: bool = True) -> "Pipeline":
        """The same agent with plugins of its own, for a teammate. It has no environment."""
        settings = self.resolved | ({} if memory else {"memory": None})
        robot = self._robot or Robot(self.body, self.environment.gives())
        return Pipeline(Document(settings), self.name, self.host, robot)

    def task(self, name: str) -> kinds.Task:
        """The prepared task of this name under the key `tasks`, or else the installed one."""
        if name not in self._tasks:
            if ":" in name:
                raise InputError(
                    "task: an episode file runs no code; name the class in the pipeline, as in "
                    "'tasks: {NAME: file.py:Class}', and give NAME here"
                )
            self._tasks[name] = self.host.find(name, "task")[0].load()()
            self._plugins.append(self._tasks[name])
        self._prepare(self._tasks[name])
        return cast(kinds.Task, self._tasks[name])

    def takes(self, goal: Goal) -> bool:
        """Whether its policy or end-to-end plugin can pursue this kind of goal."""
        decider = self.policy or self.end_to_end
        return decider is not None and decider.takes(goal)

    def lacks(self, needs: Set[str]) -> list[str]:
        """Those of `needs` that nothing in the pipeline gives, in words."""
        unmet = [need for need in sorted(needs) if not self.gives & set(need.split("|"))]
        return [need.replace("|", " or ") for need in unmet]

    def prepare(self) -> None:
        """Have every plugin load what it needs, or raise `InputError`. Each does so only once."""
        for plugin in self._plugins:
            self._prepare(plugin)

    def close(self) -> None:
        """Close every plugin, even if one fails to."""
        self._prepared.clear()
        for plugin in reversed(self._plugins):
            try:
                plugin.close()
            except (Exception, SystemExit):
                log.exception("%s.close() failed", type(plugin).__name__)

    def _prepare(self, plugin: kinds.Plugin) -> None:
        if id(plugin) not in self._prepared:
            try:
                plugin.prepare()
            except SystemExit as error:
                raise InputError(f"{type(plugin).__name__}.prepare() raised {error!r}") from error
            self._prepared.add(id(plugin))

    def _required(self, base: type[_Kind]) -> _Kind:
        if (plugin := self._stage(base.kind)) is None:
            raise self._document.error(
                (), f"'{base.kind}' is missing; add it, or 'extends: default'"
            )
        return cast(_Kind, plugin)

    def _stage(self, kind: str) -> Any:
        settings = getattr(self._layout, kind)
        if _absent(settings):
            return None
        plugin, self.resolved[kind] = self._build(kind, settings, (kind,))
        return plugin

    def _build(self, kind: str, settings: object, keys: Keys) -> tuple[Any, dict[str, Any]]:
        plugin, resolved = self._assembler.build(kind, settings, keys)
        try:
            unmet, gives = self.lacks(plugin.needs()), set(plugin.gives())
        except (Exception, SystemExit) as error:
            raise self._document.error(keys, f"needs() or gives() raised {error!r}") from error
        if unmet:
            raise self._document.error(
                keys,
                f"'{resolved['use']}' needs {' and '.join(unmet)}, but the stages before it give "
                f"only {', '.join(sorted(self.gives))}",
            )
        self.gives |= gives
        self._plugins.append(plugin)
        return plugin, resolved


def _absent(settings: object) -> bool:
    use = settings.get("use") if isinstance(settings, dict) else settings
    return settings is None or (isinstance(use, str) and use.lower() == "none")


def _with_default(settings: object, name: str) -> object:
    if isinstance(settings, dict):
        return {"use": name, **settings}
    return name if settings is None else settings


def load_pipeline(source: str | Path, overrides: Overrides = ()) -> Pipeline:
    """The pipeline of a shipped name or a YAML file.

    `overrides` are ``KEY.PATH=VALUE`` strings, or a mapping from such paths to values.
    """
    return Pipeline(compose(source, overrides), Path(source).stem)
