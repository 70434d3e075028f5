"""Converts between rows and the model's dataclasses, and writes a whole batch in one statement.

Each field has the same name as its column.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import fields
from datetime import datetime
from operator import attrgetter
from types import UnionType
from typing import TYPE_CHECKING, Any, Generic, TypeVar, get_args, get_type_hints

from pydantic import TypeAdapter
from pydantic_core import to_json

from rota.model.custom_object import Name
from rota.resources.base import Model
from rota.store.session import Row, Session
from rota.store.statements import Statement

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

T = TypeVar("T", bound="DataclassInstance")

NAMED = "unnest(%(namespaces)s::text[], %(names)s::text[]) AS wanted (namespace, name)"
"""A SQL table expression, `wanted (namespace, name)`, for looking up many names at once."""


def named(names: Collection[Name]) -> dict[str, list[str]]:
    """Return the statement parameters that NAMED needs."""
    return {"namespaces": [name.namespace for name in names], "names": [name.name for name in names]}


def looked_up(column: str, value: str) -> str:
    """Return a join's condition that PostgreSQL can meet only by looking each value up in the column's index.

    With a plain `=`, it may walk the whole index and compare each row with each value. It does so when it has
    analyzed the table while that was empty, as the tables of work in progress often are before a burst.
    """
    return f"{column} = ANY(ARRAY[{value}])"


class Table(Generic[T]):
    """One table and its dataclass. Only Rota's own constants are formatted into the SQL, never a value."""

    def __init__(self, name: str, model: type[T], *, key: str) -> None:
        self.name = name
        self.key = key
        self.field_names = tuple(field.name for field in fields(model))
        self._models = frozenset(name for name, hint in get_type_hints(model).items() if _is_model(hint))
        self._adapter: TypeAdapter[list[T]] = TypeAdapter(list[model])  # type: ignore[valid-type]

    async def select(self, session: Session, statement: str, /, **parameters: object) -> list[T]:
        return self.from_rows(await session.rows(statement, **parameters))

    def from_rows(self, rows: list[Row]) -> list[T]:
        return self._adapter.validate_python(rows)

    async def get(self, session: Session, keys: Iterable[object]) -> dict[Any, T]:
        if not (wanted := list(set(keys))):
            return {}
        return {getattr(row, self.key): row for row in await self.select(session, self.by_keys, keys=wanted)}

    async def get_in_order(self, session: Session, keys: Sequence[object]) -> list[T]:
        found = await self.get(session, keys)
        return [found[key] for key in keys if key in found]

    async def insert(self, session: Session, rows: Sequence[T], on_conflict: str = "") -> None:
        if rows:
            await _execute(session, self.insertion(self.name, rows, on_conflict))

    async def upsert(self, session: Session, rows: Sequence[T]) -> None:
        """Insert the rows, and overwrite those whose keys are already stored."""
        changes = ", ".join(f"{field} = excluded.{field}" for field in self.fields_except())
        await self.insert(session, rows, f"ON CONFLICT ({self.key}) DO UPDATE SET {changes}")

    async def update(self, session: Session, rows: Sequence[T], *field_names: str) -> None:
        """Write the named fields of these rows."""
        if rows:
            await _execute(session, self.change(self.name, rows, field_names))

    async def earliest(self, session: Session, column: str, where: str = "true") -> datetime | None:
        time: datetime | None = await session.value(f"SELECT min({column}) FROM {self.name} WHERE {where}")
        return time

    def fields_except(self, *left_out: str) -> tuple[str, ...]:
        """Return the names of all fields except the key and those given."""
        excluded = {self.key, *left_out}
        return tuple(name for name in self.field_names if name not in excluded)

    @property
    def by_keys(self) -> str:
        return f"SELECT * FROM {self.name} WHERE {self.key} = ANY(%(keys)s)"

    def insertion(self, table: str, rows: Iterable[T], on_conflict: str = "") -> Statement:
        columns = ", ".join(self.field_names)
        text = f"INSERT INTO {table} ({columns}) SELECT {columns} FROM {_given_rows(table)} {on_conflict}"
        return Statement(text, {"rows": self._encoded(rows, self.field_names)})

    def change(self, table: str, rows: Iterable[T], field_names: Sequence[str]) -> Statement:
        changes = ", ".join(f"{field} = given.{field}" for field in field_names)
        same_row = looked_up(f"{table}.{self.key}", f"given.{self.key}")
        text = f"UPDATE {table} SET {changes} FROM {_given_rows(table)} WHERE {same_row}"
        return Statement(text, {"rows": self._encoded(rows, (self.key, *field_names))})

    def _encoded(self, rows: Iterable[T], field_names: Sequence[str]) -> str:
        """A field that is None is left out, which PostgreSQL reads as NULL."""
        values_of = attrgetter(*field_names, self.key)
        encoded = [
            {
                name: value
                for name, value in zip(field_names, values_of(row), strict=False)
                if value is not None
            }
            for row in rows
        ]
        for name in self._models.intersection(field_names):
            for values in encoded:
                if name in values:
                    values[name] = values[name].as_written()
        return to_json(encoded).decode()


def _is_model(hint: object) -> bool:
    """Whether a field holds one of Rota's pydantic models, of which only the fields that are set are stored."""
    options = get_args(hint) if isinstance(hint, UnionType) else (hint,)
    return any(isinstance(option, type) and issubclass(option, Model) for option in options)


def _given_rows(table: str) -> str:
    return f"json_populate_recordset(NULL::{table}, %(rows)s::json) AS given"


async def _execute(session: Session, statement: Statement) -> None:
    await session.execute(statement.text, **statement.parameters or {})
