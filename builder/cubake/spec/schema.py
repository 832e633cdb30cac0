"""Generates JSON Schemas of the files that people write, for use in their editors."""

import ast
import inspect
import itertools
from dataclasses import dataclass

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from cubake.spec.catalog import ToolchainFile
from cubake.spec.document import SCHEMA
from cubake.spec.model import Model
from cubake.spec.recipe import Recipe
from cubake.spec.workspace import WorkspaceFile


@dataclass(frozen=True)
class Format:
    """A kind of file that people write: its name, and the model that validates it."""

    file: str
    model: type[Model]


FORMATS = {
    "recipe": Format("recipe.toml", Recipe),
    "workspace": Format("cubake.toml", WorkspaceFile),
    "toolchain": Format("toolchains/NAME.toml", ToolchainFile),
}


class _ForToml(GenerateJsonSchema):
    """Generates a schema for TOML, which has no null. Keys get no title: their name is enough."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        default = schema.get("default")
        if isinstance(default, Model) or default in (None, "", (), {}):
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        table = super().model_schema(schema)
        for key, text in _meanings(schema["cls"]).items():
            table["properties"][key] = table["properties"][key] | {"description": text}
        # As patterns, the spellings with _ are accepted but not offered for completion.
        spelled = {
            f"^{key.replace('-', '[-_]')}$": {k: v for k, v in value.items() if k != "description"}
            for key, value in table["properties"].items()
            if "-" in key
        }
        return table | ({"patternProperties": spelled} if spelled else {})

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value


def _meanings(model: type[Model]) -> dict[str, str]:
    """Return each key's docstring. pydantic would read them at import, slowing every command."""
    found = {}
    for base in reversed(model.__mro__):
        if not issubclass(base, Model):
            continue
        (definition,) = ast.parse(inspect.getsource(base)).body
        for pair in itertools.pairwise(getattr(definition, "body", ())):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[model.model_fields[name].alias or name] = inspect.cleandoc(text)
    return found


def json_schema(format: Format) -> JsonSchemaValue:
    schema = format.model.model_json_schema(schema_generator=_ForToml)
    version = {"type": "integer", "const": SCHEMA, "description": "The version of this format."}
    return {
        "$schema": _ForToml.schema_dialect,
        **schema,
        "title": format.file,
        "properties": {"schema": version, **schema["properties"]},
        "required": ["schema", *schema.get("required", ())],
        "$defs": schema.get("$defs", {}),
    }
