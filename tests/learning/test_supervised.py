"""The supervised training loop, PBO, and folders of a user's pictures."""

import numpy as np
import pytest
import torch
from PIL import Image

import dejanav
from dejanav import InputError
from dejanav.learning.networks.weights import Network
from dejanav.learning.training import session as sessions
from dejanav.learning.training.pictures import read_classes, read_masks
from dejanav.learning.training.population import Population
from dejanav.learning.training.session import Session, Settings
from dejanav.learning.training.supervised import (
    UNLABELLED,
    Examples,
    Schedule,
    fit,
    predictions,
    scores,
)

SIZE, CLASSES = (8, 6), ("other", "floor", "hazard")


class Colors(Network):
    """Labels pixels, or whole images, by their color."""

    def __init__(self, pixels=False):
        super().__init__(pixels=pixels)
        self.layers = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.Linear(8, 3))

    def forward(self, images):
        logits = self.layers(images / 64 - 2).permute(0, 3, 1, 2)
        return logits if self.configuration["pixels"] else logits.mean(dim=(2, 3))


def primaries(pixels):
    labels = np.random.default_rng(0).integers(3, size=(30, 4, 4) if pixels else (30, 1, 1))
    images = (np.eye(3)[labels] * 255).astype(np.uint8)
    return Examples(images, labels if pixels else labels.ravel(), CLASSES)


def trained(out, pixels=False, pbo=None, progress=lambda *_: None):
    out.mkdir(exist_ok=True)
    session = Session(Settings("colors", pbo=pbo), out, torch.device("cpu"), progress)
    network, examples = session.build(Colors, pixels=pixels), primaries(pixels)
    fit(session, "colors", network, examples, examples, Schedule(32, rate=0.05))
    return scores(network, examples)


@pytest.mark.parametrize(("pixels", "pbo"), [(False, None), (True, None), (False, 3)])
def test_it_learns_images_and_pixels(tmp_path, pixels, pbo):
    assert trained(tmp_path, pixels, pbo) == {"accuracy": 1, "class_accuracy": 1, "iou": 1}


def test_pbo_names_the_rare_class_where_a_common_one_outnumbers_it(tmp_path):
    """Red is of the common class. So are two thirds of green. The third class has no example."""
    colors, labels = np.repeat([[0, 1, 1], [0, 0, 1]], [200, 20, 10], axis=1)
    examples, found = Examples(np.eye(3)[colors, None, None] * 255, labels, CLASSES), {}
    for pbo in (None, 4):
        session = Session(
            Settings("colors", pbo=pbo), tmp_path, torch.device("cpu"), lambda *_: None
        )
        network = session.build(Colors)
        fit(session, str(pbo), network, examples, examples, Schedule(64, 256, 0.05))
        found[pbo] = predictions(network, examples.images[[0, -1]]).tolist()
    assert found == {None: [0, 0], 4: [0, 1]}


def test_pbo_resumes_from_its_checkpoint(tmp_path, monkeypatch):
    def interrupt(stage, done, total):
        if done == 11:
            raise KeyboardInterrupt

    monkeypatch.setattr(sessions, "CHECKPOINT_SECONDS", -1)
    with pytest.raises(KeyboardInterrupt):
        trained(tmp_path, pbo=2, progress=interrupt)
    seen = []
    assert trained(tmp_path, pbo=2, progress=lambda _, done, __: seen.append(done))["iou"] == 1
    assert seen[0] == 11


@pytest.mark.parametrize(("wanted", "kept"), [(6.0, 6.0), (3.1, 3.0)])
def test_all_copies_restart_from_the_best_or_their_mean_with_decays_of_their_own(wanted, kept):
    copies = Population(Colors(), 0.5, size=3, seed=0)
    copies.decay(rate=0.01)
    assert not torch.equal(*(member.layers[0].weight for member in copies.members[:2]))
    for member, bias in zip(copies.members, (2.0, 6.0, 1.0), strict=True):
        torch.nn.init.constant_(member.layers[0].bias, bias)
    decays = copies.decays.clone()
    optimizers = [torch.optim.Adam(member.parameters()) for member in copies.members]
    copies.restart(lambda member: -abs(member.layers[0].bias[0].item() - wanted), optimizers)
    assert [member.layers[0].bias[0].item() for member in copies.members] == [kept] * 3
    assert torch.equal(copies.decays[0], decays[int(kept == 6)])
    assert len(copies.decays.unique()) == 6


def test_only_pbo_spares_the_output_layer():
    alone, searching = (Population(Colors(), 0.5, size, seed=0).decays[0] for size in (1, 2))
    assert alone.tolist() == [0.5, 0.5]
    assert searching[1] < searching[0] == 0.5


