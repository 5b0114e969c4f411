"""What every kind of protocol is run with."""

from collections.abc import Sequence
from dataclasses import dataclass

from neurosim.experiments.subject import Subject
from neurosim.io.pictures import Images
from neurosim.jobs.work import HERE, Work
from neurosim.model.responder import Progress, silent


@dataclass(frozen=True)
class Session:
    """`layers` are recorded whole and `areas` by a sample, in place of a protocol's.

    `data` is where a protocol's published recordings lie, or else replaces its pictures.
    """

    subject: Subject
    layers: Sequence[str] = ()
    areas: Sequence[str] = ()
    data: Images | None = None
    seed: int = 0
    progress: Progress = silent
    jobs: int | None = None
    work: Work = HERE
