"""What each stage computes, in NumPy: the oracle of the benchmarks and of the interop tests."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import ml_dtypes
import numpy as np

Options = dict[str, Any]
Stage = dict[str, Options]
Shape = tuple[int, ...]

INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
FLOATS = ("float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2")
TYPES = ("bool", *INTEGERS, *FLOATS)
ML_TYPES = ("bfloat16", "float8_e4m3fn", "float8_e5m2")
CODE_RANGE = {
    "int4": (-8, 7),
    "uint4": (0, 15),
    "int8": (-128, 127),
    "uint8": (0, 255),
    "int16": (-32768, 32767),
    "uint16": (0, 65535),
    "float8_e4m3fn": (-448, 448),
    "float8_e5m2": (-57344, 57344),
}


@dataclass(frozen=True)
class Quant:
    """One scale and zero point for each block of codes."""

    scale: np.ndarray
    zero_point: np.ndarray
    block: Shape
    packed: bool = False

    def spread(self, shape: Shape) -> "Quant":
        """Repeat the parameters, so that each code has its own."""
        index = np.ix_(*(np.arange(n) // max(b, 1) for n, b in zip(shape, self.block, strict=True)))
        return Quant(np.asarray(self.scale[index]), np.asarray(self.zero_point[index]), (1,) * len(shape), self.packed)


@dataclass(frozen=True)
class Tensor:
    """Plain values, or codes (one an element) with their parameters."""

    data: np.ndarray
    quant: Quant | None = None

    def values(self) -> np.ndarray:
        if self.quant is None:
            return self.data
        values = blocks_of(self.data.astype(np.float32), self.quant.block)
        if self.quant.zero_point.any():
            values -= per_block(self.quant.zero_point)
        values *= per_block(self.quant.scale)
        return unblock(values, self.data.shape)

    def stored(self) -> np.ndarray:
        """Return the elements as a file holds them."""
        if self.quant is None or not self.quant.packed:
            return np.asarray(self.data, self.data.dtype.newbyteorder("=") if not self.data.dtype.isnative else None, order="C")
        nibbles = np.atleast_1d(self.data).view(np.uint8) & 15
        if nibbles.shape[-1] % 2:
            nibbles = np.pad(nibbles, [(0, 0)] * (nibbles.ndim - 1) + [(0, 1)])
        return np.ascontiguousarray(nibbles[..., 0::2] | nibbles[..., 1::2] << 4)

    def named(self, name: str) -> dict[str, np.ndarray]:
        """Return the arrays that a file holds for this tensor."""
        arrays = {name: self.stored()}
        if self.quant:
            arrays[f"{name}_scale"] = np.asarray(self.quant.scale, order="C")
            if self.quant.zero_point.any():
                arrays[f"{name}_zero_point"] = np.asarray(self.quant.zero_point, self.data.dtype, order="C")
        return arrays


def dtype(name: str) -> np.dtype:
    return np.dtype(getattr(ml_dtypes, name, name))


def limits(name: str) -> tuple[float, float]:
    """Return the least and the greatest finite value of a type."""
    if name == "bool":
        return 0, 1
    if name in INTEGERS:
        return np.iinfo(name).min, np.iinfo(name).max
    largest = float(ml_dtypes.finfo(dtype(name)).max)
    return -largest, largest


def round_away(x: np.ndarray) -> np.ndarray:
    whole = np.trunc(x)
    return np.where(abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def cast(x: np.ndarray, to: str, rounding: str | None = None) -> np.ndarray:
    """Convert values that the target can hold, with one rounding."""
    if x.dtype.name in ML_TYPES and to not in (x.dtype.name, "float32"):
        x = x.astype(np.float32)  # exact, and ml_dtypes lacks some direct casts
    if rounding in ("even", "away") and to in INTEGERS and x.dtype.name in FLOATS:
        x = np.asarray(np.rint(x) if rounding == "even" else round_away(x))
    if to in ML_TYPES and not np.can_cast(x.dtype, np.float32):
        # ml_dtypes goes through float32; rounding to odd in that step avoids a double rounding.
        exact = x.astype(np.longdouble if x.dtype.name.endswith("int64") else np.float64, copy=False)
        near = x.astype(np.float32)
        bits = near.view(np.uint32) - (abs(near) > abs(exact)) | (near != exact)
        x = np.asarray(bits, np.uint32).view(np.float32)
    return x.astype(dtype(to))


def grid_of(shape: Shape, block: Shape) -> Shape:
    return tuple(-(-n // b) if b else 1 for n, b in zip(shape, block, strict=True))


def blocks_of(x: np.ndarray, block: Shape) -> np.ndarray:
    """Split each axis in two, the blocks and their insides, padding short blocks with zeros."""
    pairs = list(zip(grid_of(x.shape, block), block, strict=True))
    padding = [(0, g * b - n) for (g, b), n in zip(pairs, x.shape, strict=True)]
    return (np.pad(x, padding) if any(after for _, after in padding) else x).reshape([n for pair in pairs for n in pair])


def unblock(blocks: np.ndarray, shape: Shape) -> np.ndarray:
    padded = [g * b for g, b in zip(blocks.shape[::2], blocks.shape[1::2], strict=True)]
    return np.asarray(blocks.reshape(padded)[tuple(slice(n) for n in shape)])


def per_block(parameter: np.ndarray) -> np.ndarray:
    return parameter.reshape([n for g in parameter.shape for n in (g, 1)])


def block_shape(shape: Shape, options: Options) -> Shape:
    """Return the extent, along each axis, of the elements that share one scale."""
    if "axis" in options:
        return tuple(1 if a == options["axis"] % len(shape) else n for a, n in enumerate(shape))
    trailing = [options["group"]] if "group" in options else options.get("block", shape)
    block = (1,) * (len(shape) - len(trailing)) + tuple(trailing)
    return tuple(min(b, n) if n else b for b, n in zip(block, shape, strict=True))


def is_symmetric(options: Options) -> bool:
    return options.get("symmetric", not options["to"].startswith("uint"))


def calibrate(low: np.ndarray, high: np.ndarray, options: Options) -> tuple[np.ndarray, np.ndarray]:
    """Return scale and zero point for blocks that span low..high, zero included."""
    qmin, qmax = CODE_RANGE[options["to"]]
    if is_symmetric(options):
        middle = (qmax + 1) // 2 if qmin == 0 else 0
        scale = np.maximum(high, -low) / np.float32(qmax - middle)
        return np.where(scale == 0, np.float32(1), scale), np.full_like(scale, middle)
    if options["to"].startswith("float8"):
        raise ValueError("float8 codes have no zero point, so they are always symmetric")
    steps = np.float32(qmax - qmin)
    with np.errstate(over="ignore"):
        scale = (high - low) / steps
    if np.isinf(scale).any():
        scale = np.where(np.isinf(scale), high / steps - low / steps, scale)
    scale = np.where(scale == 0, np.float32(1), scale)
    return scale, np.clip(np.rint(np.float32(qmin) - low / scale), qmin, qmax)


def given(shape: Shape, options: Options) -> Quant:
    """Return the parameters that a stage's options spell out."""
    block = block_shape(shape, options)
    grid = grid_of(shape, block)
    numbers = (np.asarray(options.get(key, 0), np.float32) for key in ("scale", "zero_point"))
    scale, zero_point = (np.full(grid, p.item(), np.float32) if p.size == 1 else p.reshape(grid) for p in numbers)
    return Quant(scale, zero_point, block)


