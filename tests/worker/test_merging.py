import json

import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

import merging
import weight_files
from failures import Failure
from loading import load_model, through_nf4
from tiny import ARCHITECTURES, FP32, adapted, tiny_model

IDS = [1, 9, 4, 17, 5]


@pytest.fixture(autouse=True)
def several_blocks_to_a_tensor(monkeypatch):
    monkeypatch.setattr(weight_files, "BLOCK_ELEMENTS", 1)


def merge_tiny(folder, four_bit, architecture="llama", dtype="float32"):
    base = tiny_model(architecture, 200)
    base.generation_config.update(do_sample=True, repetition_penalty=1.05)
    base.save_pretrained(folder / "base", max_shard_size="100KB")
    adapted(tiny_model(architecture, 200)).save_pretrained(folder / "adapter")
    paths = [str(folder / name) for name in ("base", "adapter", "merged")]
    return merging.merge_adapter(*paths, four_bit, dtype, end_token=7, ids=IDS)


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, "gpt2"])
@pytest.mark.parametrize("four_bit", [False, True])
@torch.no_grad()
def test_pitfall_19_merged_weights_are_full_precision_and_keep_the_tuning(
    tmp_path, four_bit, architecture
):
    if architecture == "gpt2" and four_bit:
        architecture = "gpt_neox"  # 4-bit GPT-2 layers are stored transposed
    check = merge_tiny(tmp_path, four_bit, architecture)
    assert architecture not in ARCHITECTURES or not check["held_whole"]
    assert architecture != "gpt2" or check["held_whole"]
    assert "quantization_config" not in json.loads((tmp_path / "merged/config.json").read_text())
    merged = AutoModelForCausalLM.from_pretrained(tmp_path / "merged")
    assert {weight.dtype for weight in merged.parameters()} == {torch.float32}
    assert merged.generation_config.eos_token_id == [7, 2]
    assert not {"do_sample", "repetition_penalty"} & merged.generation_config.to_diff_dict().keys()

    ids = torch.tensor([[3, 8, 21, 4, 4, 130]])
    base = load_model(tmp_path / "base", FP32, four_bit)
    untuned = base(ids).logits
    tuned = PeftModel.from_pretrained(base, tmp_path / "adapter")(ids).logits
    torch.testing.assert_close(merged(ids).logits, tuned, atol=1e-4, rtol=0)
    assert (merged(ids).logits - untuned).abs().max() > 0.1


def test_a_bfloat16_merge_is_stored_and_loaded_as_such(tmp_path):
    merge_tiny(tmp_path, four_bit=True, dtype="bfloat16")
    merged = AutoModelForCausalLM.from_pretrained(tmp_path / "merged")
    assert {weight.dtype for weight in merged.parameters()} == {torch.bfloat16}


@pytest.mark.parametrize("shape", [(200, 96), (131, 50)])
def test_blocks_round_to_nf4_as_the_whole_tensor_does(tmp_path, shape):
    weight = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    path = tmp_path / "model.safetensors"
    weight_files.write_weights(path, {"w": list(shape)}, torch.float32, lambda _: weight.split(7))
    files = weight_files.WeightFiles(tmp_path, torch.float32)
    assert torch.equal(torch.cat(list(files.blocks("w"))), weight)
    files.four_bit.add("w")
    blocks = list(files.blocks("w"))
    assert len(blocks) > 2 and torch.equal(torch.cat(blocks), through_nf4(weight))


def test_the_merge_check_catches_the_wrong_base(tmp_path, monkeypatch):
    write = merging._write_by_blocks

    def into_the_original_weights(model, files, *paths):
        files.four_bit.clear()
        write(model, files, *paths)

    monkeypatch.setattr(merging, "_write_by_blocks", into_the_original_weights)
    with pytest.raises(Failure, match="from those of base plus adapter"):
        merge_tiny(tmp_path, four_bit=True)
