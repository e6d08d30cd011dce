"""What a campaign remembers of the commands that made it, and finding it beside its data."""

import os
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from skactive.campaign import Campaign

SUFFIX = ".skactive.db"
_KEY = "command_line"
_SQLITE = b"SQLite format 3\0"


@dataclass(frozen=True)
class Recipe:
    """It is stored as JSON in the campaign's metadata: see doc/guide/formats.rst."""

    data: str = ""  # relative to the campaign's folder
    read: dict[str, Any] = field(default_factory=dict)  # the ReadOptions that were given
    task: str = "class"  # or "tags", "number", "find"
    find: str | None = None
    classes: list[str] = field(default_factory=list)  # those that flags have named
    mode: str = ""  # "text", "table" or "images"
    inputs: dict[str, str] = field(default_factory=dict)  # each column's type
    id: str | None = None
    ids_are_numbers: bool = True
    labels: str | None = None
    guesses: str | None = None
    confidence: str | None = None
    ignore: list[str] = field(default_factory=list)
    show: list[str] = field(default_factory=list)
    of_classes: str | None = None  # a column that was found to hold the classes, so is not shown
    encoder: str | None = None
    revision: str | None = None
    audit: int = 0
    pool: str = ""  # a digest of the ids from which the audit was drawn
    order: list[list[int]] = field(default_factory=list)  # see `order_of`
    unreadable: list[str] = field(default_factory=list)  # images that were skipped as such
    written: list[str] = field(default_factory=list)  # digests of files that may be replaced

    @classmethod
    def stored_in(cls, campaign: Path) -> Self | None:
        if not is_there(campaign) or not (stored := Campaign.read_metadata(campaign).get(_KEY)):
            return None
        if stored.keys() - {each.name for each in fields(cls)}:
            raise ValueError(f"{campaign} was made by a newer skactive. Upgrade skactive.")
        return cls(**stored)

    def metadata_for(self, campaign: Path) -> dict[str, Any] | None:
        """The campaign's metadata with this recipe in it, or None if it has that already."""
        before = Campaign.read_metadata(campaign) if is_there(campaign) else {}
        after = before | {_KEY: asdict(self)}
        return None if after == before else after

    @property
    def features(self) -> tuple[Any, ...]:
        """All that decides what the model is given of a row."""
        return self.mode, [*self.inputs.items()], self.guesses, self.confidence

    @property
    def columns(self) -> list[str]:
        """Those that a file must have for the model to predict on it."""
        return [*self.inputs, *filter(None, (self.guesses, self.confidence))]


def is_there(campaign: Path) -> bool:
    return campaign.is_file() and campaign.stat().st_size > 0


def locate(named: Path, campaign: Path | None) -> tuple[Path, Path]:
    """The data and the campaign, from a command's DATA, which may be either, and --campaign."""
    if not named.exists():
        raise FileNotFoundError(f"There is no file or folder {named}. Check its name.")
    if not _is_database(named):
        if campaign is None:
            place = Path(os.path.abspath(named))
            campaign = place.with_name((place.name if named.is_dir() else place.stem) + SUFFIX)
            _check_is_for(named, campaign)
        return named, campaign
    if campaign is not None and campaign.resolve() != named.resolve():
        raise ValueError(f"{named} is a campaign. Name the data instead, or leave out --campaign.")
    remedy = f"Name the data, and pass --campaign {named}."
    if (recipe := Recipe.stored_in(named)) is None:
        raise ValueError(f"{named} was not made by `skactive label`, and names no data. {remedy}")
    if not (data := _data_of(named, recipe)).exists():
        raise FileNotFoundError(f"The data of {named} is no longer at {data}. {remedy}")
    return data, named


def relative_path(data: Path, campaign: Path) -> str:
    """A link to the data keeps its own name, so that it can move with its folder."""
    place = Path(os.path.abspath(data))
    place, folder = place.parent.resolve() / place.name, campaign.resolve().parent
    is_on_same_drive = place.drive == folder.drive
    return Path(os.path.relpath(place, folder) if is_on_same_drive else place).as_posix()


def _data_of(campaign: Path, recipe: Recipe) -> Path:
    return Path(os.path.normpath(campaign.resolve().parent / recipe.data))


def _check_is_for(data: Path, campaign: Path) -> None:
    """tickets.csv and tickets.xlsx have the same default campaign, but may be different data."""
    if (recipe := Recipe.stored_in(campaign)) is None:
        return
    if (other := _data_of(campaign, recipe)).exists() and not other.samefile(data):
        raise ValueError(
            f"{campaign.name} is the campaign of {recipe.data}. To go on with it in {data.name}, "
            f"pass --campaign {campaign}. To start another, pass --campaign with a new name."
        )


def _is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE)) == _SQLITE