def quantize(x: np.ndarray, options: Options) -> Tensor:
    to = options["to"]
    if to == "bit":
        return Tensor(np.packbits(np.atleast_1d(x > 0), axis=-1))
    block = block_shape(x.shape, options)
    blocks = blocks_of(x.astype(np.float32, copy=False), block)
    if "scale" in options:
        quant = given(x.shape, options)
    else:
        inside = tuple(range(1, blocks.ndim, 2))
        scale, zero_point = calibrate(blocks.min(inside, initial=0), blocks.max(inside, initial=0), options)
        quant = Quant(np.asarray(scale), np.asarray(zero_point), block)

    codes = np.asarray(blocks / per_block(quant.scale))
    if "int" in to:
        codes = round_away(codes) if options.get("rounding") == "away" else np.rint(codes, out=codes)
        if quant.zero_point.any():
            codes += per_block(quant.zero_point)
    np.clip(codes, *CODE_RANGE[to], out=codes)
    packed = to.endswith("int4") and options.get("pack", True)
    return Tensor(unblock(codes.astype(dtype(to.replace("int4", "int8"))), x.shape), replace(quant, packed=packed))


def sum_squares(x: np.ndarray) -> np.ndarray:
    """Sum the squares along the last axis, in the order that docs/numerics.md gives."""

    def lanes(runs: np.ndarray) -> np.ndarray:
        if runs.shape[-1] < 16:
            return np.add.accumulate(runs, axis=-1)[..., -1]
        sums = np.zeros((*runs.shape[:-1], 16))
        for start in range(0, runs.shape[-1], 16):
            part = runs[..., start : start + 16]
            sums[..., : part.shape[-1]] += part
        for half in (8, 4, 2, 1):
            sums = sums[..., :half] + sums[..., half:]
        return sums[..., 0]

    squares = np.square(x, dtype=np.float64)
    whole = x.shape[-1] // 4096
    parts = [squares[..., : whole * 4096].reshape(*x.shape[:-1], whole, 4096), squares[..., None, whole * 4096 :]]
    return np.add.accumulate(np.concatenate([lanes(part) for part in parts if part.size], axis=-1), axis=-1)[..., -1:]


