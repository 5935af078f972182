import json

import jsonschema
import pytest

from dejanav import Agent, ExploreGoal, InputError, Observation, Pose, Vocabulary, load_pipeline
from dejanav.core.config.documents import parse_yaml
from dejanav.core.config.loader import shipped_names

LOCAL = """
from dejanav import Exploration

class Idle(Exploration):
    class Options(Exploration.Options):
        rate: float = 1.0

    def choose(self, situation):
        return None

class Half(Exploration):
    pass
"""


@pytest.fixture
def load(tmp_path):
    def load(text, *overrides, name="mine.yaml"):
        (tmp_path / name).write_bytes(text.encode())
        return load_pipeline(tmp_path / name, overrides).resolved

    (tmp_path / "local.py").write_text(LOCAL)
    return load


def test_extends_merges_options_and_a_new_plugin_drops_the_old_ones(load):
    load("extends: default\nexploration: {use: frontier, choice: random}\n", name="base.yaml")
    child = load("extends: base.yaml\nexploration: {min_area: 5}\nmemory: none\n")
    assert (child["exploration"]["choice"], child["exploration"]["min_area"]) == ("random", 5)
    assert "memory" not in child
    swapped = load("extends: base.yaml\n", "exploration.min_gain=2", "exploration.use=bayesian")
    assert swapped["exploration"]["min_gain"] == 2
    assert "choice" not in swapped["exploration"]


def test_files_as_people_save_them(load):
    typed = "\ufeffextends: Default\r\n\r\nmapping:\r\n  use: Occupancy\r\n  resolution: 1e-1\r\n"
    assert load(typed) == load("extends: default\nmapping: {resolution: 0.1}")


def test_nested_plugins_and_local_classes(load, tmp_path):
    text = "extends: default\nexploration: {use: fallback, chain: ['local.py:Idle', frontier]}"
    chain = load(text, "exploration.chain.0.rate=1e-3")["exploration"]["chain"]
    assert chain[0] == {"use": f"{tmp_path}/local.py:Idle", "rate": 0.001}
    assert chain[1]["choice"] == "nearest"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "exploration:\n  use: fronteir",
            r"mine.yaml:3: exploration.use: .*Did you mean 'frontier'",
        ),
        ("mapping:\n  resolutoin: 1", r"mine.yaml:3: .*unknown key. Did you mean 'resolution'"),
        ("environment:\n  camera:\n    widht: 9", r"mine.yaml:4: .*Did you mean 'width'"),
        ("explore: frontier", r"mine.yaml:2: .*Did you mean 'exploration'"),
        ("mapping: {resolution: -1}", r"mine.yaml:2: mapping.resolution: .*greater than"),
        ("mapping: {resolution: .nan}", r"mine.yaml:2: mapping.resolution"),
        ("max_steps: 1\nmax_steps: 2", r"mine.yaml:3: .*duplicate key"),
        ("mapping: [", r"mine.yaml:\d: invalid YAML"),
        ("mapping: !!python/object/apply:os.getcwd []", r"mine.yaml:2: invalid YAML"),
        ("mapping: 3", r"mine.yaml:2: mapping: expected 'use: NAME'"),
        ("exploration: {use: fallback, chain: [frontier,\n  fmm]}", r"mine.yaml:3: .*named 'fmm'"),
        ("exploration: local.py:Idel", r"mine.yaml:2: .*Did you mean 'Idle'"),
        ("exploration: local.py:Half", r"does not implement choose"),
        ("navigation: local.py:Idle", r"not a subclass of dejanav.Navigation"),
        ("exploration: gone.py:Idle", r"gone.py: cannot be read"),
        ("navigation: none", r"give either"),
        ("vocabulary: {sofa: [pew], chair: [Pew]}", r"mine.yaml:2: .*both 'sofa' and 'chair'"),
        (
            "environment: {sensors: [laser]}\nperception: none\nmapping: {sensor: depth}",
            r"mine.yaml:4: mapping: 'occupancy' needs depth, but .* give only laser",
        ),
        ("navigation: rollout", r"'rollout' needs velocities"),
        ("x: &x [*x]", r"nested deeper than the limit"),
        ("x: " + "[" * 5000, r"nested deeper than the limit"),
        (
            "a0: &a0 [1]\n"
            + "".join(f"a{k + 1}: &a{k + 1} [{f'*a{k},' * 9}]\n" for k in range(12)),
            r"more than the limit of 20000 values",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes_are_refused_with_file_and_line(load, text, message):
    with pytest.raises(InputError, match=message):
        load("extends: default\n" + text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected keys"),
        ("extends: mine.yaml", "circle"),
        ("extends: defualt", "mean 'default'"),
    ],
)
def test_a_bad_base_is_refused(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


@pytest.mark.parametrize(
    "setting", ["mapping.resolution=big", "mapping", "a..b=1", "metrics.7=map"]
)
def test_a_bad_override_is_blamed_on_itself(setting):
    with pytest.raises(InputError, match=f"^--set {setting.partition('=')[0]}"):
        load_pipeline("default", [setting])


@pytest.mark.parametrize("name", shipped_names())
def test_a_printed_pipeline_loads_as_itself_and_fits_the_schema(cli, load, name):
    printed = cli("pipeline", name)
    assert load(printed) == load_pipeline(name).resolved
    jsonschema.validate(parse_yaml(printed, name).data, json.loads(cli("schema")))


@pytest.mark.parametrize(
    "settings",
    [
        {"mapping": {"use": "occupancy", "resolutoin": 1}},
        {"exploration": {"use": "fallback", "chain": ["fronteir"]}},
        {"explore": "frontier"},
    ],
)
def test_the_schema_catches_mistakes(cli, settings):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(settings, json.loads(cli("schema")))


def test_the_vocabulary():
    words = Vocabulary({"Sofa": ["divan"], "armchair": [], "coffee machine": ["Espresso-Maker"]})
    spellings = ["Couch", " SOFA ", "divan", "Refrigerator", "television", "TVStand", "the kitchen"]
    assert list(map(words, spellings)) == ["sofa"] * 3 + ["fridge", "tv", "tv_stand", "kitchen"]
    assert words("EspressoMaker") == "coffee_machine"
    assert words.same("teddybear", "TeddyBear")


def test_a_pipeline_may_only_sense():
    agent = Agent(load_pipeline("replay", ["memory=none"]), ExploreGoal())
    seen = Observation(time=0, odometry=Pose())
    assert agent.sense(seen).pose == Pose()
    with pytest.raises(InputError, match="'replay' only senses"):
        agent.step(seen)
