"""Point-light figures seen from the side, on the spot, and clutter that moves at random."""

from dataclasses import dataclass

import numpy as np

from neurosim.model.arrays import FloatArray, Shape

CYCLE = 42  # frames, for an average actor
DOT_PX = 3
CLUTTER_FRAMES = 3  # for which a square of clutter lasts
CLUTTER_PX_A_FRAME = 1.0
BONES = np.array([0.3, 0.17, 0.15, 0.25, 0.25])  # trunk, upper arm, forearm, thigh and shank, in heights

# For the trunk and then each of the limbs' joints: the mean angle, and its swing, in degrees, and its phase, in cycles.
# After those, the bounce of the hips in heights, and the phase between the two sides. All are made up.
ACTIONS = {
    "walking": ([(3, 1, 0), (0, 20, 0.5), (20, 15, 0.5), (5, 25, 0), (-25, 25, 0.75)], 0.012, 0.5),
    "running": ([(12, 2, 0), (-10, 35, 0.5), (90, 15, 0.5), (15, 38, 0), (-60, 45, 0.75)], 0.03, 0.5),
    "boxing": ([(8, 6, 0), (50, 35, 0), (70, 60, 0.5), (8, 6, 0), (-15, 6, 0.5)], 0.008, 0.5),
    "jumping": ([(12, 12, 0.5), (30, 60, 0), (25, 15, 0), (30, 28, 0.5), (-50, 45, 0)], 0.08, 0.0),
    "marching": ([(0, 1, 0), (0, 10, 0.5), (30, 10, 0.5), (35, 35, 0), (-45, 45, 0.5)], 0.01, 0.5),
}


@dataclass(frozen=True)
class Actor:
    """Differs from others in build, pace, place, and the size and timing of each joint's swing."""

    action: str
    rng: np.random.Generator

    def joints(self, frames: int, shape: Shape) -> FloatArray:
        """(frame, dot, 2): the row and column of the head, and of each shoulder, elbow, wrist, hip, knee and ankle."""
        rng, (angles, bounce, between) = self.rng, ACTIONS[self.action]
        mean, swing, phase = np.array(angles, float).T
        mean, swing, phase = (
            mean + rng.normal(0, 3, 5),
            swing * rng.lognormal(0, 0.15, 5),
            phase + rng.normal(0, 0.03, 5),
        )
        bones, height = BONES * rng.lognormal(0, 0.05, 5), 0.8 * shape[0] * rng.uniform(0.9, 1.05)
        time = rng.random() + np.arange(frames) / (CYCLE * rng.lognormal(0, 0.1))

        def bone(number: int, angle: FloatArray) -> FloatArray:
            return bones[number] * np.column_stack([np.cos(angle), np.sin(angle)])

        def turned(side: float) -> FloatArray:
            return np.deg2rad(mean + swing * np.sin(2 * np.pi * (time[:, None] + side - phase))).T

        hip = np.column_stack([-bounce * np.sin(2 * np.pi * time * (2 if between else 1)), 0 * time])
        trunk = bone(0, np.pi - turned(0)[0])
        dots = [hip + 1.4 * trunk]
        for side in 0, between:
            _, arm, elbow, thigh, knee = turned(side)
            dots += [hip + trunk, middle := hip + trunk + bone(1, arm), middle + bone(2, arm + elbow)]
            dots += [hip, middle := hip + bone(3, thigh), middle + bone(4, thigh + knee)]
        centre = np.multiply(shape, [0.47, 0.48]) + rng.uniform(-1, 1, 2) * np.multiply(shape, [0.03, 0.08])
        return centre + height * np.stack(dots, axis=1)


def clutter(count: int, frames: int, shape: Shape, rng: np.random.Generator) -> FloatArray:
    """(frame, square, 2). Each moves in a random direction for a moment, and then starts again elsewhere."""
    life, age = np.divmod(np.arange(frames)[:, None] + np.arange(count) % CLUTTER_FRAMES, CLUTTER_FRAMES)
    lives = life.max(initial=0) + 1, count
    places, angles = rng.random((*lives, 2)) * shape, rng.uniform(0, 2 * np.pi, lives)
    steps = CLUTTER_PX_A_FRAME * np.stack([np.sin(angles), np.cos(angles)], axis=2)
    return places[life, np.arange(count)] + age[..., None] * steps[life, np.arange(count)]


def draw_dots(places: FloatArray, shape: Shape) -> FloatArray:
    """White squares on black, from ([frame,] dot, 2). A pixel has the share of it that a square covers."""
    rows, columns = (
        ((DOT_PX + 1) / 2 - np.abs(np.arange(side) + 0.5 - places[..., [axis]])).clip(0, 1).astype(np.float32)
        for axis, side in enumerate(shape)
    )
    return np.minimum(rows.swapaxes(-1, -2) @ columns, 1)
