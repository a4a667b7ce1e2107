"""How each peer does a job. They run in the harness's process, so no peer pays for starting Python or for imports."""

import os
from collections.abc import Callable

# Threads that spin after a peer's turn would slow whoever is timed next.
os.environ.setdefault("KMP_BLOCKTIME", "1")

import numpy as np
import onnxruntime
import torch
from onnx import helper

import reference
from reference import ML_TYPES, Options, Quant, Stage, Tensor

Peer = Callable[[np.ndarray], Tensor]


class UnsupportedError(Exception):
    """The peer has no direct way to do the job."""


def require(condition: object) -> None:
    if not condition:
        raise UnsupportedError


def numpy_peer(stages: list[Stage]) -> Peer:
    return lambda x: reference.apply(stages, x)


def torch_peer(stages: list[Stage]) -> Peer:
    def to_torch(x: np.ndarray) -> torch.Tensor:
        require(x.dtype.isnative)
        if x.dtype.name in ML_TYPES:
            return torch.from_numpy(x.view(f"i{x.itemsize}")).view(getattr(torch, x.dtype.name))
        return torch.from_numpy(x)

    def to_numpy(t: torch.Tensor) -> np.ndarray:
        flat = t.contiguous().view(-1).view(torch.uint8).numpy()
        return flat.view(reference.dtype(str(t.dtype).removeprefix("torch."))).reshape(t.shape)

    def quantize(t: torch.Tensor, options: Options) -> Tensor:
        to, shape = options["to"], tuple(t.shape)
        block = reference.block_shape(shape, options)
        require(to != "bit" and options.get("rounding") != "away" and all(n % b == 0 for n, b in zip(shape, block, strict=True)))
        blocks = t.contiguous().view([k for n, b in zip(shape, block, strict=True) for k in (n // b, b)])
        blocks = blocks if blocks.dtype in (torch.float16, torch.bfloat16) else blocks.float()
        inside = tuple(range(1, blocks.ndim, 2))
        if "scale" in options:
            quant = reference.given(shape, options)
            scale, zero = quant.scale, quant.zero_point
        else:
            low, high = blocks.amin(inside).float().clamp_(max=0), blocks.amax(inside).float().clamp_(min=0)
            scale, zero = reference.calibrate(low.numpy(), high.numpy(), options)
        if to in ("int8", "uint8") and scale.size == 1 and blocks.dtype == torch.float32:
            kind = torch.qint8 if to == "int8" else torch.quint8
            codes = torch.quantize_per_tensor(blocks, scale.item(), int(zero.item()), kind).int_repr()
        else:
            codes = blocks / torch.from_numpy(reference.per_block(scale))
            if "int" in to:
                codes.round_()
            if zero.any():
                codes += torch.from_numpy(reference.per_block(zero))
            codes = codes.clamp_(*reference.CODE_RANGE[to]).to(getattr(torch, to.replace("int4", "int8")))
        return Tensor(to_numpy(codes.view(shape)), Quant(scale, zero, block, to.endswith("int4") and options.get("pack", True)))

    def cast(t: torch.Tensor, options: Options) -> torch.Tensor:
        require(options.get("rounding") != "away")
        t = t.round() if "rounding" in options else t
        return t.to(getattr(torch, options.get("to", "float32")), memory_format=torch.contiguous_format)

    def step(t: torch.Tensor, name: str, options: Options) -> torch.Tensor:
        match name:
            case "reverse":
                return t.flip(reference.reversed_axes(t.ndim, options))
            case "transpose":
                return t.permute(options.get("axes", list(range(t.ndim))[::-1]))
            case "slice":
                require("-" not in options["index"])
                return t[reference.parse_index(options["index"])]
            case "reshape":
                return t.reshape(options["shape"])
            case "cast":
                return cast(t, options)
            case "clip":
                return t.clamp(options.get("min"), options.get("max"))
            case "dequantize":
                quant = reference.given(tuple(t.shape), options)
                return cast(t.float().sub_(torch.from_numpy(quant.zero_point)).mul_(torch.from_numpy(quant.scale)), options)
            case "normalize":
                t = t if t.dtype == torch.float64 else t.float()
                if "norm" in options:
                    return torch.nn.functional.normalize(t, dim=-1)
                mean, std = reference.moments(t.ndim, options, np.dtype(f"f{t.itemsize}"))
                return (t - torch.from_numpy(mean)).div_(torch.from_numpy(std))
        return t

    def run(x: np.ndarray) -> Tensor:
        t = to_torch(x)
        try:
            for i, ((name, options),) in enumerate(stage.items() for stage in stages):
                if name == "quantize":
                    require(i == len(stages) - 1)
                    return quantize(t, options)
                t = step(t, name, options)
            return Tensor(to_numpy(t))
        except NotImplementedError as error:  # no kernel for the type
            raise UnsupportedError from error

    return run


def onnxruntime_peer(stages: list[Stage]) -> Peer:
    steps = [step for stage in stages for step in stage.items()]
    sessions: dict[str, onnxruntime.InferenceSession] = {}

    def element(name: str) -> int:
        require(name not in (*ML_TYPES, "int4", "uint4", "bit"))
        return helper.np_dtype_to_tensor_dtype(np.dtype(name))

    def session(op: str, kinds: list[str], **attributes: object) -> onnxruntime.InferenceSession:
        inputs = [helper.make_tensor_value_info(f"in{i}", element(kind), None) for i, kind in enumerate(kinds)]
        node = helper.make_node(op, [value.name for value in inputs], ["out"], **attributes)
        graph = helper.make_graph([node], op, inputs, [helper.make_empty_tensor_value_info("out")])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
        return onnxruntime.InferenceSession(model.SerializeToString())

    def call(op: str, *inputs: np.ndarray, **attributes: object) -> np.ndarray:
        key = repr((op, inputs[0].dtype, attributes))
        if key not in sessions:
            sessions[key] = session(op, [x.dtype.name for x in inputs], **attributes)
        return sessions[key].run(None, {f"in{i}": x for i, x in enumerate(inputs)})[0]

    def quantize(x: np.ndarray, options: Options) -> Tensor:
        x = x if x.dtype == np.float32 else call("Cast", x, to=element("float32"))
        if "scale" in options:
            quant = reference.given(x.shape, options)
        else:
            block = reference.block_shape(x.shape, options)
            inside = tuple(a for a in range(x.ndim) if block[a] > 1)
            low, high = x.min(inside, keepdims=True, initial=0), x.max(inside, keepdims=True, initial=0)
            quant = Quant(*reference.calibrate(low, high, options), block)
        scale, zero = quant.scale.ravel(), quant.zero_point.ravel().astype(options["to"])
        return Tensor(call("QuantizeLinear", x, scale, zero, axis=options.get("axis", 0)), quant)

    def run(x: np.ndarray) -> Tensor:
        require(x.dtype.isnative)
        for i, (name, options) in enumerate(steps):
            require(name in ("reverse", "transpose", "cast") or (name == "quantize" and i == len(steps) - 1))
            require(not options.keys() & {"rounding", "group", "block"})
            element(options.get("to", x.dtype.name))
        for name, options in steps:
            if name == "reverse":
                axes = np.array(reference.reversed_axes(x.ndim, options))
                back = np.full(len(axes), -1)
                x = call("Slice", x, back, back << 62, axes, back)
            elif name == "transpose":
                x = call("Transpose", x, perm=options.get("axes", list(range(x.ndim))[::-1]))
            elif name == "cast":
                x = call("Cast", x, to=element(options["to"]))
            else:
                return quantize(x, options)
        return Tensor(x)

    return run


PEERS = {"numpy": numpy_peer, "torch": torch_peer, "onnxruntime": onnxruntime_peer}
