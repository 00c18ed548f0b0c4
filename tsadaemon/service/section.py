"""The base class and the value types of the configuration's tables."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo

from tsadaemon.service.host.paths import credential


def located(path: Path, info: ValidationInfo) -> Path:
    """A relative path starts at the file that names it, so that it means the same from any folder."""
    scheme, _, name = str(path).partition(":")
    if scheme == "credential":
        return credential(name)
    if not path.parts or not str(path).isprintable():
        raise ValueError("expected a path")
    folder: Path = info.context or Path.cwd()
    return folder / os.path.expanduser(path)  # noqa: PTH111 - Path's own raises on an unknown user


Location = Annotated[Path, AfterValidator(located)]
Count = Annotated[int, Field(strict=True, gt=0)]
Amount = Annotated[float, Field(strict=True, gt=0, le=1e9)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
