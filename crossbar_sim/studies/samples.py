"""A folder of images or a text file, as batches for a pretrained model: some to calibrate on, and others to score."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from bs4 import UnicodeDammit
from PIL import Image, ImageOps
from torch import Tensor

from crossbar_sim.measured.sheets import ENCODINGS, MOST_BYTES
from crossbar_sim.studies import labels
from crossbar_sim.studies.pretrained import Pretrained

IMAGES, SEQUENCES = 200, 24  # that are used by default
MOST_SAMPLES = 20_000
CALIBRATING = {"images": 4, "sequences": 3}  # one in so many
MOST_CALIBRATING = 64
TOKENS, FEWEST_TOKENS = 128, 16  # in a sequence
CHARACTERS_PER_TOKEN = 20  # at most, for how much of a text must be tokenised
BATCH_IMAGES, BATCH_SEQUENCES = 10, 2


class Samples(NamedTuple):
    """Batches are tuples of a model's arguments, or mappings of its keywords."""

    calibration: list[Any]
    scored: list[Any]
    labels: Tensor | None  # of all that are scored
    description: str


def _split(count: int, kind: str) -> tuple[Tensor, Tensor]:
    """Which samples calibrate, evenly spread, and which are scored."""
    calibrating = torch.arange(count) % max(CALIBRATING[kind], -(-count // MOST_CALIBRATING)) == 0
    return calibrating, ~calibrating


def check(path: Path, count: int | None) -> None:
    """Refuse what could not give any model its samples."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    if count is not None and not 2 <= count <= MOST_SAMPLES:
        raise ValueError(f"`samples` must be from 2 to {MOST_SAMPLES:,}, got {count:,}")
    if path.is_dir():
        image_files(path)


def load(path: Path, pretrained: Pretrained, count: int | None) -> Samples:
    """Up to ``count`` images or sequences of tokens."""
    if path.is_dir() != (pretrained.tokenizer is None):
        wanted = "a folder of images" if pretrained.tokenizer is None else "a text file"
        raise ValueError(f"this model takes {wanted}, and {path} is not one")
    return _images(path, pretrained, count or IMAGES) if path.is_dir() else _text(path, pretrained, count or SEQUENCES)


def image_files(folder: Path) -> list[Path]:
    """All pictures in ``folder`` and below it, but for hidden ones."""
    suffixes = {suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    files = [path for path in sorted(folder.rglob("*", recurse_symlinks=True)) if path.suffix.lower() in suffixes]
    images = [path for path in files if not any(part.startswith(".") for part in path.relative_to(folder).parts)]
    if len(images) < 2:
        raise ValueError(
            f"{folder} holds {len(images) or 'no'} images. It needs some to calibrate on, and some to score"
        )
    return images


def _read_image(path: Path) -> Image.Image:
    """In colour, upright, and on white where it is transparent."""
    try:
        with Image.open(path) as opened:
            image = ImageOps.exif_transpose(opened)
    except (OSError, Image.DecompressionBombError) as error:
        raise ValueError(f"{path} cannot be read as an image: {error}") from error
    if image.mode.startswith("I;16"):  # Pillow would clip it to 8 bits
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")


def _images(folder: Path, pretrained: Pretrained, count: int) -> Samples:
    assert pretrained.prepare_image
    found = image_files(folder)
    chosen = [found[place] for place in np.linspace(0, len(found) - 1, min(count, len(found))).round().astype(int)]
    classes = labels.find(folder, chosen, pretrained.classes)
    pixels = [pretrained.prepare_image(_read_image(path)) for path in chosen]
    calibrating, scored = _split(len(chosen), "images")

    def batches(mask: Tensor) -> list[Any]:
        taken = [image for image, wanted in zip(pixels, mask, strict=True) if wanted]
        size = BATCH_IMAGES if len({image.shape for image in taken}) == 1 else 1
        return [(torch.stack(taken[first : first + size]),) for first in range(0, len(taken), size)]

    return Samples(
        batches(calibrating),
        batches(scored),
        None if classes is None else torch.tensor(classes)[scored],
        f"{int(scored.sum()):,} of {len(found):,} images, {'without' if classes is None else 'with'} labels; "
        f"calibrated on {int(calibrating.sum())} others",
    )


def _text(path: Path, pretrained: Pretrained, count: int) -> Samples:
    if path.stat().st_size > MOST_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MOST_BYTES // 10**6} MB: give a part of it")
    text = UnicodeDammit(path.read_bytes(), user_encodings=ENCODINGS).unicode_markup or ""
    text = text[: count * TOKENS * CHARACTERS_PER_TOKEN]
    if "\0" in text:
        raise ValueError(f"{path} is not a text file")
    tokenizer = pretrained.tokenizer
    tokens = tokenizer("\n".join(text.splitlines()), add_special_tokens=False, verbose=False).input_ids
    if len(tokens) < 3 * FEWEST_TOKENS:
        raise ValueError(f"{path} holds {len(tokens)} tokens, and at least {3 * FEWEST_TOKENS} are needed")

    # The tokenizer's marks around one word show where those for a sequence go.
    word, marked = (tokenizer("a", add_special_tokens=marks).input_ids for marks in (False, True))
    before, after = marked[: marked.index(word[0])], marked[marked.index(word[0]) + len(word) :]
    length = min(TOKENS - len(before) - len(after), len(tokens) // 3)
    starts = range(0, min(count, len(tokens) // length) * length, length)
    sequences = torch.tensor([before + tokens[start : start + length] + after for start in starts])
    calibrating, scored = _split(len(sequences), "sequences")

    def batches(mask: Tensor) -> list[Any]:
        model: Any = pretrained.model
        parts = [{"input_ids": part} for part in sequences[mask].split(BATCH_SEQUENCES)]
        for part in parts if model.config.is_encoder_decoder else ():
            part["decoder_input_ids"] = model.prepare_decoder_input_ids_from_labels(part["input_ids"])
        return parts

    description = f"{sequences[scored].numel():,} tokens; calibrated on {sequences[calibrating].numel():,} others"
    return Samples(batches(calibrating), batches(scored), None, description)
