"""A pretrained ImageNet classifier on chips. Needs timm, or transformers for models outside "timm/".

    python examples/imagenet.py timm/resnet18.a1_in1k FOLDER
    python examples/imagenet.py google/vit-base-patch16-224 FOLDER

Each JPEG in FOLDER has a name that starts with its class number, as in 281_cat.jpg. One in four calibrates, and is not
scored.
"""

import argparse
from pathlib import Path

import torch
from comparison import add_options, compare
from PIL import Image

import crossbar_sim as xs

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("model")
parser.add_argument("folder", type=Path)
add_options(parser)
options = parser.parse_args()

paths = sorted(options.folder.glob("*.jpg"))
photos = [Image.open(path).convert("RGB") for path in paths]
labels = torch.tensor([int(path.name.split("_")[0]) for path in paths])
if options.model.startswith("timm/"):
    import timm

    model = timm.create_model(f"hf-hub:{options.model}", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    x = torch.stack([prepare(photo) for photo in photos])
else:
    import transformers

    model = transformers.AutoModelForImageClassification.from_pretrained(options.model).eval()
    x = transformers.AutoImageProcessor.from_pretrained(options.model)(photos, return_tensors="pt").pixel_values

scored = torch.arange(len(x)) % 4 > 0
batches = list(zip(x[scored].split(10), labels[scored].split(10), strict=True))
compare(model, lambda net: 100 * xs.models.accuracy(net, batches), list(x[~scored].split(10)), options)
