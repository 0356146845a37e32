import sys

import imagecodecs
import netpbmfile
import numpy as np
import pytest
import tifffile
from PIL import Image

from crossbar_sim import cellular
from crossbar_sim.cellular import decoding

GREY = np.random.default_rng(0).integers(0, 256, (24, 40), np.uint8)
GREY[0, :2] = 0, 255
MASK = np.pad(np.ones((10, 17), bool), ((3, 11), (5, 18)))
DEEP = GREY.astype(np.uint16) * 257


def saved(folder, name, picture, **options):
    (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(folder / name, **options)
    return folder / name


def palette(indices, colours):
    picture = Image.fromarray(indices.astype(np.uint8))
    picture.putpalette(np.ravel(colours).tolist())
    return picture


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize(
    "picture",
    [
        *(Image.fromarray(GREY).convert(mode) for mode in ("L", "LA", "RGB", "RGBA")),
        palette(255 - GREY, np.repeat(np.arange(256)[::-1], 3)),
        Image.fromarray(DEEP),
    ],
    ids=lambda picture: picture.mode,
)
def test_every_mode_gives_the_same_grey(tmp_path, picture, suffix):
    np.testing.assert_allclose(cellular.read_image(saved(tmp_path, "a" + suffix, picture)), GREY / 255, atol=1e-6)


@pytest.mark.parametrize(
    "picture",
    [
        DEEP.astype(">u2"),
        GREY.astype(np.float32),
        GREY / np.float32(255),
        GREY.astype(np.int32) - 99,
        Image.fromarray(GREY).convert("CMYK"),
    ],
)
def test_tiffs_from_instruments_and_printers(tmp_path, picture):
    np.testing.assert_allclose(cellular.read_image(saved(tmp_path, "a.tif", picture)), GREY / 255, atol=1e-6)


@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64", "float16", "float64"])
def test_tiffs_saved_from_arrays_of_any_type(tmp_path, dtype):
    ramp = np.arange(256).reshape(8, 32)
    scaled = {"int8": ramp - 128, "uint32": ramp * 0x01010101, "int64": ramp}.get(dtype, ramp / 255)
    tifffile.imwrite(tmp_path / "picture.tif", scaled.astype(dtype))
    tifffile.imwrite(tmp_path / "mask.tif", (ramp > 99).astype(dtype))
    np.testing.assert_allclose(cellular.read_image(tmp_path / "picture.tif"), ramp / 255, atol=1e-3)
    np.testing.assert_array_equal(cellular.read_mask(tmp_path / "mask.tif"), ramp > 99)


FAINT = np.dstack([GREY, GREY[::-1], 255 - GREY]).astype(np.uint16)  # its high bytes are all zero
DEEP_WRITERS = {
    "a.tif": lambda path, values: tifffile.imwrite(path, values),
    "lzw.tif": lambda path, values: tifffile.imwrite(path, values, compression="lzw", predictor=True),
    "big-endian.tif": lambda path, values: tifffile.imwrite(path, values, byteorder=">", tile=(16, 16)),
    "turned.tif": lambda path, values: tifffile.imwrite(path, np.rot90(values), extratags=[(274, "H", 1, 6)]),
    "a.png": lambda path, values: path.write_bytes(imagecodecs.png_encode(values)),
    "a.jp2": lambda path, values: path.write_bytes(imagecodecs.jpeg2k_encode(values, reversible=True)),
    "a.pnm": lambda path, values: netpbmfile.imwrite(path, values, maxval=65535),
}


@pytest.mark.parametrize("values", [FAINT, FAINT[..., 0].copy()], ids=["colour", "grey"])
@pytest.mark.parametrize("name", DEEP_WRITERS)
def test_16_bits_are_read_in_full_and_on_one_scale(tmp_path, name, values):
    DEEP_WRITERS[name](tmp_path / name, values)
    np.testing.assert_allclose(cellular.read_image(tmp_path / name, colour=True), values / 65535, atol=1e-8)


def test_16_bit_colour_in_separate_planes_and_with_opacity(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(FAINT, -1, 0), photometric="rgb", planarconfig="separate")
    np.testing.assert_allclose(cellular.read_image(tmp_path / "a.tif", colour=True), FAINT / 65535, atol=1e-8)
    for name in "a.tif", "a.png":
        DEEP_WRITERS[name](tmp_path / name, np.dstack([FAINT, MASK * np.uint16(65535)]))
        expected = np.where(MASK[..., None], FAINT / 65535, 1)
        np.testing.assert_allclose(cellular.read_image(tmp_path / name, colour=True), expected, atol=1e-6)


STACK = np.stack([GREY, 255 - GREY, GREY[::-1], GREY[:, ::-1], 255 - GREY[::-1]])


def animation(path):
    Image.fromarray(STACK[0]).save(path, save_all=True, append_images=map(Image.fromarray, STACK[1:]), lossless=True)


STACK_WRITERS = {
    "pages.tif": animation,
    "imagej.tif": lambda path: tifffile.imwrite(path, STACK * np.uint16(257), imagej=True, truncate=True),
    "volume.tif": lambda path: tifffile.imwrite(path, STACK, volumetric=True, tile=(16, 16)),
    "a.gif": animation,
    "a.webp": animation,
    "a.pgm": lambda path: netpbmfile.imwrite(path, STACK),
    "a.dcm": lambda path: dicom(path, STACK, "MONOCHROME2"),
}


@pytest.mark.parametrize("name", STACK_WRITERS)
def test_a_frame_of_a_stack_can_be_chosen(tmp_path, name):
    STACK_WRITERS[name](tmp_path / name)
    for frame in 0, 3:
        np.testing.assert_allclose(cellular.read_image(tmp_path / name, frame=frame), STACK[frame] / 255, atol=1e-6)
    for frame, message in (None, "holds 5 frames: choose one with `frame`"), (5, "no frame 5"), (-1, "no frame -1"):
        with pytest.raises(ValueError, match=message):
            cellular.read_image(tmp_path / name, frame=frame)


def test_a_tiffs_thumbnail_is_not_a_second_frame(tmp_path):
    ramp = np.arange(256, dtype=np.uint8).reshape(8, 32)
    with tifffile.TiffWriter(tmp_path / "scan.tif") as tiff:
        tiff.write(ramp)
        tiff.write(ramp[::4, ::4], subfiletype=1)
    np.testing.assert_allclose(cellular.read_image(tmp_path / "scan.tif"), ramp / 255, atol=1e-6)


def test_a_16_bit_tiff_in_which_zero_is_white(tmp_path):
    path = saved(tmp_path, "a.tif", 65535 - DEEP, tiffinfo={262: 0})
    np.testing.assert_allclose(cellular.read_image(path), GREY / 255, atol=1e-6)


def test_colour_is_weighted_as_luma(tmp_path):
    primaries = 255 * np.eye(3, dtype=np.uint8)[None]
    np.testing.assert_allclose(
        cellular.read_image(saved(tmp_path, "a.png", primaries)), [[0.299, 0.587, 0.114]], atol=1e-6
    )


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_exif_rotation(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = saved(tmp_path, "a" + suffix, np.rot90(GREY), exif=exif, **({"quality": 100} if suffix == ".jpg" else {}))
    np.testing.assert_allclose(cellular.read_image(path), GREY / 255, atol=0.01)


@pytest.mark.parametrize("ink", [0, 255])
def test_a_drawing_on_a_clear_background_stays_visible(tmp_path, ink):
    path = saved(tmp_path, "a.png", np.dstack([np.full(MASK.shape, ink), 255 * MASK]).astype(np.uint8))
    np.testing.assert_allclose(cellular.read_image(path), MASK if ink else ~MASK, atol=1e-6)
    np.testing.assert_array_equal(cellular.read_mask(path), MASK)


@pytest.mark.parametrize(
    ("name", "picture"),
    [
        ("bits.png", MASK),
        ("bits.tif", MASK),
        ("ones.png", MASK.astype(np.uint8)),
        ("deep.png", MASK.astype(np.uint16)),
        ("white.png", MASK * np.uint8(255)),
        ("lossy.jpg", MASK * np.uint8(255)),
        ("red.png", palette(MASK, [(0, 0, 0), (128, 0, 0)])),
    ],
)
def test_masks_as_people_save_them(tmp_path, name, picture):
    np.testing.assert_array_equal(cellular.read_mask(saved(tmp_path, name, picture)), MASK)


@pytest.mark.parametrize(("picture", "message"), [(GREY, "much of this is grey"), (GREY % 3, "two values")])
def test_what_is_not_a_mask_is_refused(tmp_path, picture, message):
    with pytest.raises(ValueError, match=rf"a\.png.*{message}"):
        cellular.read_mask(saved(tmp_path, "a.png", picture))


def test_unreadable_files_are_named(tmp_path, monkeypatch):
    whole = saved(tmp_path, "whole.png", GREY)
    for name, content in ("empty.png", b""), ("text.jpg", b"hello"), ("cut.png", whole.read_bytes()[:400]):
        (tmp_path / name).write_bytes(content)
    saved(tmp_path, "stack.tif", GREY, save_all=True, append_images=[Image.fromarray(GREY)])
    saved(tmp_path, "nan.tif", np.full((3, 3), np.nan, np.float32))
    saved(tmp_path, "script.eps", GREY)
    for name in "empty.png", "text.jpg", "cut.png", "stack.tif", "nan.tif", "script.eps", "absent.png":
        with pytest.raises((ValueError, OSError), match=name):
            cellular.read_image(tmp_path / name)
    monkeypatch.setattr(decoding, "MOST_PIXELS", 900)
    with pytest.raises(ValueError, match="40x24 is more than the 900 pixels"):
        cellular.read_image(whole)


def dicom(path, values, kind, **fields):
    pydicom = pytest.importorskip("pydicom")
    data = pydicom.Dataset()
    data.SOPClassUID, data.SOPInstanceUID = pydicom.uid.SecondaryCaptureImageStorage, pydicom.uid.generate_uid()
    data.set_pixel_data(values, kind, 8 * values.itemsize)
    data.update(fields)
    data.save_as(path, enforce_file_format=True)
    return path


@pytest.mark.parametrize(
    ("name", "values", "kind", "fields"),
    [
        ("a.dcm", DEEP, "MONOCHROME2", {}),
        ("IM0001", 65535 - DEEP, "MONOCHROME1", {}),
        ("a.dcm", -GREY.astype(np.int16), "MONOCHROME2", {"RescaleSlope": -2, "RescaleIntercept": 7}),
        ("a.dcm", np.dstack([GREY] * 3), "RGB", {}),
    ],
)
def test_dicom(tmp_path, name, values, kind, fields):
    np.testing.assert_allclose(
        cellular.read_image(dicom(tmp_path / name, values, kind, **fields)), GREY / 255, atol=1e-6
    )


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        ("JPEGLosslessSV1", lambda values: imagecodecs.jpeg8_encode(values, lossless=True, bitspersample=16)),
        ("JPEGLossless", lambda values: imagecodecs.jpeg8_encode(values, lossless=True, predictor=6, bitspersample=16)),
        ("JPEGLSLossless", imagecodecs.jpegls_encode),
        ("JPEG2000Lossless", lambda values: imagecodecs.jpeg2k_encode(values, reversible=True, codecformat="j2k")),
    ],
)
def test_compressed_dicom(tmp_path, syntax, encode):
    pydicom = pytest.importorskip("pydicom")
    pytest.importorskip("libjpeg")
    data = pydicom.dcmread(dicom(tmp_path / "a.dcm", DEEP, "MONOCHROME2"))
    data.file_meta.TransferSyntaxUID = getattr(pydicom.uid, syntax)
    for name, content in ("a.dcm", bytes(encode(DEEP))), ("damaged.dcm", b"not a picture"):
        data.PixelData = pydicom.encaps.encapsulate([content])
        data["PixelData"].VR = "OB"
        data.save_as(tmp_path / name)
    np.testing.assert_allclose(cellular.read_image(tmp_path / "a.dcm"), GREY / 255, atol=1e-6)
    with pytest.raises(ValueError, match=r"damaged\.dcm: its picture, in JPEG.*is damaged"):
        cellular.read_image(tmp_path / "damaged.dcm")


