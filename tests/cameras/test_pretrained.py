"""Instructions and backbones, on real Hugging Face models."""

import shutil
import socket
from dataclasses import replace

import numpy as np
import pytest
import torch

from cil_runtime.api.errors import CilError
from cil_runtime.model import load_policy
from cil_runtime.model.senses.pretrained import describe_image_model
from cil_runtime.model.senses.vision import Backbone
from cil_runtime.simulators import create_simulator
from cil_runtime.simulators.metaworld.tasks import MT50
from cil_runtime.simulators.metaworld.wordings import wordings_of
from tests.harness.training import train_here, training_job

TINY = {"channels": [4, 4], "width": 8}
LAYERS = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
VISION = LAYERS | {"patch_size": 8, "image_size": 64}
SHAPES = {
    "resnet": {"embedding_size": 8, "hidden_sizes": [8, 8], "depths": [1, 1]},
    "vit": VISION,
    "vit_mae": VISION,
    "clip": {"vision_config": VISION, "text_config": LAYERS},
    "siglip": {"vision_config": VISION, "text_config": LAYERS},
    "t5": {"d_model": 8, "d_ff": 8, "num_layers": 1, "num_heads": 1},
    "gpt2": {"n_embd": 8, "n_layer": 1, "n_head": 1},
}


def job_for(where, data, instruction=False, **options):
    inputs = {"cameras": ["default"], "features": "proprioception", "instruction": instruction}
    model = {"name": "mlp", "encoder": {"name": "camera", "options": TINY | options}}
    return training_job(where, data, inputs=inputs, model=model, epochs=1)


def act(policy, task, sentence=None):
    toy = create_simulator("toy", {})
    seen = replace(toy.reset(task, 3), images={"default": toy.render(16)}, instruction=sentence)
    return policy.act(task, seen, policy.initial_state())[0].coordinates.tolist()


def test_one_table_has_another_right_answer_for_each_colour():
    toy, pictures, answers = create_simulator("toy", {}), set(), set()
    for task in ("fetch-red", "fetch-green", "fetch-blue"):
        seen = toy.reset(task, 5)
        pictures.add(toy.render(48).tobytes() + seen.features.tobytes())
        answers.add(toy.expert().coordinates.tobytes())
    assert (len(pictures), len(answers)) == (1, 3)


def test_no_two_meta_world_tasks_share_a_sentence():
    sentences = [sentence for task in MT50 for sentence in wordings_of(task)]
    assert len(set(sentences)) == len(sentences) == 6 * 50


@pytest.mark.slow
def test_a_policy_reads_its_sentence_and_not_its_task_with_no_network(
    tmp_path, pictured, monkeypatch
):
    from transformers import AutoModel

    train_here(job_for(tmp_path, pictured, instruction=True))
    published = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").state_dict()
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it used the network"))
    monkeypatch.setattr(
        AutoModel, "from_pretrained", lambda *_, **__: pytest.fail("it used the cache")
    )
    policy = load_policy(str(tmp_path))
    own = policy.network.encoder.text.model.state_dict()
    assert all(torch.equal(own[name], weights) for name, weights in published.items())
    red, blue = (policy.instruction(task, 0) for task in ("fetch-red", "fetch-blue"))
    assert (
        act(policy, "fetch-red") == act(policy, "fetch-blue", red) != act(policy, "fetch-red", blue)
    )


def saved_model(kind, folder):
    """A tiny model of the library's own class, with a tokenizer that adds no tokens, as GPT-2's."""
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import AutoConfig, AutoModel

    model = AutoModel.from_config(AutoConfig.for_model(kind, **SHAPES[kind]))
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text('{"image_mean": [0.5], "image_std": [0.2]}')
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "red": 1, "blue": 2}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    if kind != "siglip":
        settings = '{"tokenizer_class": "PreTrainedTokenizerFast"}'
        (folder / "tokenizer_config.json").write_text(settings)
    return model


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "part"),
    [("clip", "text_model"), ("siglip", "text_model"), ("t5", "encoder"), ("gpt2", "")],
)
def test_the_text_half_reads_sentences_of_any_length(tmp_path, pictured, kind, part):
    first = saved_model(kind, tmp_path / "m").get_submodule(part).state_dict()
    train_here(job_for(tmp_path / "run", pictured, instruction=True, text=str(tmp_path / "m")))
    policy = load_policy(str(tmp_path / "run"))
    text = policy.network.encoder.text
    torch.testing.assert_close(text.model.state_dict(), first, rtol=0, atol=0)
    assert act(policy, "fetch-red", "red") != act(policy, "fetch-red", "blue")
    assert text(["", "red " * 200]).isfinite().all()


@pytest.mark.slow
def test_a_masked_autoencoder_sees_every_patch_in_its_place(tmp_path):
    saved_model("vit_mae", tmp_path)
    backbone = Backbone(describe_image_model(str(tmp_path)), frozen=True)
    pictures = torch.rand(1, 32, 32, 3).expand(2, -1, -1, -1)
    assert backbone.shape_for(32) == (8, 1 + 16)
    torch.testing.assert_close(*backbone(pictures))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["resnet", "vit", "vit_mae", "clip", "siglip"])
def test_a_backbone_from_a_folder_outlives_it(tmp_path, pictured, kind):
    folder, frozen = tmp_path / "m", kind != "vit"
    model = saved_model(kind, folder)
    model = getattr(model, "vision_model", model)
    train_here(job_for(tmp_path / "run", pictured, backbone=str(folder), frozen=frozen))
    shutil.rmtree(folder)
    policy = load_policy(str(tmp_path / "run"))
    own, first = policy.network.encoder.backbone.model.state_dict(), model.state_dict()
    assert all(torch.allclose(own[name], first[name], atol=0.05) for name in first)
    assert all(torch.equal(own[name], first[name]) for name in first) == frozen
    assert np.isfinite(act(policy, "fetch-red")).all()


@pytest.mark.slow
def test_a_folder_that_holds_no_model_is_named(tmp_path, pictured):
    with pytest.raises(CilError, match=r"options\.backbone: .* can't be read"):
        train_here(job_for(tmp_path / "run", pictured, backbone=str(tmp_path)))
