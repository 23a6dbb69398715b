"""The pictures that trials wrote, made safe to embed.

A solver's files are not trusted. A bitmap is decoded and written anew, so nothing of it but its pixels reaches the
page. An SVG goes into an `img` element, where a browser runs no script and loads nothing.
"""

import base64
import glob
import io
import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from PIL import Image, ImageOps

MOST_PER_TRIAL = 12
_MOST_BYTES, _MOST_SVG_BYTES, _MOST_PIXELS = 50_000_000, 2_000_000, 40_000_000
_MOST_MATCHES = 10_000
_LARGEST = (1200, 1200)
_LARGEST_PNG_BYTES = 300_000
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "PPM")
_NO_IMAGE = "it is no readable PNG, JPEG, GIF, WebP, BMP, PPM or SVG image"


@dataclass(frozen=True)
class Picture:
    """One file, by its path within the trial's folder. It has either a data `uri` or the `fault` that keeps it out."""

    name: str
    uri: str = ""
    fault: str = ""


class _RefusedError(Exception):
    """Says why a file is not shown."""


def pictures(folder: Path, patterns: Sequence[str], cases: Sequence[str]) -> list[Picture]:
    """The files that the patterns match in a trial's folder and in its cases'. Past the limit, one says so."""
    found = list(dict.fromkeys(_matches(folder, patterns, cases)))
    shown = [_picture(folder, name) for name in found[:MOST_PER_TRIAL]]
    if len(found) > MOST_PER_TRIAL:
        shown.append(Picture("Further images", fault=f"only {MOST_PER_TRIAL} are shown for a trial"))
    return shown


def _matches(folder: Path, patterns: Sequence[str], cases: Sequence[str]) -> Iterator[str]:
    for pattern in patterns:
        for base in (folder, *(folder / case for case in cases)):
            literal = os.path.lexists(base / pattern)  # a name such as cp[1].png is no glob
            names = [pattern] if literal else islice(glob.iglob(pattern, root_dir=base), _MOST_MATCHES)
            yield from sorted(str((base / name).relative_to(folder)) for name in names)


def _picture(folder: Path, name: str) -> Picture:
    try:
        kind, data = _encoded(folder, folder / name)
    except _RefusedError as error:
        return Picture(name, fault=str(error))
    except OSError as error:
        return Picture(name, fault=f"it cannot be read: {error.strerror}" if error.strerror else _NO_IMAGE)
    return Picture(name, f"data:image/{kind};base64,{base64.b64encode(data).decode()}")


def _encoded(folder: Path, path: Path) -> tuple[str, bytes]:
    """The image's media subtype and its bytes."""
    if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder)):
        raise _RefusedError("it links out of the trial's folder")
    if not path.is_file():  # reading a pipe would never end
        raise _RefusedError("it is no ordinary file")
    is_svg = path.suffix.lower() == ".svg"
    if path.stat().st_size > (most := _MOST_SVG_BYTES if is_svg else _MOST_BYTES):
        raise _RefusedError(f"it is larger than {most // 1_000_000} MB")
    return ("svg+xml", _svg(path.read_bytes())) if is_svg else _bitmap(path)


def _svg(data: bytes) -> bytes:
    # A few entities can expand to gigabytes. Without the zero bytes, they are found in UTF-16 too.
    if b"<!ENTITY" in data.replace(b"\0", b""):
        raise _RefusedError("it declares XML entities")
    try:
        root = ElementTree.fromstring(data)
    except (ElementTree.ParseError, ValueError, LookupError):
        raise _RefusedError(_NO_IMAGE) from None
    if root.tag != "{http://www.w3.org/2000/svg}svg":
        raise _RefusedError(_NO_IMAGE)
    return data


def _in_eight_bits(image: Image.Image) -> Image.Image:
    """A grey image of 16-bit or floating-point values, which Pillow would clip at 255.

    Floats run from black at 0 to white at 1, or over their whole range if they exceed that. A NaN is transparent.
    """
    values = np.asarray(image, dtype=np.float64)
    shown = np.isfinite(values) & (values != image.info.get("transparency", np.nan))
    low, high = 0.0, 1.0 if image.mode == "F" else 65535.0
    if shown.any() and (values[shown].min() < low or values[shown].max() > high):
        low, high = values[shown].min(), values[shown].max()
    grey = np.rint((np.where(shown, values, low) - low) * (255 / (high - low or 1)))
    return Image.merge("LA", [Image.fromarray(band.astype(np.uint8)) for band in (grey, shown * 255)])


def _bitmap(path: Path) -> tuple[str, bytes]:
    too_large = _RefusedError(f"it has over {_MOST_PIXELS // 1_000_000} million pixels")
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > _MOST_PIXELS:
                raise too_large
            ImageOps.exif_transpose(image, in_place=True)
            pixels = (_in_eight_bits(image) if image.mode.startswith(("I", "F")) else image).convert("RGBA")
    except Image.DecompressionBombError:
        raise too_large from None
    except (ValueError, SyntaxError, EOFError):  # how some of Pillow's decoders report damage
        raise _RefusedError(_NO_IMAGE) from None
    pixels.thumbnail(_LARGEST, Image.Resampling.LANCZOS)
    flat = Image.new("RGB", pixels.size, "white")
    flat.paste(pixels, mask=pixels)
    flat.save(stream := io.BytesIO(), "PNG")
    if stream.tell() <= _LARGEST_PNG_BYTES:
        return "png", stream.getvalue()
    flat.save(stream := io.BytesIO(), "JPEG", quality=88)
    return "jpeg", stream.getvalue()
