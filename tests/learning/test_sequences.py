import tracemalloc

import av
import numpy as np
import pytest
from helpers import TINY, photograph
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import neurosim
from neurosim.io.bundled import PHOTOGRAPHS
from neurosim.io.pictures import Picture, open_pictures
from neurosim.learning.experience import make_experience
from neurosim.learning.sequences import sequences
from neurosim.model.network import Learning, Retina
from neurosim.stimuli.motion import cut_out, laid_over, path, placed, view

RETINA = Retina(field_deg=48, pixels_per_deg=1)
MOTIONS = st.sets(st.sampled_from(["shift", "loom", "rotate"]))


def experience(images, frames=False, **settings):
    return make_experience(open_pictures(images), RETINA, Learning(**{"passes": 1} | settings), frames, 0)


def pixels(stream):
    return np.array([stream.luminance(number)[0] for number in range(len(stream))])


def write_video(file, frames):
    with av.open(file, "w") as container:
        stream = container.add_stream("ffv1", 25, width=48, height=48, pix_fmt="gray")
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
        container.mux(stream.encode())


@pytest.mark.parametrize(
    ("ids", "lengths"),
    [
        ([f"{clip}/{n:05}.jpg" for clip in ("cat", "dog") for n in range(4)], [4, 4]),
        ([f"obj{thing}__{n}.png" for thing in (1, 2, 10) for n in range(12)], [12, 12, 12]),
        ([f"Cup_{n}.JP2" for n in range(3)] + [f"cup_{n}.jp2" for n in range(3, 6)], [6]),
        ([f"a/{n}_left.png" for n in range(5)] + [f"b/{n}_left.png" for n in range(3)], [5, 3]),
        ([f"{clip}/frame{n}_t{n * 40}ms.png" for clip in "ab" for n in range(4)], [4, 4]),
        ([f"{name}.tif#{n}" for name in ("run1", "run2") for n in range(3)], [3, 3]),
        ([f"obj{thing}_{n}_cam1.png" for thing in (1, 2) for n in range(4)], [4, 4]),
        ([f"{n}/a.png" for n in range(4)], [1] * 4),
        (["cover.png", *(f"obj{thing}__{n}.png" for thing in (1, 2) for n in range(4))], [1, 4, 4]),
        (["ant.png", "bee.png", "cow.png"], [3]),
        ([str(n) for n in range(20)], [20]),
    ],
)
def test_names_and_folders_mark_sequences(ids, lengths):
    assert [len(run) for run, _ in sequences([Picture(name, (8, 8), None) for name in ids])] == lengths


def test_signed_angles_and_folders_of_stacks_keep_their_order(tmp_path):
    for folder in "views", "stacks":
        (tmp_path / folder).mkdir()
    for angle in range(-60, 61, 30):
        Image.fromarray(np.full((48, 48), 100 + angle, np.uint8)).save(tmp_path / "views" / f"cup_{angle}.png")
    for number in range(2):
        np.save(tmp_path / "stacks" / f"{number}.npy", np.full((3, 48, 48), 50 * number, np.uint8))
    for folder, levels, starts in ("views", [40, 70, 100, 130, 160], [0]), ("stacks", [0] * 3 + [50] * 3, [0, 3]):
        seen = experience(tmp_path / folder, frames=True)
        assert np.round(255 * pixels(seen.stream).mean((1, 2))).tolist() == levels
        assert np.flatnonzero(seen.starts).tolist() == starts


def test_shuffling_mixes_videos_and_keeps_frames_and_resets(tmp_path):
    for name, levels in ("a", range(0, 50)), ("b", range(100, 170)):
        write_video(tmp_path / f"{name}.mkv", [np.full((48, 48), level, np.uint8) for level in levels])
    kept, mixed = (experience(tmp_path, order=order, passes=2) for order in ("kept", "shuffled"))
    ordered, shuffled = (np.round(255 * pixels(one.stream).mean((1, 2))) for one in (kept, mixed))
    assert ordered.tolist() == [*range(50), *range(100, 170)] * 2
    assert sorted(shuffled) == sorted(ordered)
    assert np.flatnonzero(kept.starts).tolist() == np.flatnonzero(mixed.starts).tolist() == [0, 50, 120, 170]
    assert 0.3 < np.mean(shuffled[:50] >= 100) < 0.85


@given(MOTIONS, st.integers(8, 200), st.integers(8, 200), st.integers(0, 1000))
def test_a_view_never_leaves_its_picture_and_moves_only_as_asked(motions, rows, columns, seed):
    poses = path((rows, columns), motions, 4, np.random.default_rng(seed))
    moved = np.ptp(poses, axis=0) > 1e-9
    assert not (moved & ~np.array([name in motions for name in ("loom", "shift", "shift", "rotate")])).any()
    for pose in poses:
        assert view(np.ones((rows, columns), np.float32), 32, pose).min() > 0.99


@given(MOTIONS, st.integers(20, 90), st.integers(20, 90), st.integers(0, 1000))
def test_an_object_lies_where_it_is_said_to(motions, rows, columns, seed):
    thing = cut_out(*np.ones((2, rows, columns), np.float32))
    for pose in path((64, 64), {*motions, "background"}, 3, np.random.default_rng(seed)):
        left, top, right, bottom = placed((64, 64), (rows, columns), pose)
        frame = laid_over(np.zeros((64, 64), np.float32), thing, pose)
        assert min(left, top) >= 0 and max(right, bottom) <= 64
        centre = (np.indices((64, 64)) * frame).sum((1, 2)) / frame.sum() + 0.5
        is_clipped = pose.turn_deg and (frame[[0, -1]].any() or frame[:, [0, -1]].any())  # which moves the centroid
        if not is_clipped:
            np.testing.assert_allclose(centre, [(top + bottom) / 2, (left + right) / 2], atol=0.01)


def test_the_background_changes_behind_a_steady_object():
    stills = [PHOTOGRAPHS / f"{name}.png" for name in ("camera", "grass", "brick")]
    seen = experience(stills, motion=["background"], frames_per_still=6)
    spread = pixels(seen.stream)[:6].std(0)
    assert np.flatnonzero(seen.starts).tolist() == [0, 6, 12]
    assert 0.15 < np.mean(spread < 1e-4) < 0.5
    with pytest.raises(neurosim.NeurosimError, match="no other background"):
        experience(stills[0], motion=["background"])


@pytest.mark.parametrize("rule", ["trace", "foldiak"])
def test_memory_does_not_follow_the_length_of_a_video(tmp_path, rule):
    scene, peaks = photograph("camera", (48, 160)), []
    for frames in 50, 200, 1600:
        write_video(file := tmp_path / f"{frames}.mkv", (scene[:, n % 100 :][:, :48].copy() for n in range(frames)))
        tracemalloc.start()
        settings = TINY | {"drop": ["s2b", "c2b", "s3", "c3", "s4"]}
        settings |= {"layers.s2.plasticity.sites": 2} if rule == "foldiak" else {}
        neurosim.learn("standard-small", file, rule=rule, settings=settings)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (peaks[2] - peaks[1]) / 1400 < 1000  # bytes a frame: its name and place, where its pixels take 9,216
