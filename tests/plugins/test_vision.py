"""The vision pipeline, with the real models."""

import json
import math
import subprocess
import sys

import numpy as np
import pytest
from helpers import episode, flat, piece, ready, save
from isolation import isolated
from PIL import ExifTags, Image

import dejanav
from dejanav import ImageGoal, InputError, ObjectGoal, Pose
from dejanav.sim.scene.catalog import DEBIAN_FOLDER

pytestmark = [
    pytest.mark.skipif(not DEBIAN_FOLDER.is_dir(), reason="needs sweethome3d-furniture"),
    pytest.mark.xdist_group("models"),
]

ROOM = flat(
    piece("toilet", 5.6, 1.0, math.pi),
    piece("plant", 5.6, 3.2, math.pi),
    piece("chair", 0.4, 1.0),
    piece("tv_stand", 3, 3.7, -math.pi / 2),
    piece("tv", 3, 3.7, -math.pi / 2, bottom=0.55),
    piece("bed", 1.1, 3.1),
    size=(6, 4),
)


class Spy:
    def __init__(self):
        self.observations = []

    @dejanav.hookimpl
    def dejanav_step(self, situation):
        self.observations.append(situation.observation)


@pytest.fixture(scope="module")
def visit(tmp_path_factory):
    """The room's file, a store after one search for the toilet, its result, and what was sensed."""
    folder, spy = tmp_path_factory.mktemp("vision"), Spy()
    scene = save(ROOM, folder / "room.json")
    first = episode(scene, (3, 1.6, math.pi), "toilet")
    run = dejanav.run("vision", [first], out=folder / "out", observers=[spy])
    return scene, folder / "out/memory", run.episodes[0], spy.observations


def view(scene, pose):
    environment = dejanav.load_pipeline("vision").environment
    return environment.start(episode(scene, pose), None, dejanav.Vocabulary()), environment.body


def test_it_finds_the_goal_and_never_gets_the_label_image(visit):
    _, store, result, observations = visit
    assert result["outcome"] == "success"
    assert all(seen.labels is None and seen.color is not None for seen in observations)
    with dejanav.Store(store) as opened:
        model = opened.model(1)
    assert all(node["instance"].embedding for _, node in model.nodes("object"))
    assert len(model.snapshots) >= 4
    with pytest.raises(InputError, match="needs labels"):
        dejanav.load_pipeline("vision", ["perception=labels"])


def test_a_phrase_and_photos_are_answered_from_memory(visit, tmp_path):
    scene, store, *_ = visit
    start = (4.2, 2.0, 0.0)
    phrase = episode(scene, start, "Something to sit on", id="phrase", accept=["chair"])
    (thing,) = dejanav.photograph(
        [episode(scene, (2.6, 1, 0), "plant", id="thing")], tmp_path / "p"
    )
    Image.fromarray(view(scene, (3.1, 1.5, math.pi))[0].color).save(tmp_path / "place.png")
    place = episode(scene, start, str(tmp_path / "place.png"), "image", id="place", at=[3.1, 1.5])
    dejanav.write_episodes([phrase, thing, place], tmp_path / "goals.jsonl")
    assert json.loads((tmp_path / "goals.jsonl").read_text().splitlines()[2])["goal"] == "place.png"
    run = dejanav.run(
        "vision", tmp_path / "goals.jsonl", out=tmp_path / "o", memory="fixed", store=store
    )
    assert [result["outcome"] for result in run.episodes] == ["success"] * 3
    assert all(result["relocalized_at"] is not None for result in run.episodes)


def test_a_name_that_was_never_asked_for_is_matched_to_stored_embeddings(visit):
    scene, store, *_ = visit
    with dejanav.Store(store) as opened:
        objects = [
            item for item in opened.world(1).believed if item.category in ("toilet", "plant")
        ]
    plugin = dejanav.load_pipeline("vision", ["perception.objects.language=null"]).perception
    body = view(scene, (3, 2, 0))[1]
    for name, wanted in [("green_leafy_plant", "plant"), ("giraffe", None)]:
        ready(plugin, body, ObjectGoal(category=name))
        assert {item.category for item in objects if plugin.likeness(item) > 0.35} == {wanted} - {
            None
        }


def test_the_classifier_names_the_crop_of_each_box(visit):
    from dejanav.plugins.perception.classifier import load_classifier

    classifier = load_classifier("google/siglip2-base-patch16-224", "auto", "auto")
    color, names = view(visit[0], (2.6, 2.1, 0))[0].color, ["plant", "toilet", "bed"]
    boxes = np.array([[0.1, 0.3, 0.4, 0.9], [0.6, 0.45, 0.9, 0.9]])
    assert classifier.logits(color, boxes, names).argmax(axis=1).tolist() == [0, 1]
    with pytest.raises(InputError, match="is a detr, and no SigLIP"):
        load_classifier("facebook/detr-resnet-50", "auto", "auto")


