"""Decoding picture files at their full depth. Pillow keeps 8 bits of colour, so deeper files go to other libraries."""

import warnings
from pathlib import Path
from typing import BinaryIO, NamedTuple

import imagecodecs
import netpbmfile
import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from crossbar_sim.cellular.contrast import LEVEL_SPAN, Floats
from crossbar_sim.support import checks

FORMATS = "PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "AVIF", "JPEG2000", "PPM"  # not EPS, which would run Ghostscript
DICOM_SUFFIXES = ".dcm", ".dicom"
MOST_PIXELS = 8192 * 8192

_HEADER = 132  # bytes, up to the end of DICOM's signature
_TIFF_STARTS = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_NETPBM_STARTS = b"P2", b"P3", b"P5", b"P6"
_PNG_DEPTH = 24  # the byte of a PNG file that holds its bits for each sample
_DICOM_EXTRA = "pip install 'crossbar-sim[dicom]'"


class Decoded(NamedTuple):
    """A picture the way up that a viewer shows it, with values from 0 to 1."""

    values: Floats
    """(rows, columns) or (rows, columns, 3)."""
    opacity: Floats | None = None
    """None where all is opaque."""


def decode(path: Path, frame: int | None) -> Decoded:
    """Read a file by its content, whatever its suffix. Any failure is a ``ValueError`` that names the file."""
    with path.open("rb") as file:  # given a name, Pillow maps a rotated TIFF into memory with its sides swapped
        header = file.read(_HEADER)
        file.seek(0)
        try:
            if is_dicom(path):
                return _dicom(path, frame)
            if header.startswith(_TIFF_STARTS):
                return _tiff(file, frame)
            if header.startswith(_NETPBM_STARTS):
                return _netpbm(file, frame)
            return _common(file, header, frame)
        except Image.UnidentifiedImageError:
            raise ValueError(f"{path}: not a picture that can be read as {', '.join(FORMATS)} or DICOM") from None
        except Exception as error:  # decoders raise many kinds for a damaged file
            raise ValueError(f"{path}: {error}") from error


def is_dicom(path: Path) -> bool:
    """Whether a file is DICOM. Scanners often give such files no suffix."""
    with path.open("rb") as file:
        return file.read(_HEADER)[128:] == b"DICM" or path.suffix.lower() in DICOM_SUFFIXES


def _common(file: BinaryIO, header: bytes, frame: int | None) -> Decoded:
    with _opened(file) as picture:
        frames = 1 if picture.format == "MPO" else getattr(picture, "n_frames", 1)  # a camera's extras are no frames
        _check_size(*picture.size)
        index = _chosen(frame, frames)
        if picture.format == "JPEG2000" and picture.mode in ("RGB", "RGBA", "LA"):
            file.seek(0)
            return _from_samples(_unit(imagecodecs.jpeg2k_decode(file.read())))
        if picture.format == "PNG" and header[_PNG_DEPTH] == 16 and frames == 1:
            orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
            file.seek(0)
            return _from_samples(_upright(_unit(imagecodecs.png_decode(file.read())), orientation))
        return _by_pillow(picture, index)


def _opened(file: BinaryIO) -> Image.Image:
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        return Image.open(file, formats=FORMATS)


def _by_pillow(picture: Image.Image, index: int) -> Decoded:
    picture.seek(index)
    ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode.startswith(("I", "F")):  # Pillow's conversions would clip these at 255
        return Decoded(_unit(np.asarray(picture)))
    mode = "L" if Image.getmodebase(picture.mode) == "L" else "RGB"
    return _from_samples(_unit(np.asarray(picture.convert(mode + "A" * picture.has_transparency_data))))


def _tiff(file: BinaryIO, frame: int | None) -> Decoded:
    with tifffile.TiffFile(file) as tiff:
        pages = [page.aspage() for page in tiff.pages if not page.aspage().is_reduced]  # a thumbnail is no frame
        if not pages:
            raise ValueError("this TIFF file holds no picture")
        # A volume, or a large stack from ImageJ, has one page that stands for all of its frames.
        stack = tiff.series[0] if len(pages) == 1 else None
        pixels = pages[0].imagewidth * pages[0].imagelength * pages[0].samplesperpixel
        frames = stack.size // pixels if stack else len(pages)
        index = _chosen(frame, frames)
        page = pages[0 if stack else index]
        _check_size(page.imagewidth, page.imagelength)
        kinds = tifffile.PHOTOMETRIC
        if page.photometric not in (kinds.MINISBLACK, kinds.MINISWHITE, kinds.RGB, kinds.SEPARATED):
            return _by_pillow(_opened(file), page.index)
        samples = stack.asarray(out="memmap").reshape(frames, -1)[index] if stack and frames > 1 else page.asarray()
        separate, _, rows, columns, together = page.shaped
        samples = np.moveaxis(samples.reshape(separate, rows, columns, together), 0, -1).reshape(rows, columns, -1)
        samples = _unit(samples, 2**page.bitspersample - 1 if isinstance(page.bitspersample, int) else None)
        samples = _upright(samples, page.tags.valueof(ExifTags.Base.Orientation, 1))
        return _tiff_colours(samples, page)


