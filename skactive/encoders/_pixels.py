"""Reading one image, however it is given, as upright 8-bit RGB."""

import io
import os
import reprlib
from typing import Any

import numpy as np

from skactive._data.rejected import UnreadableRowError


def read_image(row: Any, position: int) -> Any:
    """A PIL image from a path, the bytes of a file, an array or a PIL image."""
    from PIL import Image

    is_path = isinstance(row, str | os.PathLike)
    try:
        if is_path or isinstance(row, bytes):
            with Image.open(os.path.expanduser(row) if is_path else io.BytesIO(row)) as image:
                return _as_rgb(image)
        return _as_rgb(row if isinstance(row, Image.Image) else _from_array(row))
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        what = f"is the file {os.fspath(row)!r}, which cannot" if is_path else "cannot"
        remedy = " Repair the file, or leave the row out." * is_path
        problem = f"{what} be read as an image: {str(error).rstrip('.')}.{remedy}"
        raise UnreadableRowError(position, problem) from error


def _from_array(row: Any) -> Any:
    from PIL import Image

    pixels = np.asarray(row.detach().cpu() if hasattr(row, "detach") else row)
    if pixels.dtype.kind not in "biuf" or pixels.ndim < 2:
        raise ValueError(f"it is {reprlib.repr(row)}. Pass a path, bytes, a PIL image or an array")
    if pixels.ndim > 3 or (pixels.ndim == 3 and pixels.shape[2] > 4) or not pixels.size:
        raise ValueError(
            f"it has shape {pixels.shape}, not (height, width) or (height, width, channels). If "
            "the channels come first, pass np.moveaxis(X, 1, -1)"
        )
    if pixels.dtype.kind == "b":
        pixels = pixels * 255
    elif pixels.dtype.kind == "u" and pixels.itemsize == 2:
        pixels = _from_16_bits(pixels)
    elif pixels.dtype.kind == "f" or pixels.min() < 0 or pixels.max() > 255:
        raise ValueError(
            f"the scale of its {pixels.dtype} pixels is unknown. Pass uint8 from 0 to 255, such as "
            "(255 * X).round().astype('uint8') for values from 0 to 1"
        )
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    return Image.fromarray(pixels.astype(np.uint8))


def _from_16_bits(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype.kind == "f" or pixels.min() < 0 or pixels.max() >= 2**16:
        raise ValueError("the scale of its 32-bit pixels is unknown. Convert it to 8 or 16 bits")
    return (pixels / 257).round().astype(np.uint8)


def _as_rgb(image: Any) -> Any:
    from PIL import Image, ImageOps

    if not image.width or not image.height:
        raise ValueError("it has no pixels")
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # PIL would clip these at 255
        image = Image.fromarray(_from_16_bits(np.asarray(image)))
    if image.has_transparency_data:  # the colour under a transparent pixel is arbitrary
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
