"""Hold tproc's peak resident memory to its budget: for every format and stage, and at scale.

    limits.py --tproc bin/tproc matrix    every format and stage, at --size and at ten times it, and joins of compressed files
    limits.py --tproc bin/tproc scale     the largest cases, each beside a tenth of it

The peak comes from GNU time: a child of Python would inherit Python's own. Exits with 1 if a case fails.
"""

import argparse
import fnmatch
import functools
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

MIB = 1 << 20
LEAST, DEFAULT = 64, 256  # budgets, in MiB
COLUMNS = 1024
ROW_BYTES = 4 * COLUMNS
CHUNK_ROWS = 4096
DESCRIPTORS = 256

# The file that a format's case writes, and the flags that write and read it.
FORMATS = {
    "npy": ("x.npy", "", ""),
    "npz": ("x.npz", "", ""),
    "npz-deflate": ("x.npz", "--compression deflate", ""),
    "arrow": ("x.arrow", "", ""),
    "arrow-lz4": ("x.arrow", "--compression lz4", ""),
    "arrow-zstd": ("x.arrow", "--compression zstd", ""),
    "arrow-stream": ("x.arrows", "", ""),
    "parquet": ("x.parquet", "", ""),
    "arrow-tensor": ("x.tensor", "--output-format arrow-tensor", ""),
    "safetensors": ("x.safetensors", "", ""),
    "raw": ("x.bin", "", f"--dtype float32 --shape=-1,{COLUMNS}"),
    "fbin": ("x.fbin", "", ""),
    "fvecs": ("x.fvecs", "", ""),
    "gguf": ("x.gguf", "", ""),
}

STAGES = {
    "reverse": "--reverse 0,1",
    "transpose": "--transpose 1,0",
    "cast": "--cast bfloat16",
    "cast-wider": "--cast float64 --transpose 1,0",
    "quantize": "--quantize int8",
    "quantize-columns": "--quantize 'to: uint8, axis: 1'",
    "quantize-groups": "--quantize 'to: uint4, group: 2' --transpose 1,0",
    "quantize-blocks": "--quantize 'to: fp8, block: [128, 128]'",
    "quantize-bits": "--quantize bit",
    "dequantize": "--quantize 'to: int8, group: 32' --dequantize float32",
    "expect": "--expect 'dtype: float32'",
    "slice": "--slice '::-1, ::2'",
    "reshape": f"--transpose 1,0 --reshape=-1,{COLUMNS} --transpose 1,0",
    "normalize": "--normalize 'mean: 1, std: 3'",
    "normalize-l2": "--reshape 2,-1 --normalize 'norm: l2'",
    "clip": "--clip 'min: 0, max: 9'",
    "rename": "--rename 'from: in, to: out'",
    "split": "--transpose 1,0 --split 100",
}


JOINED_FILES, JOINED_ROWS = 2000, 32
# The file that each codec's join reads.
CODECS = {"zstd": "arrow", "lz4": "arrows", "deflate": "npz"}
# The flags of a join, and the same in NumPy. The last two leave every file half read.
JOINS: dict[str, tuple[str, Callable[[NDArray[np.float32]], NDArray[np.float32]]]] = {
    "in-order": ("", lambda x: x),
    "reversed": ("--reverse 0", lambda x: x[::-1]),
    "strided": (f"--slice ::{JOINED_ROWS}", lambda x: x[::JOINED_ROWS]),
    "transposed": ("--transpose 1,0", lambda x: x.T),
}


def rows_of(first: int, end: int) -> NDArray[np.float32]:
    """Rows that deflate quickly, and still differ from each other."""
    rows = np.tile(np.arange(COLUMNS, dtype=np.float32), (end - first, 1))
    rows[:, 0] = np.arange(first, end)
    return rows


def chunks(rows: int) -> Iterator[tuple[int, int]]:
    return ((first, min(first + CHUNK_ROWS, rows)) for first in range(0, rows, CHUNK_ROWS))


def npy_header(*shape: int) -> dict[str, object]:
    return {"descr": "<f4", "fortran_order": False, "shape": shape}


def write_npy(path: Path, rows: int, noise: bool = False) -> None:
    extra = np.random.default_rng(0).random((CHUNK_ROWS, COLUMNS), np.float32) * noise
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, npy_header(rows, COLUMNS))
        for first, end in chunks(rows):
            file.write((rows_of(first, end) + extra[: end - first]).data)


def holds_rows(array: NDArray[np.float32], rows: int) -> bool:
    return array.shape == (rows, COLUMNS) and all(np.array_equal(array[a:b], rows_of(a, b)) for a, b in chunks(rows))


