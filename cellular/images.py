"""Reading pictures and masks, and writing masks."""

import os
import warnings
from pathlib import Path
from typing import BinaryIO

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image, ImageOps

from crossbar_sim.cellular.processing import Floats, grey
from crossbar_sim.support import checks, files

FORMATS = "PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM"  # not EPS, for which Pillow would run Ghostscript
LOSSLESS = ".png", ".tif", ".tiff", ".bmp", ".gif", ".pgm"
SUFFIXES = *LOSSLESS, ".jpg", ".jpeg", ".webp", ".ppm", ".pbm", ".dcm", ".dicom"
MOST_PIXELS = 8192 * 8192
MOST_LABELS = 16  # a mask with more values than this is blurred or compressed, and not a map of labels

_PHOTOMETRIC, _WHITE_IS_ZERO, _ORIENTATION = 262, 0, 274  # TIFF tags
_TIFF_STARTS = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_BEYOND_PILLOW = "int8", "uint32", "int64", "uint64", "float16", "float64"  # it refuses these, or mistakes their sign


def read_image(path: str | os.PathLike[str]) -> Floats:
    """A picture as grey values from 0 to 1, the way up that a viewer shows it.

    What is transparent becomes black behind a light picture, and white behind a dark one.
    """
    values, alpha = _read(Path(path))
    if alpha is not None:
        backdrop = float((values * alpha).sum() < alpha.sum() / 2)
        values = values * alpha + backdrop * (1 - alpha)
    return values


def read_mask(path: str | os.PathLike[str]) -> NDArray[np.bool_]:
    """A two-valued picture, such as 0/1 or 0/255, as true where it is lighter, or where alone it is opaque."""
    values, alpha = _read(Path(path))
    if alpha is not None:
        opaque = alpha > 0.5
        values = values * opaque if (values * opaque).any() else opaque.astype(np.float32)
    levels = np.unique(values)
    if len(levels) == 1:
        return values > 0
    scaled = (values - levels[0]) / (levels[-1] - levels[0])
    if 2 < len(levels) <= MOST_LABELS:
        raise ValueError(f"{path}: a mask must have two values, but this has {len(levels)}. Save one label alone")
    if np.count_nonzero(np.abs(scaled - 0.5) < 0.25) > np.count_nonzero(scaled > 0.25) / 3:
        raise ValueError(f"{path}: a mask must be black and white, but much of this is grey")
    return scaled > 0.5


def check_mask_path(path: Path) -> None:
    """Refuse a file type that would not keep a mask exactly."""
    if path.suffix.lower() not in LOSSLESS:
        raise ValueError(f"{path}: a mask is written without loss, so its name must end in {', '.join(LOSSLESS)}")


def write_mask(path: str | os.PathLike[str], mask: NDArray[np.bool_]) -> None:
    """Write an 8-bit picture, white where ``mask`` is positive."""
    check_mask_path(Path(path))
    with files.replacing(path) as temporary:
        Image.fromarray((mask > 0) * np.uint8(255)).save(temporary)


def _read(path: Path) -> tuple[Floats, Floats | None]:
    """Grey values, and opacity unless all is opaque."""
    with path.open("rb") as file:  # given a name, Pillow maps a rotated TIFF into memory with its sides swapped
        start = file.read(132)
        file.seek(0)
        try:
            if start[128:] == b"DICM" or path.suffix.lower() in (".dcm", ".dicom"):
                return _read_dicom(path), None
            return _read_tiff(file) if start.startswith(_TIFF_STARTS) else _read_picture(file)
        except Image.UnidentifiedImageError:
            raise ValueError(f"{path}: not a picture that can be read as {', '.join(FORMATS)} or DICOM") from None
        except Exception as error:  # decoders raise many kinds for a damaged file
            raise ValueError(f"{path}: {error}") from error


def _read_tiff(file: BinaryIO) -> tuple[Floats, Floats | None]:
    with tifffile.TiffFile(file) as tiff:
        if not tiff.pages:
            raise ValueError("this TIFF file holds no picture")
        page = tiff.pages.first
        frames = sum(not getattr(one, "is_reduced", False) for one in tiff.pages)  # a thumbnail is no frame
        _check_size(page.imagewidth, page.imagelength, frames)
        if str(page.dtype) not in _BEYOND_PILLOW:
            return _read_picture(file)
        if page.tags.valueof(_ORIENTATION, 1) != 1:
            raise ValueError(f"a rotated TIFF of {page.dtype} cannot be read: save it upright, or as 16-bit or float32")
        values = grey(_deep(np.moveaxis(page.asarray(), 0, -1) if page.axes == "SYX" else page.asarray()))
        return 1 - values if page.photometric == _WHITE_IS_ZERO else values, None


def _read_picture(file: BinaryIO) -> tuple[Floats, Floats | None]:
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        picture = Image.open(file, formats=FORMATS)
    with picture:
        _check_size(*picture.size, 1 if picture.format in ("MPO", "TIFF") else getattr(picture, "n_frames", 1))
        inverted = getattr(picture, "tag_v2", {}).get(_PHOTOMETRIC) == _WHITE_IS_ZERO
        ImageOps.exif_transpose(picture, in_place=True)
        if picture.mode.startswith(("I", "F")):  # Pillow's conversions would clip these at 255
            values = _deep(np.asarray(picture))
            return 1 - values if inverted else values, None
        if picture.mode == "LAB":
            return grey(np.asarray(picture.getchannel("L"))), None
        colour = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
    alpha = np.asarray(colour.getchannel("A") if colour.mode == "RGBA" else 255)
    return np.asarray(colour.convert("F")) / 255, grey(alpha) if alpha.min() < 255 else None


def _read_dicom(path: Path) -> Floats:
    try:
        from pydicom import dcmread, pixels
    except ImportError:
        raise ValueError("reading DICOM needs an extra: pip install 'crossbar-sim[dicom]'") from None
    data = dcmread(path)
    if "Rows" not in data:
        raise ValueError("this DICOM file holds no picture")
    _check_size(data.Columns, data.Rows, int(data.get("NumberOfFrames") or 1))
    values, kind = data.pixel_array, data.PhotometricInterpretation
    if kind == "PALETTE COLOR":
        values = pixels.apply_color_lut(values, data)[..., :3]
    if values.ndim == 3:
        return grey(values)
    values = _spanned(pixels.apply_voi_lut(pixels.apply_modality_lut(values, data), data))
    return 1 - values if kind == "MONOCHROME1" else values


def _check_size(width: int, height: int, frames: int) -> None:
    if width * height > MOST_PIXELS:
        raise ValueError(f"{width}x{height} is more than the {MOST_PIXELS:,} pixels allowed")
    if frames > 1:
        raise ValueError(f"holds {frames} frames: save the one you want as a file of its own")


def _deep(values: NDArray) -> Floats:
    """Unsigned integers, floats from 0 to 1, or numbers on no known scale."""
    return grey(values) if values.dtype.kind == "u" or 0 <= values.min() <= values.max() <= 1 else _spanned(values)


def _spanned(values: NDArray) -> Floats:
    floats = checks.finite("the picture", values, np.float32)
    return (floats - floats.min()) / (np.ptp(floats) or 1)
