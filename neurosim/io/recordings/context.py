"""The state that all readers of one command share."""

from dataclasses import dataclass, field
from functools import cached_property

from neurosim.io.recordings.matching import StimulusMatcher
from neurosim.io.recordings.options import ReaderOptions, ReadLog, matches_pattern
from neurosim.io.recordings.roles import Role
from neurosim.model.recordings import Shown


@dataclass(frozen=True)
class ReadContext:
    """`unit_labels` has the labels of each column of the units table, one of which may hold the neuron ids.

    With `is_features`, every numeric column is a feature unless it identifies a row.
    """

    shown: Shown
    options: ReaderOptions = field(default_factory=ReaderOptions)
    log: ReadLog = field(default_factory=ReadLog)
    unit_labels: tuple[frozenset[str], ...] = ()
    unit_count: int | None = None
    is_features: bool = False

    @cached_property
    def matcher(self) -> StimulusMatcher:
        return StimulusMatcher(self.shown, self.options.order, self.log)

    def find_assigned_role(self, *names: str) -> Role | None:
        """Return the role that --columns gives to a column or variable with any of these names."""
        for assignment in self.options.columns:
            if any(matches_pattern(name, assignment.pattern) for name in names):
                self.log.mark_used(assignment)
                return assignment.role
        return None
