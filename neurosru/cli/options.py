"""Typer options made from the settings' fields, so that flags, recipes and help cannot drift apart."""

from collections.abc import Callable, Collection
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic import BaseModel

from neurosru.errors import InputError
from neurosru.extraction.options import Inputs
from neurosru.study.settings import Comparison, Files, Settings, Testing, Workers, load_settings

_PANELS: dict[type[BaseModel], str | None] = {
    Files: None,
    Inputs: "Inputs",
    Comparison: "Design",
    Testing: "Test",
    Workers: "Workers",
}
_ARGUMENTS = ("manifest", "tensors")
_LISTS = ("compare", "tracts", "covariates")
_METAVARS = (
    {"tract": "NAME=PATH", "out": "DIR", "subjects": "TABLE", "scheduler": "ADDRESS"}
    | dict.fromkeys(_LISTS, "A,B")
    | dict.fromkeys(("group", "blocks", "paired"), "COLUMN")
    | dict.fromkeys(("nodes", "permutations", "seed", "jobs", "threshold", "shell"), "N")
)


def _parameter(name: str) -> Parameter:
    field = Settings.model_fields[name]
    kind: Any = list[str] if name in (*_LISTS, "tract", "blocks") else str
    if name in _ARGUMENTS:
        option = typer.Argument(help=field.description, metavar=name.upper(), show_default=False)
    elif field.annotation is bool:
        kind, option = bool, typer.Option(help=field.description, rich_help_panel="Test", show_default=False)
    else:
        choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        text = f"{field.description} One of {', '.join(choices)}." if choices else str(field.description)
        option = typer.Option(
            f"--{name.replace('_', '-')}",
            help=text + (f" Default: {field.default}." if isinstance(field.default, int | str) else ""),
            metavar=_METAVARS.get(name, "WORD" if choices else "PATH"),
            rich_help_panel=next(panel for model, panel in _PANELS.items() if name in model.model_fields),
            show_default=False,
        )
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option])


def with_settings(names: Collection[str]) -> Callable[[Callable[[Settings], None]], Callable[..., None]]:
    """Turn a function of `Settings` into a Typer command with these options and ``--config``."""
    recipe = typer.Option(metavar="FILE.toml", help="A recipe of any options. The command line wins.")
    config = Parameter(
        "config", Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[Path | None, recipe]
    )
    parameters = [*map(_parameter, names), config]

    def decorate(function: Callable[[Settings], None]) -> Callable[..., None]:
        def command(config: Path | None, **options: Any) -> None:
            given = {name: value for name, value in options.items() if value not in (None, [])}
            given |= {name: ",".join(given[name]) for name in _LISTS if name in given}
            if len(blocks := given.get("blocks", [])) > 1:
                raise InputError(
                    f"--blocks takes one column, and got {blocks}. Combine them in a new column, or give the "
                    "others to --covariates."
                )
            function(load_settings(given | ({"blocks": blocks[0]} if blocks else {}), config))

        command.__name__, command.__doc__ = function.__name__, function.__doc__
        vars(command)["__signature__"] = Signature(parameters)
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate
