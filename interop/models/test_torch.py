"""The files of torch.save against torch.load. $TPROC is the program, and $TPROC_CORPUS may name public files."""

import os
import random
import subprocess
import zipfile
from pathlib import Path

import pytest
import torch
from safetensors.torch import load, load_file
from test_models import assert_same_bits, tproc

CORPUS = os.environ.get("TPROC_CORPUS")
FLOAT8 = [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz, torch.float8_e8m0fnu]
UNTYPED = [*FLOAT8, torch.uint16, torch.uint32, torch.uint64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64]
TYPED = [*FLOATS, torch.int8, torch.int16, torch.int32, torch.int64, torch.uint8]


def flatten(value, name=""):
    if isinstance(value, torch.Tensor):
        return {name: value.detach().clone(memory_format=torch.contiguous_format)}
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list | tuple) else ()
    return {k: v for key, item in items for k, v in flatten(item, f"{name}.{key}" if name else str(key)).items()}


def converted(path, *flags):
    output = path.with_suffix(".safetensors")
    tproc("convert", path, "-o", output, "--no-sync", *flags)
    return load_file(output)


def assert_reads_as_torch(path):
    assert_same_bits(converted(path), flatten(torch.load(path, weights_only=False)))


def noise(dtype, *shape):
    return torch.randint(0, 256, (*shape[:-1], shape[-1] * dtype.itemsize), dtype=torch.uint8).view(dtype)


def random_views(count):
    """Views of one storage, with any strides: zero, overlapping, and with gaps."""
    rng = random.Random(0)
    base = torch.randn(2_000_000)
    views = {}
    for i in range(count):
        shape = [rng.choice([1, 2, 3, 17, 60]) for _ in range(rng.randrange(4))]
        strides = [rng.choice([0, 1, 1, 2, 7, 60, 3600, 10000]) for _ in shape]
        views[f"v{i}"] = base.as_strided(shape, strides, rng.randrange(1000))
    large = base.view(2000, 1000)
    return views | {"large": large, "transposed": large.T, "expanded": base[:3000].expand(2000, 3000)}


def repack(path, change=lambda name, data: data, compression=zipfile.ZIP_STORED):
    """Write the archive again as a zip tool would, in another order and with zip64 records."""
    with zipfile.ZipFile(path) as archive:
        members = {name: change(name, archive.read(name)) for name in sorted(archive.namelist(), reverse=True)}
    with zipfile.ZipFile(path, "w", compression, compresslevel=1) as archive:
        for name, data in members.items():
            with archive.open(name, "w", force_zip64=True) as member:
                member.write(data)


@pytest.mark.parametrize("path", sorted(Path(CORPUS).glob("torch/*.pt")) if CORPUS else [], ids=lambda path: path.name)
def test_corpus(path, tmp_path):
    tproc("convert", path, "-o", f"{tmp_path}/")
    assert_same_bits(load_file(tmp_path / f"{path.stem}.safetensors"), {path.stem: torch.load(path, weights_only=False)})


@pytest.mark.parametrize("protocol", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("zipped", [True, False])
def test_types(protocol, zipped, tmp_path):
    state = {str(dtype): noise(dtype, 3, 5)[1:].T for dtype in TYPED + UNTYPED * zipped}
    tagged = torch.ones(2)
    tagged.note = "set by the user"
    state |= {"bool": torch.rand(4) > 0.5, "more": [torch.nn.Parameter(torch.ones(1)), (tagged, 1 << 80, b"x" * 100_000, {1})]}
    torch.save(state, tmp_path / "x.bin", pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    assert_reads_as_torch(tmp_path / "x.bin")


@pytest.mark.parametrize("form", ["zip", "legacy", "deflated"])
def test_views(form, tmp_path):
    path = tmp_path / "x.pth"
    torch.save(random_views(150) | {"own": torch.randn(700, 500).T}, path, _use_new_zipfile_serialization=form != "legacy")
    want = flatten(torch.load(path))
    if form == "deflated":
        repack(path, compression=zipfile.ZIP_DEFLATED)
    assert_same_bits(converted(path), want)
    flipped = {name: value.permute(list(range(value.ndim))[::-1]).half() for name, value in want.items()}
    assert_same_bits(converted(path, "--transpose", "{only: '*'}", "--cast", "float16"), flatten(flipped))
    command = [os.environ["TPROC"], "convert", "-", "-o", "-"]
    assert_same_bits(load(subprocess.run(command, input=path.read_bytes(), capture_output=True, check=True).stdout), want)


def test_big_endian(tmp_path):
    torch.save({str(dtype): noise(dtype, 3, 5).T for dtype in TYPED}, tmp_path / "x.pt")
    repack(tmp_path / "x.pt", lambda name, data: b"big" if name.endswith("byteorder") else data)
    assert_reads_as_torch(tmp_path / "x.pt")


def test_without_checksums(tmp_path):
    torch.serialization.set_crc32_options(False)
    try:
        torch.save({"w": torch.randn(9)}, tmp_path / "x.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    assert_reads_as_torch(tmp_path / "x.pt")


def test_lightning(tmp_path):
    lightning = pytest.importorskip("lightning")

    class Module(lightning.LightningModule):
        def __init__(self, width):
            super().__init__()
            self.save_hyperparameters()
            self.net = torch.nn.Sequential(torch.nn.Linear(width, 3), torch.nn.BatchNorm1d(3))

        def training_step(self, batch):
            loss = self.net(batch).square().mean()
            self.log("loss", loss)
            return loss

        def configure_optimizers(self):
            optimizer = torch.optim.Adam(self.parameters())
            return [optimizer], [torch.optim.lr_scheduler.MultiStepLR(optimizer, [1])]

    best = lightning.pytorch.callbacks.ModelCheckpoint(tmp_path, "best", monitor="loss")
    trainer = lightning.Trainer(max_epochs=2, callbacks=[best], logger=False, enable_progress_bar=False, accelerator="cpu")
    trainer.fit(Module(4), torch.utils.data.DataLoader(torch.randn(8, 4), 4))
    path = tmp_path / "best.ckpt"
    assert_reads_as_torch(path)
    weights = converted(path, "--tensors", "state_dict.*", "--rename", r'{from: ^state_dict\., to: ""}')
    assert_same_bits(weights, torch.load(path, weights_only=False)["state_dict"])


def test_nothing_is_called(tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "called"),)

    torch.save({"call": Call(), "w": torch.ones(2)}, tmp_path / "x.pt")
    assert_same_bits(converted(tmp_path / "x.pt"), {"w": torch.ones(2)})
    assert not (tmp_path / "called").exists()
    torch.load(tmp_path / "x.pt", weights_only=False)
    assert (tmp_path / "called").exists()


class Subclass(torch.Tensor):
    pass


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: torch.ones(2).as_subclass(Subclass), f'subclass "{__name__}.Subclass"'),
        (lambda: torch.tensor([1j]).conj().imag, '"neg" bit'),
        (lambda: torch.ones(2).untyped_storage(), "storage without a shape"),
        (lambda: torch.zeros(2, dtype=torch.uint8).view(torch.float4_e2m1fn_x2), "float4_e2m1fn_x2"),
        (lambda: torch.nn.Sequential(torch.nn.Linear(1, 1)), "torch.nn.modules.container.Sequential"),
        (lambda: torch.quantize_per_tensor(torch.ones(3), 0.5, 0, torch.qint32), "quantized"),
    ],
)
def test_refused_unless_left_out(make, words, zipped, tmp_path):
    torch.save({"odd": make(), "w": torch.arange(3)}, tmp_path / "x.pt", _use_new_zipfile_serialization=zipped)
    refusal = tproc("inspect", tmp_path / "x.pt", check=False).stderr
    assert 'tensor "odd' in refusal
    assert words in refusal
    assert_same_bits(converted(tmp_path / "x.pt", "--tensors", "w"), {"w": torch.arange(3)})


def test_torchscript_is_refused(tmp_path):
    torch.jit.trace(torch.nn.Linear(1, 1), torch.ones(1)).save(tmp_path / "x.pt")
    assert "TorchScript" in tproc("inspect", tmp_path / "x.pt", check=False).stderr
