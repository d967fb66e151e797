"""What `evaluate` and `report` share: subgroups, costs, the class on show, and the footer."""

import hashlib
import os
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

import click
import pandas as pd
from click.core import ParameterSource

from gmmclf.cli.class_values import find_class, parse_costs
from gmmclf.files.table import name_key


def require_not_target(target: str | None, columns: Sequence[str]) -> None:
    """Refuse subgroups by the target, since any model is "off" within one true class."""
    if name_key(target or "target") in map(name_key, columns):
        raise ValueError("--by and --time need another column than the target")


def subgroup_columns(
    carried: Mapping[str, pd.Series], by: Sequence[str], categorical: Sequence[str]
) -> dict[str, pd.Series]:
    """Return the `by` columns. Those that are `categorical` are never cut into bands."""
    as_levels = {name_key(name) for text in categorical for name in (text, *text.split(","))}
    return {
        name: carried[name].astype("category") if name_key(name) in as_levels else carried[name]
        for name in by
    }


def class_options(costs: Sequence[str], positive: str | None, classes: list) -> dict[str, Any]:
    """Return `--costs` and `--positive` as the arguments of `write_report`."""
    shown = None if positive is None else find_class("--positive", positive, classes)
    return {"costs": parse_costs(costs, classes) if costs else None, "pos_label": shown}


def run_record(files: dict[str, str | None]) -> dict[str, str]:
    """Return the options that were given and each named file's SHA-256, with no folder names."""
    context = click.get_current_context()
    words = ["gmmclf", str(context.command.name)]
    for option in context.command.params:
        name = str(option.name)
        is_given = context.get_parameter_source(name) is ParameterSource.COMMANDLINE
        if not is_given or name in ("output", "as_json", "progress"):
            continue
        value = context.params[name]
        for each in value if isinstance(value, tuple) else [value]:
            if isinstance(each, bool):
                words.append(option.opts[0] if each else option.secondary_opts[0])
            else:
                words += option.opts[-1:] if isinstance(option, click.Option) else []
                is_file = each and each in files.values()
                words.append(os.path.basename(each) if is_file else _typed(each))
    record = {"Command": shlex.join(words)}
    for name, path in files.items():
        if path and os.path.isfile(path):
            with open(path, "rb") as file:
                record[f"{name} SHA-256"] = hashlib.file_digest(file, "sha256").hexdigest()
    return record


def _typed(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)
