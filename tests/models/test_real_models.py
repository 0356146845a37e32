"""Tiny random copies of architectures whose code uses its weights in many ways."""

import warnings

import pytest
import torch
import torchvision
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import crossbar_sim as xs
from crossbar_sim.models import teaching

TEXT = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
DECODER = TEXT | {"intermediate_size": 24, "num_key_value_heads": 1}


def tokens():
    return torch.randint(3, 50, (3, 7))


def hugging_face(name, task, inputs, **fields):
    transformers = pytest.importorskip("transformers")
    return getattr(transformers, name + task)(getattr(transformers, f"{name}Config")(**fields)), inputs


def swin():
    options = {"embed_dim": 8, "depths": [2, 1], "num_heads": [2, 2], "window_size": [4, 4], "num_classes": 5}
    return torchvision.models.SwinTransformer([2, 2], **options), {"x": torch.randn(2, 3, 16, 16)}


def mask_rcnn():
    detection = torchvision.models.detection
    backbone = nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.ReLU(), nn.Conv2d(8, 8, 3, padding=1))
    backbone.out_channels = 8
    model = detection.MaskRCNN(
        backbone,
        min_size=32,
        max_size=32,
        rpn_anchor_generator=detection.rpn.AnchorGenerator(((8, 16),), ((1.0,),)),
        box_head=detection.faster_rcnn.TwoMLPHead(8 * 49, 16),
        box_predictor=detection.faster_rcnn.FastRCNNPredictor(16, 2),
        mask_head=detection.mask_rcnn.MaskRCNNHeads(8, [8], 1),
        mask_predictor=detection.mask_rcnn.MaskRCNNPredictor(8, 8, 2),
        box_detections_per_img=2,
        rpn_post_nms_top_n_test=4,
    )
    return model, {"images": [torch.rand(3, 32, 32), torch.rand(3, 24, 32)]}


def mixtral(experts):
    fields = DECODER | {"num_local_experts": 4, "experts_implementation": experts}
    return hugging_face("Mixtral", "ForCausalLM", {"input_ids": tokens()}, **fields)


def wavlm():
    fields = {"conv_dim": (8, 8), "conv_stride": (4, 2), "conv_kernel": (6, 3), "intermediate_size": 24}
    fields |= TEXT | {"num_conv_pos_embeddings": 4, "num_conv_pos_embedding_groups": 2, "num_buckets": 8}
    return hugging_face("WavLM", "ForCTC", {"input_values": torch.randn(2, 90)}, **fields)


def t5():
    inputs = {"input_ids": tokens(), "decoder_input_ids": tokens()}
    fields = {"vocab_size": 50, "d_model": 16, "d_kv": 8, "d_ff": 24, "num_layers": 1, "num_heads": 2}
    return hugging_face("T5", "ForConditionalGeneration", inputs, **fields)


def whisper():
    inputs = {"input_features": torch.randn(3, 5, 12), "decoder_input_ids": tokens()}
    fields = {"vocab_size": 50, "d_model": 16, "num_mel_bins": 5, "max_source_positions": 6, "pad_token_id": 0}
    for side in "encoder", "decoder":
        fields |= {f"{side}_layers": 1, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 24}
    return hugging_face("Whisper", "ForConditionalGeneration", inputs, **fields)


MODELS = {
    "Swin": swin,
    "Falcon": lambda: hugging_face("Falcon", "ForCausalLM", {"input_ids": tokens()}, **TEXT),
    "WavLM": wavlm,
    "Mixtral": lambda: mixtral("grouped_mm"),
    "Mixtral, eager": lambda: mixtral("eager"),
    "Llama": lambda: hugging_face("Llama", "ForCausalLM", {"input_ids": tokens()}, **DECODER),
    "T5": t5,
    "Whisper": whisper,
    "Mask R-CNN": mask_rcnn,
}


