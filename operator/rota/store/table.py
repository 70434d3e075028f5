"""Converts between rows and the model's dataclasses, and writes a whole batch in one statement.

A field has the same name as its column, unless the table lists it in `renamed`.
"""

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
"""A SQL table expression, `wanted (namespace, name)`, for looking up many names at once."""


def named(names: Collection[Name]) -> dict[str, list[str]]:
    """Return the statement parameters that NAMED needs."""
    return {"namespaces": [name.namespace for name in names], "names": [name.name for name in names]}


class Table(Generic[T]):
    """One table and its dataclass. Only Rota's own constants are formatted into the SQL, never a value."""

    def __init__(
        self, name: str, model: type[T], *, key: str, renamed: Mapping[str, str] | None = None
    ) -> None:
        """`renamed` maps a field to its column, where the two names differ."""
        self.name, self._key, self.renamed = name, key, renamed or {}
        self.field_names = tuple(field.name for field in fields(model))
        self._adapter: TypeAdapter[list[T]] = TypeAdapter(list[model])  # type: ignore[valid-type]

    async def select(self, session: Session, statement: str, /, **parameters: object) -> list[T]:
        return self.from_rows(await session.rows(statement, **parameters))

    def from_rows(self, rows: list[Row]) -> list[T]:
        for field, column in self.renamed.items():
            for row in rows:
                row[field] = row[column]
        return self._adapter.validate_python(rows)

    async def get(self, session: Session, keys: Iterable[object]) -> dict[Any, T]:
        if not (wanted := list(set(keys))):
            return {}
        found = await self.select(
            session, f"SELECT * FROM {self.name} WHERE {self._key} = ANY(%(keys)s)", keys=wanted
        )
        return {getattr(row, self._key): row for row in found}

    async def get_in_order(self, session: Session, keys: Sequence[object]) -> list[T]:
        found = await self.get(session, keys)
        return [found[key] for key in keys if key in found]

    async def insert(self, session: Session, rows: Sequence[T], on_conflict: str = "") -> set[Any]:
        """Insert the rows, and return the keys of those that were inserted."""
        if not rows:
            return set()
        columns = ", ".join(map(self.column_of, self.field_names))
        statement = (
            f"INSERT INTO {self.name} ({columns}) SELECT {columns} FROM {self._batch_source}"
            f" {on_conflict} RETURNING {self._key}"
        )
        return set(await session.column(statement, rows=self._encoded(rows, self.field_names)))

    async def upsert(self, session: Session, rows: Sequence[T]) -> None:
        """Insert the rows, and overwrite those whose keys are already stored."""
        changes = ", ".join(
            f"{column} = excluded.{column}" for column in map(self.column_of, self.fields_except())
        )
        await self.insert(session, rows, f"ON CONFLICT ({self._key}) DO UPDATE SET {changes}")

    async def update(self, session: Session, rows: Sequence[T], *field_names: str) -> None:
        """Write the named fields of these rows."""
        if rows:
            changes = ", ".join(f"{column} = given.{column}" for column in map(self.column_of, field_names))
            await session.execute(
                f"UPDATE {self.name} SET {changes}"
                f" FROM {self._batch_source} AS given WHERE {self.name}.{self._key} = given.{self._key}",
                rows=self._encoded(rows, (self._key, *field_names)),
            )

    async def earliest(self, session: Session, column: str, where: str = "true") -> datetime | None:
        time: datetime | None = await session.value(f"SELECT min({column}) FROM {self.name} WHERE {where}")
        return time

    def fields_except(self, *left_out: str) -> tuple[str, ...]:
        """Return the names of all fields except the key and those given."""
        return tuple(name for name in self.field_names if name not in (self._key, *left_out))

    @property
    def _batch_source(self) -> str:
        return f"json_populate_recordset(NULL::{self.name}, %(rows)s::json)"

    def column_of(self, field: str) -> str:
        return self.renamed.get(field, field)

    def _encoded(self, rows: Iterable[T], field_names: Sequence[str]) -> str:
        columns = [(self.column_of(field), field) for field in field_names]
        return to_json(
            [{column: _json_value(getattr(row, field)) for column, field in columns} for row in rows]
        ).decode()


def _json_value(value: object) -> object:
    # isinstance is slow on a pydantic class, and this runs for every field of every row.
    return value.as_written() if Model in type(value).__mro__ else value  # type: ignore[attr-defined]
