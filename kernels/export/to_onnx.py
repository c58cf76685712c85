"""to_onnx.py MERGED FILE.onnx PRECISION: onnxruntime-genai's graph, fitted to transformers.js."""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
from onnx import TensorProto, helper
from onnxruntime_genai.models import builder

# A windowed cache is a buffer of fixed size, and transformers.js keeps one that grows.
OPTIONS = ["hf_token=false", "windowed_kv_cache=false"]
# Together these halve the error in the chance of a call. At 8 bits the embeddings stay whole
# anyway, so a last layer that shares them costs no space.
OPTIONS_AT_8_BITS = ["block_size=16", "nodes_to_exclude=/lm_head/MatMul"]


def fix_head_size(graph: onnx.GraphProto, size: int) -> None:
    """transformers.js builds its empty cache from these shapes, and reads a named size as 0."""
    for value in [*graph.input, *graph.output]:
        for dimension in value.type.tensor_type.shape.dim:
            if dimension.dim_param == "kv_cache_dim":
                dimension.dim_value = size


def keep_last_logits(graph: onnx.GraphProto) -> None:
    """Adds the input that spares computing a whole prompt's logits, which can take gigabytes."""
    at, head = next((at, n) for at, n in enumerate(graph.node) if n.name.startswith("/lm_head/"))
    nodes = [
        helper.make_node("Constant", [], ["keep/one"], value_ints=[1]),
        helper.make_node("Constant", [], ["keep/end"], value_ints=[sys.maxsize]),
        helper.make_node("Neg", ["num_logits_to_keep"], ["keep/back"]),
        helper.make_node("Reshape", ["keep/back", "keep/one"], ["keep/start"]),
        helper.make_node("Slice", [head.input[0], "keep/start", "keep/end", "keep/one"], ["kept"]),
    ]
    head.input[0] = "kept"
    for node in reversed(nodes):
        graph.node.insert(at, node)
    graph.input.append(helper.make_tensor_value_info("num_logits_to_keep", TensorProto.INT64, []))
    logits = next(value for value in graph.output if value.name == "logits")
    logits.type.tensor_type.shape.dim[1].dim_param = "kept_length"


def point_weights_at(graph: onnx.GraphProto, name: str) -> None:
    for tensor in graph.initializer:
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = name


def convert(merged: str, target: Path, precision: str) -> None:
    with TemporaryDirectory(dir=target.parent) as scratch:
        arguments = (None, merged, scratch, precision, "cpu", f"{scratch}/cache")
        options = OPTIONS + (OPTIONS_AT_8_BITS if precision == "int8" else [])
        builder.create_model(*arguments, **builder.parse_extra_options(*arguments, options))
        built = json.loads(Path(scratch, "genai_config.json").read_text())
        model = onnx.load(Path(scratch, "model.onnx"), load_external_data=False)
        weights = Path(scratch, "model.onnx.data").rename(f"{target}_data")
    fix_head_size(model.graph, built["model"]["decoder"]["head_size"])
    keep_last_logits(model.graph)
    point_weights_at(model.graph, weights.name)
    target.write_bytes(model.SerializeToString())


if __name__ == "__main__":
    convert(sys.argv[1], Path(sys.argv[2]), sys.argv[3])
