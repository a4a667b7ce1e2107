"""Tensor files, read and written by each format's own Python library.

An unnamed tensor is called x.
Quantization parameters are the arrays NAME_scale and NAME_zero_point, wherever a format keeps them.
"""

import json
from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors
import safetensors.numpy

from reference import ML_TYPES, TYPES, Shape, dtype

Arrays = dict[str, np.ndarray]

ARROW_BATCH_ROWS = 1024
FBIN = {"float32": ".fbin", "int32": ".ibin", "uint8": ".u8bin", "int8": ".i8bin"}
FVECS = {"float32": ".fvecs", "int32": ".ivecs", "uint8": ".bvecs"}
PARAMETERS = ("scale", "zero_point")


class Format(NamedTuple):
    """What a format's Python library can hold."""

    suffixes: dict[str, str]  # by element type
    ranks: range = range(33)
    named: bool = False

    def holds(self, kind: str, shape: Shape) -> bool:
        return kind in self.suffixes and len(shape) in self.ranks


ARROW_TYPES = [name for name in TYPES if name not in ("bool", *ML_TYPES)]
GGUF_TYPES = ("float16", "float32", "float64", "int8", "int16", "int32", "int64")
TABLES = ("arrow", "arrow-stream", "parquet")
FORMATS = {
    "npy": Format(dict.fromkeys(TYPES, ".npy")),
    "npz": Format(dict.fromkeys(TYPES, ".npz"), named=True),
    "safetensors": Format(dict.fromkeys(TYPES, ".safetensors"), named=True),
    "arrow": Format(dict.fromkeys(ARROW_TYPES, ".arrow"), range(1, 33), named=True),
    "arrow-stream": Format(dict.fromkeys(ARROW_TYPES, ".arrows"), range(1, 33), named=True),
    "parquet": Format(dict.fromkeys(ARROW_TYPES, ".parquet"), range(1, 31), named=True),
    "arrow-tensor": Format(dict.fromkeys(ARROW_TYPES, ".tensor"), range(1, 33)),
    "raw": Format(dict.fromkeys(TYPES, ".bin")),
    "fbin": Format(FBIN, range(2, 3)),
    "fvecs": Format(FVECS, range(2, 3)),
    "gguf": Format(dict.fromkeys(GGUF_TYPES, ".gguf"), range(1, 5), named=True),
}


def format_of(path: Path) -> str:
    return next(name for name, format in FORMATS.items() if path.suffix in format.suffixes.values())


def load(path: Path, kind: str = "", shape: Shape = (-1,)) -> Arrays:
    """Read a file, mapped where its library can. kind and shape stand in for what a file does not say."""
    match format_of(path):
        case "npy":
            arrays = {"x": np.load(path, mmap_mode="r" if path.stat().st_size > 1 << 20 else None)}
        case "npz":
            arrays = dict(np.load(path))
        case "safetensors":
            return load_safetensors(path)
        case "arrow" | "arrow-stream" | "parquet":
            return load_table(path)
        case "arrow-tensor":
            arrays = {"x": pa.ipc.read_tensor(pa.memory_map(str(path))).to_numpy()}
        case "gguf":
            return {t.name: t.data for t in gguf.GGUFReader(path).tensors}
        case _:
            arrays = {"x": load_bare(path, kind, shape)}
    if (sidecar := path.with_suffix(".quant.npz")).exists():
        arrays |= {f"x_{name}": x for name, x in np.load(sidecar).items()}
    return {name: x.view(dtype(kind or "bfloat16")) if x.dtype.name in ("void8", "void16") else x for name, x in arrays.items()}


def load_bare(path: Path, kind: str, shape: Shape) -> np.ndarray:
    data = np.memmap(path, mode="r") if path.stat().st_size else np.empty(0, np.uint8)
    if path.suffix == ".bin":
        return data.view(dtype(kind)).reshape(shape)
    stored = next(name for name, suffix in (*FBIN.items(), *FVECS.items()) if suffix == path.suffix)
    if path.suffix in FBIN.values():
        return data[8:].view(stored).reshape(data[:8].view("<u4"))
    dim = int(data[:4].view("<i4")[0])
    rows = data.view([("dim", "<i4"), ("values", stored, (dim,))])
    if (rows["dim"] != dim).any():
        raise ValueError(f"{path}: rows of unequal lengths")
    return rows["values"]


def load_safetensors(path: Path) -> Arrays:
    with safetensors.safe_open(path, "numpy") as file:
        names = file.keys()
        if not any(file.get_slice(name).get_dtype().startswith("F8") for name in names):
            return {name: file.get_tensor(name) for name in names}
    # The library's NumPy side has no float8.
    spelled = {"BOOL": "bool", "BF16": "bfloat16", "F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2"}
    spelled |= {name[0].upper() + str(8 * dtype(name).itemsize): name for name in ARROW_TYPES}
    tensors = safetensors.deserialize(path.read_bytes())
    return {name: np.frombuffer(t["data"], dtype(spelled[t["dtype"]])).reshape(t["shape"]) for name, t in tensors}