def _tiff_colours(samples: Floats, page: tifffile.TiffPage) -> Decoded:
    """Interpret a page's samples. Those beyond its colours are opacity if the file says so, and otherwise channels."""
    kinds = tifffile.PHOTOMETRIC
    count = {kinds.RGB: 3, kinds.SEPARATED: 4}.get(kinds(page.photometric), 1)
    colours, extras = samples[..., :count], samples[..., count:]
    has_alpha = any(page.extrasamples[:1])
    if count == 1 and extras.size and not has_alpha:
        if samples.shape[-1] != 3:
            raise ValueError(f"holds {samples.shape[-1]} channels that are not colours: save one as a file of its own")
        colours = samples
    if page.extrasamples[:1] == (tifffile.EXTRASAMPLE.ASSOCALPHA,):
        colours = np.minimum(colours / np.maximum(extras[..., :1], 1e-9), 1)
    if page.photometric == kinds.MINISWHITE:
        colours = 1 - colours
    if page.photometric == kinds.SEPARATED:
        colours = (1 - colours[..., :3]) * (1 - colours[..., 3:])
    return _from_samples(np.dstack([colours, extras[..., 0]]) if has_alpha else colours)


def _netpbm(file: BinaryIO, frame: int | None) -> Decoded:
    with netpbmfile.NetpbmFile(file) as stack:
        _check_size(stack.width, stack.height)
        index = _chosen(frame, stack.frames)
        try:
            samples = stack.asarray().reshape(stack.frames, stack.height, stack.width, stack.depth)[index]
        except ValueError as error:
            raise ValueError(f"is damaged: it lacks the {stack.width}x{stack.height} pixels of its header") from error
        return _from_samples(_unit(samples, stack.maxval))


def _dicom(path: Path, frame: int | None) -> Decoded:
    try:
        from pydicom import dcmread, errors, pixels
    except ImportError:
        raise ValueError(f"reading DICOM needs an extra: {_DICOM_EXTRA}") from None
    try:
        data = dcmread(path)
    except errors.InvalidDicomError:
        raise ValueError("lacks the header of a DICOM file: export it again as one") from None
    if "Rows" not in data:
        raise ValueError("this DICOM file holds no picture")
    _check_size(data.Columns, data.Rows)
    index = _chosen(frame, int(data.get("NumberOfFrames") or 1))
    syntax = data.file_meta.TransferSyntaxUID
    try:
        values = pixels.pixel_array(data, index=index)
    except NotImplementedError:
        raise ValueError(f"DICOM in {syntax.name} cannot be read: export it uncompressed") from None
    except RuntimeError as error:
        if not pixels.get_decoder(syntax).is_available:
            raise ValueError(f"DICOM in {syntax.name} needs the decoders of an extra: {_DICOM_EXTRA}") from None
        raise ValueError(f"its picture, in {syntax.name}, is damaged or cannot be decoded") from error
    if data.PhotometricInterpretation == "PALETTE COLOR":
        return Decoded(_unit(pixels.apply_color_lut(values, data)[..., :3]))
    if values.ndim == 3:
        return Decoded(_unit(values, 2**data.BitsStored - 1))
    shown = _spanned(pixels.apply_voi_lut(pixels.apply_modality_lut(values, data), data), stored=values)
    return Decoded(1 - shown if data.PhotometricInterpretation == "MONOCHROME1" else shown)


def _check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise ValueError(f"{width}x{height} is more than the {MOST_PIXELS:,} pixels allowed")


def _chosen(frame: int | None, frames: int) -> int:
    """The number of the frame to read."""
    if frame is None and frames > 1:
        raise ValueError(f"holds {frames} frames: choose one with `frame`, from 0 to {frames - 1}")
    if frame is not None and not 0 <= frame < frames:
        raise ValueError(f"has no frame {frame}: `frame` must lie from 0 to {frames - 1}")
    return frame or 0


def _from_samples(samples: Floats) -> Decoded:
    """Grey or RGB samples, either of which may be followed by opacity."""
    planes = np.atleast_3d(samples)
    count = planes.shape[-1]
    opacity = planes[..., -1] if count in (2, 4) and planes[..., -1].min() < 1 else None
    return Decoded(planes[..., :3] if count > 2 else planes[..., 0], opacity)


def _upright(samples: Floats, orientation: int) -> Floats:
    """``samples`` turned and mirrored as an EXIF orientation says."""
    if orientation == 1:
        return samples
    planes = [Image.fromarray(plane) for plane in np.moveaxis(np.atleast_3d(samples), -1, 0)]
    for plane in planes:
        plane.getexif()[ExifTags.Base.Orientation] = orientation
        ImageOps.exif_transpose(plane, in_place=True)
    return np.dstack([np.asarray(plane) for plane in planes])


def _unit(values: NDArray, white: int | None = None) -> Floats:
    """Unsigned integers up to ``white`` or their type's limit, floats from 0 to 1, or numbers on no known scale."""
    if values.dtype.kind == "u":
        return np.divide(values, white or np.iinfo(values.dtype).max, dtype=np.float32)
    floats = checks.finite("the picture", values, np.float32)
    return floats if 0 <= floats.min() <= floats.max() <= 1 else _spanned(floats, stored=values)


def _spanned(values: NDArray, stored: NDArray) -> Floats:
    """``values`` stretched from 0 to 1, unless the file ``stored`` them as a few neighbouring whole numbers.

    Those become as many grey levels of 8 bits, so that the last bit of a flat picture is not taken for black and white.
    """
    floats = checks.finite("the picture", values, np.float32)
    stretched = (floats - floats.min()) / (np.ptp(floats) or 1)
    lowest = float(stored.min())
    levels = float(stored.max()) - lowest
    if levels >= LEVEL_SPAN or np.diff(np.unique(stored)).min(initial=LEVEL_SPAN) != 1:
        return stretched
    darkest = 0.0 if lowest == 0 else 0.5
    return darkest + stretched * (levels / 255)
