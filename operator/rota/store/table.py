"""Rows to and from the model's classes, a whole batch in one statement. Fields and columns share names."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import fields
from datetime import datetime
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from pydantic import TypeAdapter
from pydantic_core import to_json

from rota.model.custom_object import Name
from rota.resources.base import Model
from rota.store.session import Row, Session

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

T = TypeVar("T", bound="DataclassInstance")

NAMED = "unnest(%(namespaces)s::text[], %(names)s::text[]) AS wanted (namespace, name)"


def named(names: Collection[Name]) -> dict[str, list[str]]:
    """The parameters for NAMED."""
    return {"namespaces": [one.namespace for one in names], "names": [one.name for one in names]}


class Table(Generic[T]):
    """Only the program's own constants are formatted into these statements, never a value."""

    def __init__(
        self, name: str, model: type[T], *, key: str, renamed: Mapping[str, str] | None = None
    ) -> None:
        """`renamed` gives the column of each field whose name differs from it."""
        self._name, self._key, self._renamed = name, key, renamed or {}
        self.columns = tuple(field.name for field in fields(model))
        self._adapter: TypeAdapter[list[T]] = TypeAdapter(list[model])  # type: ignore[valid-type]

    async def select(self, session: Session, statement: str, /, **parameters: object) -> list[T]:
        return self.from_rows(await session.rows(statement, **parameters))

    def from_rows(self, rows: list[Row]) -> list[T]:
        for field, column in self._renamed.items():
            for row in rows:
                row[field] = row[column]
        return self._adapter.validate_python(rows)

    async def get(self, session: Session, keys: Iterable[object]) -> dict[Any, T]:
        if not (wanted := list(set(keys))):
            return {}
        found = await self.select(
            session, f"SELECT * FROM {self._name} WHERE {self._key} = ANY(%(keys)s)", keys=wanted
        )
        return {getattr(row, self._key): row for row in found}

    async def insert(self, session: Session, rows: Sequence[T], on_conflict: str = "") -> set[Any]:
        """Returns the keys of the rows that went in."""
        if not rows:
            return set()
        columns = ", ".join(map(self._column, self.columns))
        statement = (
            f"INSERT INTO {self._name} ({columns}) SELECT {columns} FROM {self._given}"
            f" {on_conflict} RETURNING {self._key}"
        )
        return set(await session.column(statement, rows=self._encoded(rows, self.columns)))

    async def update(self, session: Session, rows: Sequence[T], *columns: str) -> None:
        if rows:
            changes = ", ".join(f"{column} = given.{column}" for column in map(self._column, columns))
            await session.execute(
                f"UPDATE {self._name} SET {changes}"
                f" FROM {self._given} AS given WHERE {self._name}.{self._key} = given.{self._key}",
                rows=self._encoded(rows, (self._key, *columns)),
            )

    async def earliest(self, session: Session, column: str, where: str = "true") -> datetime | None:
        time: datetime | None = await session.value(f"SELECT min({column}) FROM {self._name} WHERE {where}")
        return time

    def columns_but(self, *left_out: str) -> tuple[str, ...]:
        return tuple(column for column in self.columns if column not in (self._key, *left_out))

    @property
    def _given(self) -> str:
        return f"json_populate_recordset(NULL::{self._name}, %(rows)s::json)"

    def _column(self, field: str) -> str:
        return self._renamed.get(field, field)

    def _encoded(self, rows: Iterable[T], field_names: Sequence[str]) -> str:
        columns = [(self._column(field), field) for field in field_names]
        return to_json(
            [{column: _plain(getattr(row, field)) for column, field in columns} for row in rows]
        ).decode()


def _plain(value: object) -> object:
    # isinstance is slow on a pydantic class, and this runs for every field of every row.
    return value.as_written() if Model in type(value).__mro__ else value  # type: ignore[attr-defined]