def read_table(path: Path) -> pa.Table:
    if path.suffix == ".parquet":
        return pq.read_table(path)
    return (pa.ipc.open_stream if path.suffix == ".arrows" else pa.ipc.open_file)(pa.memory_map(str(path))).read_all()


def column_values(column: pa.Array) -> np.ndarray:
    if isinstance(column, pa.FixedShapeTensorArray):
        return column.to_numpy_ndarray()
    if isinstance(column, pa.FixedSizeListArray):
        values = column_values(column.flatten())
        return values.reshape(len(column), column.type.list_size, *values.shape[1:])
    return column.to_numpy()


def load_table(path: Path) -> Arrays:
    arrays, table = {}, read_table(path)
    for field, chunks in zip(table.schema, table.columns, strict=True):
        column = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
        x = arrays[field.name] = column_values(column)
        metadata = field.metadata or {}
        code = json.loads(metadata.get(b"tproc.quantization", "{}")).get("code")
        for name, kind in zip(PARAMETERS, ("float32", "int8" if code == "int4" else x.dtype.name), strict=True):
            if text := metadata.get(f"tproc.{name}".encode()):
                arrays[f"{field.name}_{name}"] = np.array(json.loads(text), kind)
    return arrays


def save(path: Path, arrays: Arrays, batch_rows: int = ARROW_BATCH_ROWS) -> None:
    name = format_of(path)
    if name in ("npy", "npz"):
        # np.load refuses the "<f1" that np.save would write.
        arrays = {key: x.view("V1") if x.dtype.name == "float8_e5m2" else x for key, x in arrays.items()}
    if not FORMATS[name].named and "x_scale" in arrays:
        np.savez(path.with_suffix(".quant.npz"), allow_pickle=False, **{key[2:]: x for key, x in arrays.items() if key != "x"})
    match name:
        case "npy":
            np.save(path, arrays["x"])
        case "npz":
            np.savez(path, allow_pickle=False, **arrays)
        case "safetensors":
            safetensors.numpy.save_file(arrays, path)
        case "arrow" | "arrow-stream" | "parquet":
            save_table(path, arrays, batch_rows)
        case "arrow-tensor":
            with pa.OSFile(str(path), "wb") as sink:
                pa.ipc.write_tensor(pa.Tensor.from_numpy(arrays["x"]), sink)
        case "gguf":
            save_gguf(path, arrays)
        case _:
            save_bare(path, arrays["x"])


def save_bare(path: Path, x: np.ndarray) -> None:
    with path.open("wb") as file:
        if path.suffix in FBIN.values():
            np.array(x.shape, "<u4").tofile(file)
        elif path.suffix in FVECS.values():
            rows = np.empty(len(x), [("dim", "<i4"), ("values", x.dtype, x.shape[1:])])
            rows["dim"], rows["values"] = x.shape[1], x
            x = rows
        x.tofile(file)


def save_table(path: Path, arrays: Arrays, batch_rows: int) -> None:
    rows = len(next(iter(arrays.values())))
    columns = {
        name: pa.FixedShapeTensorArray.from_numpy_ndarray(x.reshape(-1).reshape(x.shape)) if x.ndim > 1 else x
        for name, x in arrays.items()
        if x.shape[:1] == (rows,)
    }
    table = pa.table(columns, metadata={name: x.tobytes() for name, x in arrays.items() if name not in columns} or None)
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=batch_rows)
        return
    with (pa.ipc.new_stream if path.suffix == ".arrows" else pa.ipc.new_file)(str(path), table.schema) as writer:
        writer.write_table(table, max_chunksize=batch_rows)


def save_gguf(path: Path, arrays: Arrays) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    for name, x in arrays.items():
        writer.add_tensor(name, x)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def difference(got: Arrays, want: Arrays) -> str:
    """Describe the first way in which got is not want, bit for bit; "" if it is."""
    for name, x in want.items():
        if name not in got:
            return f"no {name} among {list(got)}"
        y = got[name]
        if name.endswith(PARAMETERS) and y.size == x.size:
            y = y.reshape(x.shape)  # an Arrow field's metadata keeps them flat
        if (y.dtype, y.shape) != (x.dtype, x.shape):
            return f"{name} is {y.dtype} {y.shape}, not {x.dtype} {x.shape}"
        unequal = y.view(f"u{x.itemsize}") != x.view(f"u{x.itemsize}")
        if unequal.any():
            at = tuple(map(int, np.unravel_index(unequal.argmax(), x.shape)))
            return f"{name}{list(at)} is {y[at]!r}, not {x[at]!r}; {unequal.sum()} of {x.size} differ"
    extra = [name for name, y in got.items() if name not in want and (not name.endswith("_zero_point") or y.any())]
    return f"unexpected {extra}" if extra else ""
