"""The JSON Schema of `backfill.yaml`, for editors and the reference."""

import ast
import inspect
import json
from itertools import pairwise

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import ModelSchema

from backfill_assets.core.values import Section
from backfill_assets.project.settings import Settings


def json_schema() -> str:
    return json.dumps(Settings.model_json_schema(schema_generator=_Described), indent=2) + "\n"


class _Described(GenerateJsonSchema):
    """Describes each setting by its docstring. pydantic can too, but it reads them whenever any command starts."""

    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        generated = super().model_schema(schema)
        for section in (base for base in schema["cls"].__mro__ if issubclass(base, Section)):
            [definition] = ast.parse(inspect.getsource(section)).body
            for pair in pairwise(ast.iter_child_nodes(definition)):
                match pair:
                    case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                        generated["properties"][name]["description"] = text
        return generated
