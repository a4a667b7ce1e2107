"""Seeded random pipelines over every stage, against NumPy. $TPROC_SEEDS, as FIRST:END, runs other seeds."""

import json
import math
import os
import zipfile
from dataclasses import replace
from random import Random

import numpy as np
import pytest
import safetensors
from command import attempt, convert, flags

import files
import random_stages
import reference
from files import FORMATS
from reference import CODE_RANGE, FLOATS, INTEGERS, LAYOUTS, TYPES, Quant, Tensor

SEEDS = range(*map(int, os.environ.get("TPROC_SEEDS", "0:600").split(":")))
EXTENTS = (1, 1, 2, 2, 3, 4, 4, 5, 6, 7, 8, 12, 16, 17, 31, 32, 64, 67, 128)
BLOCKS = (1, 2, 3, 4, 8, 32, 128)
SELF_CONTAINED = ("npz", "safetensors")


def random_shape(rng):
    if rng.random() < 0.12:  # many tiles
        shape = [rng.choice(EXTENTS[:10]) for _ in range(rng.randrange(3))] + [rng.choice((3, 64, 257, 1000, 40_000))]
        shape.append(max(1, rng.randint(300_000, 2_000_000) // math.prod(shape)))
        return tuple(rng.sample(shape, len(shape)))
    shape = [rng.choice(EXTENTS) if rng.random() > 0.01 else 0 for _ in range(rng.choice((0, 1, 2, 2, 2, 3, 3, 4, 5, 6)))]
    return tuple(shape) if math.prod(shape) < 100_000 else random_shape(rng)


def random_values(rng, shape, kind):
    noise = np.random.default_rng(rng.getrandbits(32)).standard_normal(shape, np.float32) * rng.choice((1, 30))
    noise = abs(noise) if kind.startswith("uint") or rng.random() < 0.2 else noise
    return np.asarray(noise > 0.5 if kind == "bool" else np.clip(noise, -120, 120), order="C").astype(reference.dtype(kind))


def random_stage(rng, t):
    shape, values = t.data.shape, t.values()
    kind = values.dtype.name
    others = ("dequantize", *random_stages.LAYOUT) if t.quant else ("quantize", "quantize", "cast", "dequantize", "expect")
    match name := rng.choice((*random_stages.LAYOUT, "cast", "quantize", "normalize", "clip", *others)):
        case "slice":
            options = random_stages.any_index(rng, shape)
        case "cast":
            options = random_stages.cast(rng, kind, rng.choice([to for to in TYPES if reference.fits(values, to)]), bool(t.quant))
        case "quantize":
            options = random_stages.quantize(rng, shape, BLOCKS)
        case "dequantize" if t.quant:
            options = {"to": rng.choice([to for to in FLOATS if reference.fits(values, to)])}
        case "dequantize" if kind in CODE_RANGE:
            options = random_stages.parameters(rng, shape, kind)
        case "clip" if kind != "bool":
            options = random_stages.clip(rng, kind)
        case "expect":
            options = {"shape": [rng.choice((n, -1)) for n in shape], "dtype": kind}
        case "reverse" | "transpose" | "reshape" | "normalize":
            options = getattr(random_stages, name)(rng, shape)
        case _:
            return random_stage(rng, t)
    return {name: options}


def is_tiled(owners):
    """Tell whether the elements that share an owner form a regular grid of blocks."""
    if owners.size == 0:
        return False
    lines = (np.moveaxis(owners, a, -1)[(0,) * (owners.ndim - 1)] for a in range(owners.ndim))
    block = tuple(int(np.cumprod(line == line[0]).sum()) for line in lines)
    corners = np.asarray(owners[tuple(slice(None, None, b) for b in block)])
    spread = Quant(corners, corners, block).spread(owners.shape).scale
    return len(np.unique(corners)) == corners.size and (spread == owners).all()


def skips(name, options):
    """Tell whether a stage takes every nth element, which may line up with blocks only by luck."""
    items = reference.parse_index(options["index"]) if name == "slice" else ()
    return any(isinstance(item, slice) and abs(item.step) > 1 for item in items)


def random_pipeline(rng, t, count):
    """Return stages and the tensor after each. They end early at one that may leave blocks out of line."""
    stages, states, owners = [], [t], None
    for _ in range(count):
        stages.append(random_stage(rng, t))
        ((name, options),) = stages[-1].items()
        states.append(t := reference.step(t, stages[-1]))
        if t.quant and name == "quantize":
            numbers = np.arange(t.quant.scale.size).reshape(t.quant.scale.shape)
            owners = replace(t.quant, scale=numbers).spread(t.data.shape).scale
        elif t.quant and name in LAYOUTS:
            owners = np.asarray(LAYOUTS[name](owners, options))
            if not is_tiled(owners) or skips(name, options):
                return stages, states, False
    return stages, states, True


def record_of(path):
    """Return the quantization record of a file's one tensor."""
    match files.format_of(path):
        case "safetensors":
            with safetensors.safe_open(path, "numpy") as file:
                return json.loads(file.metadata()["tproc.quantization"])["x"]
        case "npz":
            with zipfile.ZipFile(path) as file:
                return json.loads(file.getinfo("x.npy").comment)["tproc.quantization"]
        case "arrow" | "arrow-stream" | "parquet":
            return json.loads(files.read_table(path).schema.field("x").metadata[b"tproc.quantization"])
    with zipfile.ZipFile(path.with_suffix(".quant.npz")) as file:
        return json.loads(file.comment)["quantization"]


def check(path, want):
    """Compare a file's elements, and the scale and zero point that each one gets."""
    stored, shape = want.stored(), want.data.shape
    got = files.load(path, stored.dtype.name, stored.shape)
    if want.quant is None:
        assert not files.difference(got, {"x": stored})
        return
    assert not files.difference({"x": got["x"]}, {"x": stored})
    record = record_of(path)
    assert tuple(record["shape"]) == shape
    scale = got["x_scale"].reshape(reference.grid_of(shape, record["block"]))
    zero_point = got.get("x_zero_point", np.zeros_like(scale)).reshape(scale.shape)
    each, wanted = Quant(scale, zero_point, record["block"]).spread(shape), want.quant.spread(shape)
    np.testing.assert_array_equal(each.scale, wanted.scale)
    np.testing.assert_array_equal(each.zero_point, wanted.zero_point)


def random_path(rng, folder, stem, t, names=tuple(FORMATS)):
    """Choose a format that holds t."""
    x = t.stored()
    names = [name for name in names if FORMATS[name].holds(x.dtype.name, x.shape)]
    if x.size == 0 or (t.quant and (t.data.size > 100_000 or t.data.ndim == 0)):
        names = [name for name in names if name in ("npy", *SELF_CONTAINED)]
    name = rng.choice([name for name in names if not (t.quant and name == "gguf")])
    (folder / stem).mkdir(exist_ok=True)
    return folder / stem / f"x{FORMATS[name].suffixes[x.dtype.name]}"


def described(path, t):
    """Return the flags that say what a file does not."""
    x, name = t.stored(), files.format_of(path)
    if t.quant is None and name == "raw":
        return [f"--dtype={x.dtype.name}", f"--shape={list(x.shape)}"]
    return [f"--dtype={x.dtype.name}"] if t.quant is None and x.dtype.name.startswith("float8") and name in ("npy", "npz") else []


def write_input(rng, folder, x):
    path = random_path(rng, folder, "in", Tensor(x))
    if path.suffix in (".npy", ".npz") and x.dtype.name not in reference.ML_TYPES:
        x = x.astype(x.dtype.newbyteorder(rng.choice("<<>")), order=rng.choice("CCF"))
    files.save(path, {"x": x}, batch_rows=max(rng.choice((1, 3, 1024)), len(np.atleast_1d(x)) // 500))
    return path


def run(rng, source, before, stages, output, after):
    """Run stages, perhaps through pipes."""
    source_format, output_format = files.format_of(source), files.format_of(output)
    arguments = [*described(source, before), *flags(stages), f"--threads={rng.choice((1, 2, 5))}", "--memory=64MiB"]
    pipe_in = (
        rng.random() < 0.3 and source_format not in ("fbin", "fvecs") and (not before.quant or source_format in SELF_CONTAINED)
    )
    pipe_out = rng.random() < 0.3 and (not after.quant or output_format in SELF_CONTAINED)
    if pipe_in and not FORMATS[source_format].named:
        arguments.append("--rename={from: '^.*$', to: x}")
    if output_format == "npz" or (output_format in ("arrow", "arrow-stream") and rng.random() < 0.5):
        arguments.append(f"--compression={rng.choice(('none', 'deflate') if output_format == 'npz' else ('lz4', 'zstd'))}")
    arguments += ["-", f"--input-format={source_format}"] if pipe_in else [source]
    arguments += ["-o", "-", f"--output-format={output_format}"] if pipe_out else ["-o", output]
    done = attempt(*arguments, stdin=source.read_bytes() if pipe_in else None)
    if pipe_out:
        output.write_bytes(done.stdout)
    return done


@pytest.mark.parametrize("seed", SEEDS)
def test_stages(tmp_path, seed):
    """Run the stages at once, or in two runs with a file between them."""
    rng = Random(seed)
    x = random_values(rng, random_shape(rng), rng.choice((*TYPES, *FLOATS[:4] * 2)))
    stages, states, lines_up = random_pipeline(rng, Tensor(x), rng.randint(1, 6))
    source, first = write_input(rng, tmp_path, x), 0
    for end in sorted({rng.randint(1, 2 * len(stages)), len(stages)} & set(range(len(stages) + 1))):
        output = random_path(rng, tmp_path, f"after{end}", states[end])
        done = run(rng, source, states[first], stages[first:end], output, states[end])
        if end == len(stages) and not lines_up and b"line up" in done.stderr:
            assert done.returncode == 2
            return
        assert done.returncode == 0, done.stderr.decode()
        check(output, states[end])
        source, first = output, end


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 4])
def test_join(tmp_path, seed):
    """Join plain or quantized files, some with their own number of rows, and run stages on the result."""
    rng = Random(seed)
    how, kind = rng.choice(("concat", "stack")), rng.choice((*INTEGERS[:2], *FLOATS[:4]))
    shape = tuple(rng.choice(EXTENTS[:-3]) for _ in range(rng.randint(1, 4)))
    options = {"to": rng.choice(list(CODE_RANGE))} | random_stages.blocking(rng, shape, BLOCKS)
    prepare = rng.choice(([], [{"quantize": options}]))
    suffix, parts = rng.choice((".npy", ".npz", ".safetensors")), []
    for i in range(rng.choice((2, 3, 11))):
        x = random_values(rng, (rng.choice(EXTENTS), *shape[1:]) if how == "concat" else shape, kind)
        files.save(tmp_path / "x.npy", {"x": x})
        convert(tmp_path / "x.npy", "-o", tmp_path / "parts" / f"{i}{suffix}", *flags(prepare))
        parts.append(reference.apply(prepare, x))

    join = np.concatenate if how == "concat" else np.stack
    t = Tensor(join([part.data for part in parts]))
    if prepare:
        each = [part.quant.spread(part.data.shape) for part in parts]
        scale, zero_point = join([q.scale for q in each]), join([q.zero_point for q in each])
        t = replace(t, quant=Quant(scale, zero_point, (1,) * t.data.ndim, each[0].packed))
    stages = rng.choice(([], [{"transpose": {}}], [{"cast": {"to": "float32"}}]))
    for stage in stages:
        t = reference.step(t, stage)
    if t.quant is None:
        more, states, lines_up = random_pipeline(rng, t, rng.randint(0, 3))
        stages, t = (stages + more, states[-1]) if lines_up else (stages + more[:-1], states[-2])
    convert(tmp_path / "parts" / f"*{suffix}", "--join", how, *flags(stages), "-o", tmp_path / "y.npy")
    check(tmp_path / "y.npy", t)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 4])