class FloatProducts(TorchDispatchMode):
    """Finds, below all that a chip can see, which parameters and buffers torch itself multiplies by."""

    PRODUCTS = "mm", "addmm", "bmm", "baddbmm", "mv", "addmv", "convolution", "_grouped_mm", "_trilinear", "linear"

    def __init__(self, model):
        super().__init__()
        named = [*model.named_parameters(), *model.named_buffers()]
        self.stored = {x.untyped_storage()._cdata: {name} if x.ndim > 1 else set() for name, x in named}
        self.found, self.kept = set(), []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        inputs = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        sources = [self.stored.get(x.untyped_storage()._cdata) for x in inputs]
        names = set().union(*filter(None, sources))
        if inputs and None not in sources and not func.__name__.startswith("new_"):
            for x in tree_leaves(result):
                if isinstance(x, torch.Tensor):
                    self.kept.append(x)
                    self.stored.setdefault(x.untyped_storage()._cdata, names)
        elif func.__name__.split(".")[0] in self.PRODUCTS:
            self.found |= names
        return result


def outputs(model, inputs):
    found = model(**inputs)
    return getattr(found, "logits", found)


def float_products(model, inputs):
    with FloatProducts(model) as mode:
        outputs(model, inputs)
    return mode.found


@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_it_equals_float_and_every_product_is_on_a_crossbar(name, calibrated):
    model, inputs = MODELS[name]()
    model.eval()
    with warnings.catch_warnings(action="error", category=xs.models.DigitalWarning):
        chip = xs.convert(model, xs.Hardware.ideal(), calibration=inputs if calibrated else None)
        for _ in range(2):
            torch.testing.assert_close(outputs(chip, inputs), outputs(model, inputs), rtol=1e-3, atol=1e-4)
    assert len(float_products(model, inputs)) >= 8
    assert float_products(chip, inputs) == set()
    assert all(array.reads for array in xs.models.crossbars(chip).values())


@torch.no_grad()
def test_experts_that_are_gathered_for_each_token_are_reported():
    model, inputs = mixtral("batched_mm")
    with pytest.warns(xs.models.DigitalWarning, match=r"gate_up_proj \(it changes with the input"):
        chip = xs.convert(model.eval(), calibration=inputs)
    digital = xs.models.report(chip, inputs).digital
    assert sum("experts" in name for name in digital.index) == 4


@pytest.mark.parametrize("name", ["Falcon", "Mixtral"])
@torch.no_grad()
def test_generating_and_saving_as_hugging_face_does(name, tmp_path):
    model, inputs = MODELS[name]()
    chip = xs.convert(model.eval(), xs.Hardware.ideal())
    options = inputs | {"max_new_tokens": 4, "do_sample": False}
    assert torch.equal(chip.generate(**options), model.generate(**options))
    chip.save_pretrained(tmp_path)
    assert torch.equal(outputs(type(model).from_pretrained(tmp_path), inputs), outputs(model, inputs))


@torch.no_grad()
def test_bert_keeps_its_mask_and_is_scored_on_a_tokenizers_output():
    model, _ = hugging_face("Bert", "ForSequenceClassification", None, **TEXT, intermediate_size=24, num_labels=3)
    encoding = pytest.importorskip("transformers").BatchEncoding
    ids, mask = tokens(), (torch.arange(7) < torch.tensor([[7], [2], [4]])).long()
    keywords = {"input_ids": ids, "attention_mask": mask}
    labels = outputs(model.eval(), keywords).argmax(1)
    chip = xs.convert(model, calibration=keywords)
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(ids, mask, labels), 3)
    for data in (ids, mask), loader, encoding(keywords), [(encoding(keywords), labels)]:
        assert torch.equal(outputs(xs.convert(model, calibration=data), keywords), outputs(chip, keywords))
    for data in loader, (encoding(keywords), labels), (keywords, labels), encoding(keywords | {"labels": labels}):
        assert xs.models.accuracy(model, data) == 1


def test_a_language_model_is_distilled_by_the_same_call():
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(vocab_size=40, n_embd=32, n_layer=1, n_head=2, initializer_range=0.1)
    model, tokens = transformers.GPT2LMHeadModel(config).eval(), {"input_ids": torch.randint(40, (64, 8))}
    chip = xs.convert(model, xs.Hardware.preset("standard", dac_overflow=0.2), calibration=tokens)
    retrained = xs.models.retrain(
        chip, tokens, xs.models.Recipe(1e-3, epochs=40, optimiser="adam"), distil=True, clip=None
    )
    before, after = (teaching.distance(one(**tokens), model(**tokens)) for one in (chip, retrained))
    assert after < 0.7 * before
