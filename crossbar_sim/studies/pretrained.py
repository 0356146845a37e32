"""Models by name or from a folder: torchvision's, timm's and Hugging Face's. No code of a repository is ever run."""

import importlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn


class Pretrained(NamedTuple):
    """A model in evaluation mode, and how its inputs are made."""

    model: nn.Module
    prepare_image: Callable[[Any], Tensor] | None = None  # from a Pillow image
    tokenizer: Any = None
    classes: Sequence[Sequence[str]] = ()  # each class's names, if it is a classifier
    predicts_next_token: bool = False


def _library(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        raise ValueError(f"this model needs {name}: pip install 'crossbar-sim[hub]'") from None


@contextmanager
def _explained(name: str) -> Iterator[None]:
    """Each library reports a wrong name, or a failed download, in its own way and at length."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        cause = str(error).strip().splitlines()[0] if str(error).strip() else type(error).__name__
        raise ValueError(f"cannot load the model {name!r}: {cause}") from error


def load(name: str) -> Pretrained:
    """A model of torchvision, such as "resnet18"; one on the Hugging Face hub, timm's included; or a folder of one."""
    import torchvision

    if (folder := Path(name).expanduser()).is_dir():
        if not (folder / "config.json").is_file():
            raise ValueError(f"{folder} holds no config.json, as a saved timm or Hugging Face model does")
        with _explained(name):
            is_timm = "pretrained_cfg" in json.loads((folder / "config.json").read_bytes())
            return _of_timm(f"local-dir:{folder}") if is_timm else _of_transformers(str(folder))
    if folder.is_file():
        raise ValueError(f"{folder} is a file. Give the folder of a saved model, or a workload that ends in .py")
    owner, _, short = name.rpartition("/")
    with _explained(name):
        if owner == "torchvision" or (not owner and short.lower() in torchvision.models.list_models()):
            return _of_torchvision(short.lower())
        if owner == "timm":
            return _of_timm(f"hf-hub:{name}")
        if not owner and _library("timm").is_model(name):
            return _of_timm(name)
        return _of_transformers(name)


def _of_torchvision(name: str) -> Pretrained:
    import torchvision

    if name not in torchvision.models.list_models(torchvision.models):
        raise ValueError("it is none of torchvision's image classifiers")
    weights = torchvision.models.get_model_weights(name).DEFAULT
    model = torchvision.models.get_model(name, weights=weights).eval()
    return Pretrained(model, weights.transforms(), classes=[[label] for label in weights.meta["categories"]])


def _of_timm(name: str) -> Pretrained:
    timm = _library("timm")
    model = timm.create_model(name, pretrained=True).eval()
    classes = [[label] for label in model.pretrained_cfg.get("label_names") or map(str, range(model.num_classes))]
    if "label_names" not in model.pretrained_cfg and (subset := timm.data.infer_imagenet_subset(model)):
        info = timm.data.ImageNetInfo(subset)
        classes = [[label, *info.label_name_to_description(label).split(", ")] for label in info.label_names()]
    return Pretrained(model, timm.data.create_transform(**timm.data.resolve_model_data_config(model)), classes=classes)


def _pixels(processor: Any, image: Any) -> Tensor:
    return processor(image, return_tensors="pt").pixel_values[0]


def _of_transformers(name: str) -> Pretrained:
    transformers = _library("transformers")
    # The class that the weights were saved from. An Auto class could add a head with random weights.
    config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    saved_as = (config.architectures or ["AutoModel"])[0]
    if not hasattr(transformers, saved_as):
        raise ValueError(f"{saved_as} is not part of transformers, and a repository's own code is never run")
    model = getattr(transformers, saved_as).from_pretrained(name, trust_remote_code=False, dtype=torch.float32).eval()

    if model.main_input_name == "pixel_values":
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        labels = [config.id2label[number] for number in sorted(config.id2label)] if "Classification" in saved_as else []
        return Pretrained(model, partial(_pixels, processor), classes=[[label, *label.split(", ")] for label in labels])
    if model.main_input_name != "input_ids":
        raise ValueError(f"it takes {model.main_input_name}, and not images or text. Use a workload file for it")
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    return Pretrained(model, tokenizer=tokenizer, predicts_next_token=model.can_generate() and _is_causal(model))


def _is_causal(model: Any) -> bool:
    causal = _library("transformers").MODEL_FOR_CAUSAL_LM_MAPPING
    return type(model.config) in causal and isinstance(model, causal[type(model.config)])