def test_a_fixed_class_detector_from_a_folder(visit, tmp_path):
    from huggingface_hub import snapshot_download

    folder = snapshot_download(
        "facebook/detr-resnet-50", allow_patterns=["*.json", "*.safetensors"]
    )
    seen, body = view(visit[0], (3.2, 1.6, 0.1))
    settings = {"perception.objects.model": folder, "perception.objects.open_vocabulary": None}
    plugin = dejanav.load_pipeline("vision", settings).perception
    found = {d.category: d for d in ready(plugin, body).detect(seen).detections}
    middle = Pose(3.2, 1.6, 0.1).apply(np.median(found["toilet"].points, axis=0))
    assert math.dist(middle[:2], (5.6, 1.0)) < 0.4


def test_detect_names_what_a_photo_shows_however_it_is_turned(visit, cli, tmp_path):
    color, exif = view(visit[0], (3.6, 1.2, 0))[0].color, Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(color)).save(tmp_path / "a.JPG", exif=exif, quality=95)
    output = cli("detect", "a.JPG", "--json", "--out=o")
    (toilet,) = [
        row for row in json.loads(output[output.index("[") :]) if row["category"] == "toilet"
    ]
    left, top, right, bottom = toilet["box"]
    assert (toilet["file"], left < 0.57 < right, top < 0.7 < bottom) == ("a.JPG", True, True)
    with Image.open(tmp_path / "o/1-a.jpg") as annotated:
        assert annotated.size == (640, 480)
    assert "no 'detector'" in cli("detect", "a.JPG", "--pipeline=default", status=2)
    (tmp_path / "b.jpg").write_text("text")
    assert "b.jpg: is no PNG or JPEG" in cli("detect", "a.JPG", "b.jpg", status=2)


def test_a_view_with_a_person_in_it_is_not_described(visit, monkeypatch):
    seen, body = view(visit[0], (3.2, 1.6, 0.1))
    plugin = dejanav.load_pipeline("vision").perception
    for people in (False, True):
        percept = dejanav.Percept(time=0, people=people)
        monkeypatch.setattr(plugin.options.objects, "detect", lambda _, percept=percept: percept)
        found = ready(plugin, body).detect(seen)
        assert (found.place is None, found.keypoints is None) == (people, people)


@pytest.mark.parametrize("name", ["detector", "dinov2"])
def test_conforms(name):
    options = {"novelty": 1.0, "detail": 0.8} if name == "detector" else {"spacing": 3}
    dejanav.assert_conforms(name, options=options)


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("perception.objects.model=./nowhere", "no such folder"),
        ("perception.objects.model=facebook/dinov2-small", "no object detector"),
        ("perception.device=abacus", "the device 'abacus' cannot be used"),
    ],
)
def test_a_model_that_cannot_be_used_is_named_before_the_run(
    visit, cli, tmp_path, setting, complaint
):
    dejanav.write_episodes([episode(visit[0], (3, 2, 0), "bed")], "e.jsonl")
    assert complaint in cli(
        "run", "vision", "--episodes=e.jsonl", "--set", setting, "--out=o", status=2
    )
    assert not (tmp_path / "o").exists()


def test_no_network_is_named_before_the_run(visit, tmp_path):
    dejanav.write_episodes([episode(visit[0], (3, 2, 0), "bed")], tmp_path / "e.jsonl")
    command = [
        f"HF_HOME={tmp_path}/hub",
        "HF_ENDPOINT=http://127.0.0.1:9",
        sys.executable,
        "-m",
        "dejanav",
    ]
    command += ["run", "vision", "--episodes=e.jsonl", "--out=o"]
    done = subprocess.run(
        isolated(*command), cwd=tmp_path, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 2
    assert "without a network, give a folder" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("command", "extra"),
    [(["run", "vision"], "vision"), (["run", "ans"], "learn"), (["train", "mole"], "learn")],
)
def test_a_missing_extra_is_named(tmp_path, command, extra):
    code = "import sys; sys.modules['torch'] = None; from dejanav.cli import main; main()"
    arguments = [sys.executable, "-c", code, *command, "--out=o"]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, f"dejanav[{extra}]" in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"goal": "none.png", "at": [1, 1]}, "cannot be read"),
        ({"goal": "e.jsonl", "at": [1, 1]}, "is no PNG or JPEG"),
        ({"goal": "p.png"}, 'either "accept"'),
        ({"goal": "p.png", "accept": [3]}, "accept: expected categories"),
        ({"goal": "p.png", "at": [1, 1]}, "needs places"),
    ],
)
def test_bad_image_episodes(cli, tmp_path, fields, complaint):
    Image.new("RGB", (8, 8)).save(tmp_path / "p.png")
    line = {"id": "a", "scene": "generated:1:3", "task": "image", "start": [1, 1, 0]} | fields
    (tmp_path / "e.jsonl").write_text(json.dumps(line))
    assert complaint in cli("run", "default", "--episodes=e.jsonl", "--out=o", status=2)


def test_the_agent_is_not_told_the_answer():
    from dejanav.experiments.execution.rollout import as_told

    pipeline, answer = dejanav.load_pipeline("default"), ObjectGoal(category="x", accept=("sofa",))
    assert as_told(answer, Pose(), pipeline).accept == ()
    assert as_told(ImageGoal(photo=b"", answer=answer), Pose(), pipeline).answer is None