def normalize(x: np.ndarray, options: Options) -> np.ndarray:
    x = x.astype(np.float64 if x.dtype.name == "float64" else np.float32, copy=False)
    if "norm" not in options:
        mean, std = moments(x.ndim, options, x.dtype)
        return np.asarray((x - mean) / std)
    if x.size == 0:
        return x
    sums = sum_squares(x)
    return (x / np.sqrt(np.where(sums == 0, 1, sums))).astype(x.dtype)


def moments(rank: int, options: Options, kind: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and std of a normalize stage, shaped to broadcast."""
    shape = [-1 if a == options.get("axis", -1) % rank else 1 for a in range(rank)]
    return np.asarray(options.get("mean", 0), kind).reshape(shape), np.asarray(options.get("std", 1), kind).reshape(shape)


def clip(x: np.ndarray, options: Options) -> np.ndarray:
    low, high = (np.asarray(options[key], x.dtype) if key in options else None for key in ("min", "max"))
    return np.asarray(np.clip(x, low, high), x.dtype)


def parse_index(text: str) -> tuple[Any, ...]:
    def item(word: str) -> object:
        if ":" in word:
            return slice(*(int(n) if n else None for n in word.split(":")))
        return {"...": ..., "None": None}[word] if word in ("...", "None") else int(word)

    return tuple(item(word.strip()) for word in text.strip("[]").split(","))


def reversed_axes(rank: int, options: Options) -> Shape:
    axes = {a % rank for a in options.get("axes", range(rank))}
    return tuple(rank - 1 - a if options.get("innermost_first") else a for a in axes)


LAYOUTS: dict[str, Callable[[np.ndarray, Options], np.ndarray]] = {
    "reverse": lambda x, options: np.flip(x, reversed_axes(x.ndim, options)),
    "transpose": lambda x, options: x.transpose(options.get("axes")),
    "slice": lambda x, options: x[parse_index(options["index"])],
    "reshape": lambda x, options: x.reshape(options["shape"]),
}


def move(t: Tensor, name: str, options: Options) -> Tensor:
    """Rearrange a tensor. Each code keeps its parameters, whether or not the blocks still line up."""

    def how(x: np.ndarray) -> np.ndarray:
        return np.asarray(LAYOUTS[name](x, options))

    data, quant = how(t.data), t.quant
    if quant is None:
        return Tensor(data)
    if name == "transpose":
        block = tuple(quant.block[a] for a in options.get("axes", reversed(range(data.ndim))))
    elif name == "reverse" and all(b and n % b == 0 for n, b in zip(data.shape, quant.block, strict=True)):
        block = quant.block
    else:
        quant, block = quant.spread(t.data.shape), (1,) * data.ndim
    return Tensor(data, Quant(how(quant.scale), how(quant.zero_point), block, quant.packed))


def step(t: Tensor, stage: Stage) -> Tensor:
    """Run one stage, given in its long form. Every value must fit the type that it is cast to."""
    ((name, options),) = stage.items()
    match name:
        case "expect" | "rename":
            return t
        case "cast":
            return Tensor(cast(t.values(), options["to"], options.get("rounding")))
        case "quantize":
            return quantize(t.values(), options)
        case "dequantize":
            values = (Tensor(t.data, given(t.data.shape, options)) if "scale" in options else t).values()
            return Tensor(values.astype(dtype(options.get("to", "float32")), copy=False))
        case "normalize":
            return Tensor(normalize(t.values(), options))
        case "clip":
            return Tensor(clip(t.values(), options))
    return move(t, name, options)


def apply(stages: list[Stage], x: np.ndarray) -> Tensor:
    t = Tensor(x)
    for stage in stages:
        t = step(t, stage)
    return t


def fits(x: np.ndarray, to: str) -> bool:
    """Tell whether finite values all lie within a type's range."""
    if to == "bool" or x.size == 0:
        return True
    x = x.astype(np.float32) if x.dtype.name in ML_TYPES else x
    low, high = limits(to)
    return low <= x.min().item() and x.max().item() <= high
