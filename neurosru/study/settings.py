"""Every option of the command line and of a TOML recipe, checked."""

import difflib
import tomllib
from pathlib import Path
from typing import Any, Literal

from joblib import cpu_count
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from neurosru.errors import InputError
from neurosru.extraction.options import Inputs
from neurosru.parallel import Executor, Progress

_DEFAULT_MAX_JOBS = 8


class Files(BaseModel):
    manifest: Path | None = Field(default=None, description="One row per subject, with its group.")
    tensors: Path | None = Field(
        default=None, description="A tensors.tsv, AFQ's nodes.csv or pyAFQ's tract_profiles.csv."
    )
    subjects: Path | None = Field(default=None, description="One row per subject, with its group.")
    out: Path | None = Field(default=None, description="The folder to write to.")


class Comparison(BaseModel):
    group: str = Field(default="group", description="The column that holds the groups.")
    compare: tuple[str, str] | None = Field(
        default=None, description="The two groups to compare. Effects are A minus B."
    )
    tracts: tuple[str, ...] = Field(default=(), description="Only these tracts.")
    covariates: tuple[str, ...] = Field(default=(), description="Columns to adjust for.")
    blocks: str | None = Field(
        default=None, description="A column, such as site, within which labels are exchanged."
    )
    paired: str | None = Field(
        default=None, description="A column whose value each scan shares with one of the other group."
    )


class Testing(BaseModel):
    permutations: int = Field(default=10_000, ge=1, description="Relabellings to draw.")
    seed: int = Field(default=0, ge=0, description="Seed of the relabellings.")
    refit: Literal["newton", "full"] = Field(
        default="newton", description="full retrains both groups' models under every relabelling."
    )
    export: bool = Field(
        default=False, description="Also save the design, relabellings and distances for PALM or R."
    )


class Workers(BaseModel):
    jobs: int | None = Field(
        default=None,
        description=f"Worker processes; -1 is all allocated CPUs. Default: those, up to {_DEFAULT_MAX_JOBS}.",
    )
    scheduler: str | None = Field(default=None, description="Address of a Dask scheduler to work through.")


class Settings(Workers, Testing, Comparison, Inputs, Files):
    """One recipe serves every command, and each takes the options that it has."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    @field_validator("tracts", "covariates", mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        if isinstance(value, str):
            return [name.strip() for name in value.split(",") if name.strip()]
        return value

    @field_validator("compare", mode="before")
    @classmethod
    def _two(cls, value: Any) -> Any:
        value = cls._split(value)
        if isinstance(value, list) and len(value) != 2:
            raise ValueError("name exactly two groups, as A,B")
        return value

    @field_validator("tract", mode="before")
    @classmethod
    def _named(cls, value: Any) -> Any:
        if not isinstance(value, list | str):
            return value
        items = [str(item).partition("=") for item in ([value] if isinstance(value, str) else value)]
        named = {name.strip(): path for name, _, path in items}
        if len(named) < len(items) or not all(name and path for name, path in named.items()):
            raise ValueError("give each tract once, as NAME=PATH or, for its nodes, NAME=N")
        return named

    @field_validator("nodes", mode="before")
    @classmethod
    def _per_tract(cls, value: Any) -> Any:
        return cls._named(cls._split(value)) if isinstance(value, str) and "=" in value else value

    @field_validator("jobs")
    @classmethod
    def _some(cls, value: int | None) -> int | None:
        if value is not None and value < 1 and value != -1:
            raise ValueError("give a number of workers, or -1 for all allocated CPUs")
        return value

    @property
    def n_jobs(self) -> int:
        return cpu_count() if self.jobs == -1 else self.jobs or min(cpu_count(), _DEFAULT_MAX_JOBS)

    def executor(self, cache: Path | None, progress: Progress | None) -> Executor:
        return Executor(self.n_jobs, self.scheduler, cache, progress)

    @property
    def inputs(self) -> Inputs:
        """The imaging inputs, narrowed to ``tracts``."""
        named = [*self.tracts, *(self.nodes if isinstance(self.nodes, dict) else ())]
        if unknown := sorted(set(named) - set(self.tract)):
            raise InputError(
                f"--tracts or --nodes names {unknown}, but --tract gave {list(self.tract)}. Use those names."
            )
        chosen = {name: path for name, path in self.tract.items() if name in (self.tracts or self.tract)}
        return Inputs.model_validate(self.model_dump(include=set(Inputs.model_fields)) | {"tract": chosen})

    def path(self, name: str) -> Path:
        """One of `Files` that the command cannot do without."""
        path: Path | None = getattr(self, name)
        if path is None:
            option = name.upper() if name in ("manifest", "tensors") else f"--{name}"
            raise InputError(f"{option} is missing. Give it on the command line, or as `{name}` in --config.")
        return path.expanduser().absolute()


def load_settings(options: dict[str, Any], config: Path | None = None) -> Settings:
    """The recipe's settings, overridden by ``options``."""
    recipe = _read_recipe(config).model_dump(exclude_unset=True) if config else {}
    return _validated(recipe | options, "--")


def _validated(values: dict[str, Any], where: str) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        problems: dict[str, str] = {}
        for fault in error.errors():
            name = str(fault["loc"][0])
            reason = f"{fault['msg'].removeprefix('Value error, ')}; got {fault['input']!r}."
            if fault["type"] == "extra_forbidden":
                close = difflib.get_close_matches(name, Settings.model_fields, n=1)
                reason = "no such option. " + (f"Did you mean {close[0]}?" if close else "See --help.")
            # Of an option that takes two types, the fault found deepest in the value is the telling one.
            if name not in problems or len(fault["loc"]) > 2:
                problems[name] = f"{where}{name.replace('_', '-')}: {reason}"
        raise InputError(*problems.values()) from None


def _read_recipe(path: Path) -> Settings:
    """A TOML file's options, with its paths taken from its own folder."""
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path} cannot be read as TOML in UTF-8: {error}. Windows paths need 'single quotes'."
        ) from None
    recipe = _validated({name.replace("-", "_"): value for name, value in values.items()}, f"{path}, ")

    def located(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: located(item) for name, item in value.items()}
        whole = path.absolute().parent / Path(value).expanduser()
        return whole if isinstance(value, Path) else str(whole)

    paths = recipe.model_fields_set & {*Files.model_fields, *Inputs.PATH_FIELDS}
    return recipe.model_copy(update={name: located(getattr(recipe, name)) for name in paths})
