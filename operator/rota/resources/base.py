"""What all resource models share: camelCase names, CEL rules, and errors that name the field."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, GetJsonSchemaHandler, ValidationError
from pydantic.alias_generators import to_camel
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

from rota.resources.docstrings import describe_fields
from rota.resources.errors import SpecError

GROUP = "rota.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"


@dataclass(frozen=True)
class CelRule:
    """A CEL rule that the API server enforces. Put it in `Annotated[...]`, or in a model's `rules`."""

    rule: str
    message: str

    def add_to(self, schema: JsonSchemaValue) -> JsonSchemaValue:
        known = schema.get("x-kubernetes-validations", [])
        return {**schema, "x-kubernetes-validations": [*known, {"rule": self.rule, "message": self.message}]}

    def __get_pydantic_json_schema__(
        self, core: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        return self.add_to(handler(core))


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
        defer_build=True,
    )

    rules: ClassVar[tuple[CelRule, ...]] = ()

    @classmethod
    def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        schema = handler(core)
        definition = handler.resolve_ref_schema(schema)
        describe_fields(cls, definition)
        definition.pop("x-kubernetes-validations", None)
        for rule in cls.rules:
            definition.update(rule.add_to(definition))
        return schema

    def as_written(self) -> dict[str, Any]:
        """Return the fields that were set explicitly, as JSON values."""
        return self.model_dump(mode="json", exclude_unset=True, exclude_none=True)


M = TypeVar("M", bound=Model)


def parse(model: type[M], value: Mapping[str, Any]) -> M:
    """Validate a value against a model. Raises SpecError for the first mistake."""
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise SpecError.first_of(error) from None


def immutable(*fields: str) -> tuple[CelRule, ...]:
    """Return the CEL rules that forbid changing, adding or removing these fields."""
    return tuple(
        CelRule(
            f"has(self.{name}) ? has(oldSelf.{name}) && self.{name} == oldSelf.{name} : !has(oldSelf.{name})",
            f"{name} cannot be changed; create another object",
        )
        for name in fields
    )