@dataclass
class Bench:
    tproc: Path
    folder: Path
    only: list[str]
    threads: int
    failures: int = 0

    def wants(self, name: str) -> bool:
        return any(fnmatch.fnmatch(name, pattern) for pattern in self.only)

    def measure(self, name: str, size: str, budget: int, line: str, right: Callable[[], bool] | None = None) -> None:
        """Run a shell line in which {} stands for the conversion, and print its row."""
        report = self.folder / "peak"
        convert = ["/usr/bin/time", "-f", "%M %e", "-o", str(report), str(self.tproc), "convert", "--quiet"]
        convert += ["--memory", f"{budget}MiB", "--threads", str(self.threads)]
        shell = ["bash", "-o", "pipefail", "-c", line.replace("{}", shlex.join(convert))]
        done = subprocess.run(shell, cwd=self.folder, capture_output=True, text=True, check=False)
        kib, seconds = report.read_text().split()[-2:]
        peak, verdict = int(kib) / 1024, "ok"
        if peak > budget:
            verdict = "OVER"
        elif done.returncode != 0:
            verdict = "FAILED " + done.stderr.strip()
        elif right and not right():
            verdict = "WRONG"
        self.failures += verdict != "ok"
        print(f"{name:<24}{size:>14}{budget:>8}{peak:>8.1f}{seconds:>9}  {verdict}", flush=True)

    def prepare(self, *args: str) -> None:
        subprocess.run([self.tproc, "convert", "--quiet", "--no-sync", *args], cwd=self.folder, check=True)

    def load(self, name: str) -> NDArray[np.float32]:
        return np.load(self.folder / name, mmap_mode="r")

    def clear(self, *names: str) -> None:
        for path in (self.folder / name for name in names):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)


def matrix(b: Bench, mib: int, budget: int) -> None:
    size = f"{mib} MiB"
    for name, (file, writing, reading) in FORMATS.items():
        if b.wants(name):
            # Transposing fills every buffer, and makes compressed and piped data spill.
            b.measure(f"write {name}", size, budget, f"{{}} wide.npy -o out/{file} {writing} --transpose 1,0")
            b.measure(f"read {name}", size, budget, f"{{}} out/{file} {reading} -o out/back.npy --transpose 1,0")
            b.clear("out")
    for name, flags in STAGES.items():
        if b.wants(name):
            b.measure(name, size, budget, f"{{}} in.npy -o out/x.npy {flags}")
            b.clear("out")
    if b.wants("model"):
        layer = "from: in, to: model.layers.0.mlp.up_proj.weight"
        b.prepare("in.npy", "-o", "out/model/model.safetensors", "--rename", layer)
        (b.folder / "out/model/config.json").write_text('{"model_type": "llama", "architectures": ["LlamaForCausalLM"]}')
        b.measure("model", size, budget, "{} out/model -o out/quantized/ --quantize 'scheme: w4a16'")
        b.clear("out")
    if b.wants("pipes"):
        b.measure("pipes", size, budget, "cat in.npy | {} - -o - --tmpdir . --transpose 1,0 | cat >/dev/null")
    if b.wants("folder"):
        b.prepare("in.npy", "-o", "out/parts/x.npz", "--split", "2MiB")
        b.measure("folder", size, budget, "{} out/parts -o out/zstd/ --output-format arrow --compression zstd --reverse 0")
        b.measure("folder joined", size, budget, "{} out/zstd --join concat -o out/x.npz --compression deflate --transpose 1,0")
    b.clear("out")


