"""Codes and values against ONNX Runtime's QuantizeLinear and DequantizeLinear."""

import numpy as np
import onnxruntime
import pytest
from command import convert, flags, refusal
from onnx import TensorProto, helper, numpy_helper

import files
import reference
from reference import CODE_RANGE, Quant, Tensor, dtype

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

LARGEST = np.finfo(np.float32).max
BLOCKINGS = [{}, {"axis": 0}, {"axis": 1}, {"group": 32}]


def onnx_linear(x, code, scale, zero_point, blocking):
    """Return ONNX Runtime's codes as floats, and its values for them."""
    if "group" in blocking:
        attributes = {"axis": 1, "block_size": blocking["group"]}
    else:
        attributes = {"axis": blocking.get("axis", 0)}
        scale, zero_point = (p.reshape(-1 if blocking else ()) for p in (scale, zero_point))
    constants = {"scale": scale, "zero": zero_point.astype(dtype(code)), "one": np.array(1, np.float32)}
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "scale", "zero"], ["q"], **attributes),
        helper.make_node("DequantizeLinear", ["q", "one"], ["codes"]),
        helper.make_node("DequantizeLinear", ["q", "scale", "zero"], ["values"], **attributes),
    ]
    source, *results = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("x", "codes", "values"))
    graph = helper.make_graph(nodes, "g", [source], results, [numpy_helper.from_array(c, name) for name, c in constants.items()])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"x": x})


def check(folder, x, options, blocking):
    """Hold the parameters to the reference, and the codes and values to ONNX Runtime."""
    code = options["to"]
    np.save(folder / "x.npy", x)
    convert(folder / "x.npy", "-o", folder / "q.safetensors", *flags([{"quantize": options | blocking}]))
    convert(folder / "q.safetensors", "-o", folder / "y.npy", "--dequantize={}")
    want = reference.quantize(x, options | blocking)
    got = files.load(folder / "q.safetensors")
    assert not files.difference(got, want.named("x"))

    codes, values = onnx_linear(x, code, want.quant.scale, want.quant.zero_point, blocking)
    assert not files.difference(got, Tensor(codes.astype(want.data.dtype), want.quant).named("x"))
    assert not files.difference(files.load(folder / "y.npy"), {"x": values})


def ties(code, scale, zero_point):
    """Return values on and beside each point where the code changes, and beyond both ends."""
    low, high = CODE_RANGE[code]
    if "int" in code:
        steps = np.arange(low - 3, high + 4) - zero_point
    else:
        steps = np.unique(np.arange(256, dtype=np.uint8).view(dtype(code)).astype(np.float64))
        steps = np.concatenate([[2 * low], steps[np.isfinite(steps)], [2 * high]])
    x = (np.concatenate([steps, (steps[1:] + steps[:-1]) / 2]) * np.float32(scale)).astype(np.float32)
    return np.stack([x, np.nextafter(x, np.inf), np.nextafter(x, -np.inf)])


@pytest.mark.parametrize("scale", [1.0, 0.1, 0.0078125, 3.7, 1e-41, 1e33])
@pytest.mark.parametrize("code", CODE_RANGE)
def test_ties(tmp_path, code, scale):
    zero_point = CODE_RANGE[code][1] // 3 | 1 if "int" in code else 0
    check(tmp_path, ties(code, scale, zero_point), {"to": code, "scale": scale, "zero_point": zero_point}, {})


def hard_rows():
    noise = np.random.default_rng(0).uniform(-1, 1, 100).astype(np.float32)
    return {
        "noise": noise,
        "zeros": 0 * noise,
        "constant": np.full_like(noise, 3.3),
        "negative constant": np.full_like(noise, -0.7),
        "positive": abs(noise) + 5,
        "subnormal scale": noise * np.float32(1e-37),
        "subnormal": noise * np.float32(1e-42),
        "least subnormal": np.sign(noise) * np.float32(1e-45),
        "wider than the largest": noise * LARGEST * np.float32(0.85),
        "up to near the largest": abs(noise) * LARGEST,
    }


@pytest.mark.parametrize("blocking", BLOCKINGS, ids=str)
@pytest.mark.parametrize("code", CODE_RANGE)
def test_measured_blocks(tmp_path, code, blocking):
    x = np.stack(list(hard_rows().values()))
    x = np.ascontiguousarray(x.T) if blocking == {"axis": 1} else x
    for symmetric in (True, False) if "int" in code else (True,):
        check(tmp_path, x, {"to": code, "symmetric": symmetric}, blocking)


@pytest.mark.parametrize("row", hard_rows())
@pytest.mark.parametrize("code", ["int8", "uint8", "float8_e4m3fn"])
def test_measured_tensor(tmp_path, code, row):
    check(tmp_path, hard_rows()[row].reshape(4, 25), {"to": code}, {})


@pytest.mark.parametrize("code", CODE_RANGE)
def test_blocks_with_short_edges_and_parameters_from_files(tmp_path, code):
    x = np.random.default_rng(0).standard_normal((3, 37, 45), np.float32)
    want = reference.quantize(x, {"to": code, "block": [8, 16]})
    for name, array in (("x", x), ("scale", want.quant.scale), ("zero", want.quant.zero_point.astype(np.int32))):
        np.save(tmp_path / f"{name}.npy", array)
    options = {"to": code, "block": [8, 16], "scale": str(tmp_path / "scale.npy"), "zero_point": str(tmp_path / "zero.npy")}
    convert(tmp_path / "x.npy", "-o", tmp_path / "q.npy", *flags([{"quantize": options}]))

    each = want.quant.spread(x.shape)
    codes, _ = onnx_linear(x.reshape(1, -1), code, each.scale, each.zero_point, {"axis": 1})
    quant = Quant(want.quant.scale, want.quant.zero_point, (1, 8, 16), code.endswith("int4"))
    codes = codes.astype(want.data.dtype).reshape(x.shape)
    assert not files.difference(files.load(tmp_path / "q.npy", code), Tensor(codes, quant).named("x"))


@pytest.mark.parametrize(
    ("value", "options", "cause"),
    [
        (np.nan, {}, "NaN"),
        (np.nan, {"scale": 1}, "NaN"),
        (np.inf, {}, "infinity"),
        (1, {"scale": 0}, "positive"),
        (1, {"scale": -1}, "positive"),
        (1, {"scale": 1, "zero_point": 128}, "127"),
        (1, {"scale": [1, 2], "axis": 0}, "scale"),
    ],
)
def test_refusals(tmp_path, value, options, cause):
    x = np.ones((3, 100), np.float32)
    x[2, 71] = value
    np.save(tmp_path / "x.npy", x)
    assert cause in refusal(tmp_path / "x.npy", *flags([{"quantize": {"to": "int8"} | options}]), output=tmp_path / "q.npy")
    assert [path.name for path in tmp_path.iterdir()] == ["x.npy"]
