"""A table together with the role of each of its columns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from neurosim.errors import format_name_list
from neurosim.io.recordings.context import ReadContext
from neurosim.io.recordings.options import matches_pattern
from neurosim.io.recordings.roles import Role, infer_role
from neurosim.io.tables.text_table import TextTable
from neurosim.model.arrays import BoolArray, IntArray


@dataclass(frozen=True)
class RoleTable:
    """`assigned_columns` have their role from an option. `full_names` are the names within the whole file."""

    table: TextTable
    context: ReadContext
    roles: list[Role]
    assigned_columns: set[int]
    full_names: Sequence[str]

    @staticmethod
    def from_table(table: TextTable, context: ReadContext, full_names: Sequence[str] = ()) -> RoleTable:
        """Take each role from --columns, or else from the name of the column."""
        full_names = full_names or [table.get_display_name(column) for column in table.columns]
        role_table = RoleTable(table, context, [Role.UNKNOWN] * len(table.names), set(), full_names)
        for column in table.columns:
            assigned_role = context.find_assigned_role(table.get_display_name(column), full_names[column])
            if assigned_role:
                role_table.assign_role(column, assigned_role)
            else:
                role_table.set_role(column, _infer_column_role(table.names[column], table.keys[column], context))
        return role_table

    @property
    def source_name(self) -> str:
        return self.table.source_name

    def set_role(self, column: int, role: Role, detail: str = "") -> None:
        self.roles[column] = role
        self.context.log.record_role(self.full_names[column], role, detail)

    def assign_role(self, column: int, role: Role) -> None:
        self.assigned_columns.add(column)
        self.set_role(column, role, "from an option")

    def find_columns(self, *roles: Role) -> list[int]:
        return [column for column, role in enumerate(self.roles) if role in roles]

    def find_assigned_columns(self, role: Role) -> list[int]:
        return [column for column in self.find_columns(role) if column in self.assigned_columns]

    def find_preferred_columns(self, role: Role) -> list[int]:
        """Return the columns that an option gives `role`. If there are any, others with `role` become covariates."""
        assigned = self.find_assigned_columns(role)
        for column in self.find_columns(role):
            if assigned and column not in assigned:
                self.set_role(column, Role.COVARIATE)
        return self.find_columns(role)

    def format_names(self, columns: Iterable[int], max_count: int = 8) -> str:
        return format_name_list(map(self.table.get_display_name, columns), max_count)

    def add_columns(self, vectors: Mapping[Role, IntArray]) -> RoleTable:
        """Append a column for each role, whose values are implied by the position of a row in its file."""
        added = TextTable.from_columns(self.source_name, vectors.items())
        table = replace(
            self.table, names=self.table.names + added.names, cells=np.hstack([self.table.cells, added.cells])
        )
        return replace(self, table=table, roles=[*self.roles, *vectors], full_names=[*self.full_names, *added.names])

    def select_rows(self, rows: IntArray | BoolArray) -> RoleTable:
        """The result shares its roles with this table."""
        return replace(self, table=self.table.select_rows(rows))


def _infer_column_role(name: str, key: str, context: ReadContext) -> Role:
    role = infer_role(name)
    if key != "id" and key in context.shown.table and role != Role.STIMULUS:
        return Role.PARAMETER
    group_column = context.options.group_column
    if role in (Role.UNKNOWN, Role.FLAG) and group_column and matches_pattern(name, group_column):
        return Role.CONDITION
    return role
