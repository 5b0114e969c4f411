import numpy as np
import pytest
import reference
from helpers import TINY, photograph
from numpy.lib.stride_tricks import sliding_window_view

import neurosim
from neurosim.io.bundled import PHOTOGRAPHS
from neurosim.io.pictures import open_pictures
from neurosim.io.toml import load_network
from neurosim.learning.experience import make_experience


def test_each_imprinted_type_answers_its_image_perfectly():
    images = np.stack([photograph(name, (48, 48)) for name in ("camera", "coffee", "chelsea")])
    model = neurosim.learn("standard-small", images, rule="imprint", settings=TINY)
    for name in "s2", "s2b", "s3", "s4":
        best = np.array([np.max([b.max((1, 2)) for b in reference.maps(model, i / 255)[name]], axis=0) for i in images])
        assert (best.max(0) > 1 - 1e-5).all()
        assert (best.min(0) < 0.999).all()
        assert set(best.argmax(0)) == {0, 1, 2}


def test_serre2005_cuts_whole_patches_from_band_1():
    image = photograph("camera", (140, 120))
    model = neurosim.learn("serre2005", image, settings={"layers.s2.types": 3})
    c1 = neurosim.extract(model, image, layers="c1")["c1"][0]
    band = c1[c1.band == 1].values.reshape(4, 28, 24)
    for group in model.weights["s2"]:
        patches = sliding_window_view(band, (4, group.window, group.window)).reshape(-1, group.values.shape[1])
        assert all((patches == values).all(1).any() for values in group.values)


def test_dot_product_tuning_does_not_saturate_on_unseen_photographs():
    settings = {f"layers.{name}.operation": "dot-sigmoid" for name in ("s2", "s2b", "s3", "s4")}
    files = sorted(PHOTOGRAPHS.iterdir())
    model = neurosim.learn("standard", files[::2], rule="imprint", settings=settings)
    result = neurosim.extract(model, files[1::2], areas="PIT,IT")
    for name in result:
        low, high = np.percentile(result[name], [10, 90])
        assert high - low > 0.2


def test_learning_follows_its_seed_and_not_its_threads():
    hashes = [
        neurosim.learn(
            "standard-small", PHOTOGRAPHS, settings=TINY | {"learning.max_stills": 2}, seed=seed, jobs=jobs
        ).weights_hash
        for seed, jobs in ((1, 1), (1, 3), (2, 1))
    ]
    assert hashes[0] == hashes[1] != hashes[2]


def test_blank_images_are_passed_over_unless_all_are_blank():
    blank = np.full((3, 48, 48), 128, np.uint8)
    model = neurosim.learn("standard-small", [*blank, photograph("camera", (48, 48))], settings=TINY)
    assert all(np.abs(group.values).max(1).min() > 0.02 for groups in model.weights.values() for group in groups)
    with pytest.raises(neurosim.NeurosimError, match="too blank"):
        neurosim.learn("standard-small", blank, settings=TINY)


def test_stills_move_smoothly_and_frames_keep_their_order():
    network, pictures = (
        load_network("standard-small", {"learning.passes": 1}),
        open_pictures([PHOTOGRAPHS / "camera.png", PHOTOGRAPHS / "coffee.png"]),
    )
    stream = make_experience(pictures, network.retina, network.learning, False, 0).stream
    frames = np.array([stream.luminance(number)[0].ravel() for number in range(24)])
    likeness = np.corrcoef(frames)
    assert (np.delete(np.diag(likeness, 1), 11) > 0.8).all()
    assert likeness[0, 11] < likeness[0, 1] < 1
    assert list(make_experience(pictures, network.retina, network.learning, True, 0).stream.table["id"]) == [
        item.id for item in pictures.items
    ]


def test_the_trace_rule_keeps_what_recurs():
    """One pattern wanders over ever new noise. The control shows a new pattern of the same kind in each frame."""
    settings = {
        "drop": ["s2", "c2", "s3", "c3", "s4"],
        "layers.s2b": {"types": 24, "window": 6, "afferents": 100},
        "learning.trace_frames": 30,
    }

    def noise(rng, side):
        return np.kron(rng.random((side // 3, side // 3)), np.ones((3, 3)))

    def scenes(rng, count, pattern=None):
        frames = np.array([noise(rng, 96) for _ in range(count)])
        for frame, (y, x) in zip(frames, rng.integers(6, 46, (count, 2)), strict=True):
            frame[y : y + 45, x : x + 45] = noise(rng, 45) if pattern is None else pattern
        return frames

    gains = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        pattern = noise(rng, 45)
        recurring, passing, present, absent = (
            scenes(rng, *how) for how in ((300, pattern), (300,), (20, pattern), (20,))
        )
        row = []
        for rule, frames in ("trace", recurring), ("imprint", recurring), ("trace", passing):
            model = neurosim.learn("standard-small", frames, rule=rule, frames=True, seed=seed, settings=settings)
            row.append(
                float(neurosim.extract(model, present)["c2b"].mean() - neurosim.extract(model, absent)["c2b"].mean())
            )
        gains.append(row)
    trace, imprint, control = np.mean(gains, axis=0)
    assert trace > 1.5 * imprint
    assert trace > 3 * abs(control)
