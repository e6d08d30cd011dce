"""Finding the images that cannot be read."""

from pathlib import Path

from PIL import Image

from skactive._cli._rows import image_paths
from skactive._cli.files import DataFile
from skactive._data.rejected import UnreadableRowError
from skactive._utils import progress
from skactive.campaign._values import preview
from skactive.encoders._pixels import read_image


def unreadable_images(file: DataFile) -> list[str]:
    """The names of those that cannot be read to their end."""
    paths = progress(image_paths(file), show=len(file.cells) > 1_000, description="Reading images")
    pairs = zip(file.cells["file"], paths, strict=True)
    return [name for name, path in pairs if not _is_readable(path)]


def check_headers(file: DataFile, left_out: list[str]) -> None:
    """Raise for files that do not even start as an image. That is quick to see."""
    known = set(left_out)
    pairs = zip(file.cells["file"], image_paths(file), strict=True)
    if names := [name for name, path in pairs if name not in known and not _opens(path)]:
        raise ValueError(
            "These files cannot be read as images, or have over 178 million pixels: "
            f"{preview(names)}. Repair or remove them, or pass --skip-unreadable."
        )


def _is_readable(path: Path) -> bool:
    try:
        read_image(path, 0)
    except UnreadableRowError:
        return False
    return True


def _opens(path: Path) -> bool:
    try:
        Image.open(path).close()
    except (OSError, ValueError, Image.DecompressionBombError):
        return False
    return True
