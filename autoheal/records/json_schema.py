"""Build a model's JSON schema, in which a field's docstring is its description.

Pydantic's own `use_attribute_docstrings` would read the source files at every start of the program.
"""

import ast
import inspect
import sys
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import ModelSchema


def described_schema(model: type[BaseModel]) -> dict[str, Any]:
    return model.model_json_schema(by_alias=True, schema_generator=_WithDocstrings)


class _WithDocstrings(GenerateJsonSchema):
    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        result, model = super().model_schema(schema), schema["cls"]
        for name, text in _docstrings(model).items():
            key = model.model_fields[name].alias if name in model.model_fields else None
            if text and (field := result["properties"].get(key or name)) is not None:
                field["description"] = text
        return result


def _docstrings(model: type[BaseModel]) -> dict[str, str]:
    """Map each field to the text below it, in the last class that declares it."""
    found = {}
    for each in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
        for statement, following in pairwise([*_classes_in(each.__module__)[each.__name__].body, None]):
            match statement, following:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = inspect.cleandoc(text)
                case ast.AnnAssign(ast.Name(name)), _:
                    found[name] = ""
    return found


@cache
def _classes_in(module: str) -> dict[str, ast.ClassDef]:
    source = ast.parse(inspect.getsource(sys.modules[module]))
    return {each.name: each for each in source.body if isinstance(each, ast.ClassDef)}