def test_split(tmp_path, seed):
    """Cut the result of stages into files by rows, and join those again."""
    rng = Random(seed)
    while True:
        x = random_values(rng, random_shape(rng), rng.choice(FLOATS[:4]))
        stages, states, lines_up = random_pipeline(rng, Tensor(x), rng.randint(0, 3))
        t = states[-1]
        if lines_up and t.data.ndim > 1 and t.data.size:
            break
    rows = max(1, len(t.data) // rng.choice((2, 3, 7)))
    source = write_input(rng, tmp_path, x)
    suffix = random_path(rng, tmp_path, "out", t, ("npy", "npz", "safetensors", "arrow")).suffix
    template = tmp_path / "out" / f"{{index}}{suffix}"
    done = attempt(source, *described(source, states[0]), *flags(stages), f"--split={rows}", "-o", template)
    if t.quant and b"must be a multiple of" in done.stderr:
        assert rows % int(done.stderr.split(b"multiple of ")[1].split(b",")[0])
        return
    assert done.returncode == 0, done.stderr.decode()
    pieces = sorted((tmp_path / "out").glob(f"*[0-9]{suffix}"), key=lambda path: int(path.stem))
    for start, piece in zip(range(0, len(t.data), rows), pieces, strict=True):
        check(piece, reference.step(t, {"slice": {"index": f"[{start}:{start + rows}]"}}))
    convert(*pieces, *described(pieces[0], t), "--join=concat", "-o", tmp_path / "y.npy")
    check(tmp_path / "y.npy", t)