def test_scores_leave_out_unlabelled_pixels_and_absent_classes():
    network = Colors(pixels=True)
    network.layers = torch.nn.Linear(3, 3, bias=False)
    network.layers.weight.data = torch.eye(3)
    images = (np.eye(3)[[[[0, 0, 0, 1, 1, 2]]]] * 255).astype(np.uint8)
    examples = Examples(images, np.array([[[0, 0, 0, 0, 1, UNLABELLED]]]), CLASSES)
    assert scores(network, examples) == {"accuracy": 0.8, "class_accuracy": 0.875, "iou": 0.625}


def save(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)


def test_class_folders_as_people_keep_them(tmp_path):
    turned, exif = Image.new("RGB", (40, 20), "red"), Image.Exif()
    turned.paste("blue", (0, 0, 20, 20))
    exif[0x0112] = 6
    save(tmp_path / "Work Zone/day 1/a.JPG", turned, exif=exif)
    save(tmp_path / "Work Zone/z.webp", Image.new("RGBA", (9, 9)))
    for k in range(10):
        save(tmp_path / f"clear/{k}.png", Image.new("L", (20, 30), k))
    for junk in ("clear/._0.png", "clear/Thumbs.db", "notes.txt"):
        (tmp_path / junk).write_text("junk")
    training, validation = read_classes(tmp_path, SIZE, ("clear", "work_zone"))
    assert (training.labels.tolist(), validation.labels.tolist()) == ([0] * 8 + [1], [0, 0, 1])
    assert training.images.shape == (9, 6, 8, 3)
    assert training.images[-1, [0, -1], 0].argmax(axis=1).tolist() == [2, 0], "it stands upright"
    with pytest.raises(InputError, match="Did you mean 'work_zones'"):
        read_classes(tmp_path, SIZE, ("clear", "work_zones"))
    (tmp_path / "clear/3.png").write_bytes(b"\x89PNG")
    with pytest.raises(InputError, match=r"3\.png: is damaged"):
        read_classes(tmp_path, SIZE)


def with_masks(folder, mode, left, right, legend=None):
    mask = Image.new(mode, (16, 12), left)
    mask.paste(Image.new(mode, (8, 12), right), (8, 0))
    if mode == "P":
        mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    for name in "ab":
        save(folder / f"Images/{name}.jpg", Image.new("RGB", (32, 24)))
        save(folder / f"masks/{name.upper()}.png", mask)
    if legend:
        (folder / "classes.txt").write_bytes(legend.encode())
    return read_masks(folder, SIZE, CLASSES)[0].labels[0, 0, [0, -1]].tolist()


@pytest.mark.parametrize(
    "masks",
    [
        ("L", 1, 2),
        ("P", 1, 2),
        ("I;16", 1, 2),
        ("P", 0, 1, "\ufeffFloor\r\n\r\nHazard\r\n"),
        ("P", 1, 2, "floor: #800000\nhazard: #008000"),
        ("1", 0, 1, "floor: 0\nhazard: 255"),
        ("RGB", "black", "red", "floor: black\nhazard: #FF0000"),
    ],
)
def test_masks_by_number_or_by_color(tmp_path, masks):
    assert with_masks(tmp_path, *masks) == [1, 2]


@pytest.mark.parametrize(
    ("masks", "message"),
    [
        (("L", 1, 7), "no class has the value 7"),
        (("RGB", "black", "red"), r"no class has the value \(255, 0, 0\)"),
        (("L", 0, 255), "255 means unlabelled"),
        (("L", 0, 1, "floor\nhazzard"), "Did you mean 'hazard'"),
        (("L", 0, 1, "floor: flat"), "'flat' is no number"),
    ],
)
def test_masks_that_cannot_be_understood_are_refused(tmp_path, masks, message):
    with pytest.raises(InputError, match=message):
        with_masks(tmp_path, *masks)


def test_masks_with_classes_of_their_own_and_depth(tmp_path):
    with_masks(tmp_path, "L", 0, 1)
    save(tmp_path / "depth/a.png", Image.new("I;16", (32, 24), 1500))
    with pytest.raises(InputError, match=r"classes\.txt: cannot be read"):
        read_masks(tmp_path, SIZE)
    (tmp_path / "classes.txt").write_text("Wall\nCoffee table\n")
    training, validation = read_masks(tmp_path, SIZE, depth=True)
    assert training.classes == ("wall", "coffee_table")
    assert (training.images[..., 3] == 1.5).all()
    assert np.isnan(validation.images[..., 3]).all()


def test_only_image_models_take_pictures_and_pbo(tmp_path):
    for option in ({"pictures": tmp_path}, {"pbo": 4}):
        with pytest.raises(InputError, match="'dqn' takes no --p"):
            dejanav.train("dqn", tmp_path / "out", **option)