def test_dicom_window_and_missing_extra(tmp_path, monkeypatch):
    path = dicom(tmp_path / "a.dcm", GREY, "MONOCHROME2", WindowCenter=100.5, WindowWidth=101)
    np.testing.assert_allclose(cellular.read_image(path), np.clip(GREY / 100 - 0.5, 0, 1), atol=1e-6)
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(ValueError, match=r"a\.dcm.*crossbar-sim\[dicom\]"):
        cellular.read_image(path)


def fill(folder, names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        saved(folder, name, MASK if "mask" in name.lower() or "edges" in name else GREY)


@pytest.mark.parametrize(
    "names",
    [
        ("a.png", "a.mask.png"),
        ("A.TIF", "a_Mask.PNG", "._a.png"),
        ("images/a.tif", "Masks/a.png"),
        ("a.png", "masks/a_mask.png"),
        ("cliff-edge.png", "cliff-edge.mask.png"),
        ("cliff-edge.png", "masks/cliff-edge.png"),
    ],
)
def test_folder_layouts(tmp_path, names):
    fill(tmp_path, names)
    (tmp_path / "notes.txt").touch()
    (sample,) = cellular.load_samples(tmp_path, "segment")
    np.testing.assert_allclose(sample.picture, GREY / 255, atol=1e-6)
    np.testing.assert_array_equal(sample.gold, MASK)
    assert cellular.load_samples(tmp_path, "edges")[0].gold.sum() == 2 * (10 + 17) - 4


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (("a.png", "b.png", "a.mask.png"), r"b\.png has no mask"),
        (("a.png", "a.edges.png"), r"a\.png has no mask"),
        (("a.mask.png",), r"a\.mask\.png has no picture"),
        (("a.png", "a.tif", "a.mask.png"), r"a\.png and .*a\.tif are both"),
        ((), "holds no pictures"),
    ],
)
def test_bad_folders_name_the_file(tmp_path, names, message):
    fill(tmp_path, names)
    with pytest.raises(ValueError, match=message):
        cellular.load_samples(tmp_path, "segment")


def test_a_size_mismatch_names_both_files(tmp_path):
    saved(tmp_path, "a.png", GREY)
    saved(tmp_path, "a.mask.png", MASK.T)
    with pytest.raises(ValueError, match=r"a\.png is 40x24 pixels, but .*a\.mask\.png is 24x40"):
        cellular.load_samples(tmp_path, "segment")


def test_a_folder_is_split_in_halves_that_share_nothing(tmp_path):
    fill(tmp_path, [f"{name}{kind}.png" for name in "abcde" for kind in ("", ".mask")])
    training, test = cellular.load_split(tmp_path, "segment")
    assert (len(training), sorted(sample.name for sample in training + test)) == (3, list("abcde"))