def write_compressed(path: Path, codec: str, rows: NDArray[np.float32]) -> None:
    if codec == "deflate":
        np.savez_compressed(path, x=rows)
        return
    table = pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(rows)})
    new_writer = pa.ipc.new_file if path.suffix == ".arrow" else pa.ipc.new_stream
    with new_writer(str(path), table.schema, options=pa.ipc.IpcWriteOptions(compression=codec)) as writer:
        writer.write_table(table, max_chunksize=JOINED_ROWS // 2)


def holds(b: Bench, name: str, expected: NDArray[np.float32]) -> bool:
    return np.array_equal(b.load(name), expected)


def compressed_joins(b: Bench, codec: str, budgets: list[int]) -> None:
    whole = rows_of(0, JOINED_FILES * JOINED_ROWS)
    (b.folder / "parts").mkdir()
    for i, rows in enumerate(np.split(whole, JOINED_FILES)):
        write_compressed(b.folder / f"parts/{i:04}.{CODECS[codec]}", codec, rows)
    for budget in budgets:
        for name, (flags, expected) in JOINS.items():
            right = functools.partial(holds, b, "joined.npy", expected(whole))
            line = f"{{}} parts --join concat -o joined.npy {flags}"
            b.measure(f"join {codec} {name}", f"{JOINED_FILES} files", budget, line, right)
    b.clear("parts", "joined.npy")


def run_matrix(b: Bench, sizes: list[int], budgets: list[int]) -> None:
    for codec in CODECS:
        if b.wants(f"join-{codec}"):
            compressed_joins(b, codec, budgets)
    for mib in sizes:
        write_npy(b.folder / "in.npy", mib * MIB // ROW_BYTES, noise=True)
        np.save(b.folder / "wide.npy", b.load("in.npy").reshape(COLUMNS, -1))
        for budget in budgets:
            matrix(b, mib, budget)


def arrow_batch(b: Bench, share: float) -> None:
    rows = int(share * 4096 * MIB / ROW_BYTES)
    write_npy(b.folder / "in.npy", rows)
    column = pa.FixedSizeListArray.from_arrays(pa.array(b.load("in.npy").reshape(-1)), COLUMNS)
    batch = pa.record_batch({"id": np.arange(rows), "x": column})
    with pa.ipc.new_file(str(b.folder / "in.arrow"), batch.schema) as writer:
        writer.write_batch(batch)
    del batch, column
    b.clear("in.npy")

    def right() -> bool:
        table = pa.ipc.open_file(pa.memory_map(str(b.folder / "out.arrow"))).read_all()
        firsts = np.concatenate([chunk.flatten().to_numpy()[::COLUMNS] for chunk in table["x"].chunks])
        return np.array_equal(firsts, np.arange(rows)[::-1]) and np.array_equal(table["id"], firsts)

    b.measure("arrow-batch", f"{rows * ROW_BYTES // MIB} MiB", DEFAULT, "{} in.arrow -o out.arrow --reverse 0", right)


def deflated_member(b: Bench, share: float) -> None:
    rows = int(share * 4096 * MIB / ROW_BYTES)
    archive = zipfile.ZipFile(b.folder / "in.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("x.npy", "w", force_zip64=True) as member:
        np.lib.format.write_array_header_1_0(member, npy_header(rows, COLUMNS))
        for first, end in chunks(rows):
            member.write(rows_of(first, end).data)
    size = f"{rows * ROW_BYTES // MIB} MiB"
    b.measure(
        "deflated-member", size, DEFAULT, "{} in.npz -o out.npy --reverse 0", lambda: holds_rows(b.load("out.npy")[::-1], rows)
    )


def two_pipes(b: Bench, share: float) -> None:
    rows = int(share * 4096 * MIB / ROW_BYTES)
    write_npy(b.folder / "in.npy", rows)
    line = "cat in.npy | {} - -o - --tmpdir . --reverse 0,1 | cat >out.npy"
    b.measure(
        "two-pipes", f"{rows * ROW_BYTES // MIB} MiB", DEFAULT, line, lambda: holds_rows(b.load("out.npy")[::-1, ::-1], rows)
    )


def small_files(b: Bench, share: float) -> None:
    count = int(share * 100_000)
    (b.folder / "in").mkdir()
    for i in range(count):
        np.save(b.folder / f"in/{i}.npy", rows_of(i, i + 1)[0, :256])

    def each_right() -> bool:
        return all(np.load(b.folder / f"out/{i}.npy")[-1] == i for i in range(count))

    def joined_right() -> bool:
        return np.array_equal(b.load("out.npy")[:, -1], np.arange(count))

    b.measure("small-files", f"{count} files", DEFAULT, "{} in -o out/ --reverse 0", each_right)
    b.measure("small-files joined", f"{count} files", DEFAULT, "{} in --join stack -o out.npy --reverse 1", joined_right)


def square_transpose(b: Bench, share: float) -> None:
    side = int((share * 8192 * MIB / 4) ** 0.5)
    counts = np.arange(side, dtype=np.float32)
    with (b.folder / "in.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, npy_header(side, side))
        for i in range(side):
            file.write((counts * 3 + i).data)

    def right() -> bool:
        return all(np.array_equal(row, counts + 3 * i) for i, row in enumerate(b.load("out.npy")))

    b.measure("square-transpose", f"{4 * side * side // MIB} MiB", LEAST, "{} in.npy -o out.npy --transpose 1,0", right)


def run_scale(b: Bench, shares: list[float]) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS, DESCRIPTORS))
    for case in (small_files, arrow_batch, deflated_member, two_pipes, square_transpose):
        for share in shares if b.wants(case.__name__.replace("_", "-")) else []:
            case(b, share)
            b.clear(*(path.name for path in b.folder.iterdir()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", nargs="?", choices=["matrix", "scale", "all"], default="all")
    parser.add_argument("--tproc", type=Path, default=Path("bin/tproc"))
    parser.add_argument("--size", type=int, nargs="+", default=[256, 2560], help="MiB of the matrix's input")
    parser.add_argument("--memory", type=int, nargs="+", default=[LEAST, DEFAULT], help="MiB of the matrix's budgets")
    parser.add_argument("--share", type=float, nargs="+", default=[0.1, 1], help="of the full size of the scale cases")
    parser.add_argument("--threads", type=int, default=64)
    parser.add_argument("--only", nargs="+", default=["*"], help="globs for the names of the cases")
    parser.add_argument("--dir", type=Path, help="a folder on a disk with 30 GB free")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.dir) as folder:
        b = Bench(args.tproc.resolve(), Path(folder).resolve(), args.only, args.threads)
        print(f"{'case':<24}{'size':>14}{'budget':>8}{'peak':>8}{'seconds':>9}")
        if args.part != "scale":
            run_matrix(b, args.size, args.memory)
        if args.part != "matrix":
            run_scale(b, args.share)
    return int(b.failures > 0)


if __name__ == "__main__":
    sys.exit(main())
