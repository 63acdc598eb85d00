"""The setting `former_names` of a model."""

import re
from datetime import date
from typing import Annotated, Any

from pydantic import BeforeValidator


def _dated(value: Any) -> Any:
    if isinstance(value, str):
        value = [value]
    for name in value if isinstance(value, list | dict) else ():
        if not (isinstance(name, str) and re.fullmatch(r"\w+\.\w+", name) and name == name.lower()):
            raise ValueError(f"{name!r} is not a table's name. Write [mart.old], or {{mart.old: 2025-06-30}}")
    return dict.fromkeys(value) if isinstance(value, list) else value


FormerNames = Annotated[
    dict[str, date | None], BeforeValidator(_dated, json_schema_input_type=str | list[str] | dict[str, date | None])
]
