"""Usage: python tests/reference/write.py [FAMILY...]

Runs families/FAMILY.py, and writes what PyTorch gives for its samples to data/FAMILY.txt.
"""

import json
import runpy
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import foreign
import samples
import torch
from samples import Marked, Sample

HERE = Path(__file__).parent


def from_zero(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [from_zero(item) for item in value]
    return (
        value - (value > 0) * 1 if isinstance(value, int) else value - (value > 0).to(value.dtype)
    )


def is_varied(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point()


@dataclass
class Call:
    """Turns a sample's arguments into PyTorch's, and notes the tensors among them."""

    dtype: torch.dtype
    with_grad: bool
    tensors: list[torch.Tensor]
    leaves: list[torch.Tensor]

    def convert(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self.convert(item) for item in value]
        mark = value if isinstance(value, Marked) else Marked(value)
        given = from_zero(mark.value) if mark.is_position else mark.value
        if not isinstance(given, torch.Tensor):
            return given
        follows = given.dtype == torch.float64 and not mark.keeps_dtype
        given = given.detach().to(self.dtype if follows else given.dtype, copy=True).contiguous()
        if self.with_grad and is_varied(value):
            self.leaves.append(given.requires_grad_())
            given = given.clone()
        self.tensors.append(given)
        return given


def namesake(name: str) -> Any:
    """PyTorch's function of the same name."""
    *path, last = name.lstrip(":").split(".")
    homes = [torch.Tensor] if name[0] == ":" else [torch, torch.nn.functional, torch.Tensor]
    if path:
        homes = [torch.nn.functional if path == ["nn"] else getattr(torch, path[0])]
    for home in homes:
        if hasattr(home, last):
            return getattr(home, last)
    raise LookupError(f"PyTorch has no {name}; use .like or .ref")


def flatten(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in flatten(item)]
    return [] if value is None else [value]


def run(sample: Sample, dtype: torch.dtype, with_grad: bool) -> tuple[list[Any], list[Any]]:
    """The results, and the leaves in the order of the arguments and then of the options' names."""
    call = Call(dtype, with_grad, [], [])
    args = call.convert(sample.args)
    options = {key: call.convert(sample.options[key]) for key in sorted(sample.options)}
    if isinstance(options.get("dtype"), str):
        options["dtype"] = getattr(torch, options["dtype"])
    function = sample.function or namesake(sample.name)
    results = flatten(
        function(*call.tensors) if sample.tensors_only else function(*args, **options)
    )
    if sample.witness and dtype == torch.float64 and not with_grad:
        for ours, theirs in zip(results, flatten(sample.witness(*call.tensors)), strict=True):
            # Some of the old ops have only float32, and give a scalar one dim.
            ours, theirs = (torch.as_tensor(value).double().squeeze() for value in (ours, theirs))
            torch.testing.assert_close(ours, theirs, rtol=1e-5, atol=1e-5, equal_nan=True)
    for index in sample.position_results:
        results[index - 1] = results[index - 1] + 1
    return results, call.leaves


def cotangent(result: torch.Tensor, index: int) -> torch.Tensor:
    """The driver has the same formula."""
    steps = (torch.arange(1, result.numel() + 1) * 7 + index * 3) % 11
    return ((steps - 4.5) / 4).to(result.dtype).reshape(result.shape)


def gradients(sample: Sample) -> list[torch.Tensor]:
    results, leaves = run(sample, torch.float64, True)
    roots = [(r, cotangent(r, i)) for i, r in enumerate(results, 1) if is_varied(r)]
    roots = [root for root in roots if root[0].requires_grad]
    if not roots or not leaves:
        return []
    outputs, seeds = zip(*roots, strict=True)
    return list(torch.autograd.grad(outputs, leaves, seeds, materialize_grads=True))


def number(value: Any, digits: int | None = None) -> str:
    """A Lua expression; `nan` and `inf` are names that the driver knows."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return "0x8000000000000000" if value == -(2**63) else str(value)
    if digits is None or value.is_integer():
        return repr(value)
    return f"{value:.{digits}g}"


def table(items: Any) -> str:
    return "{" + ",".join(items) + "}"


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def tensor_text(value: torch.Tensor, dtype: str, digits: int | None) -> str:
    """T(dtype, shape, elements [, divisor]), where the dtype "float" is the one being tried."""
    flat, divisor = value.detach().flatten(), ""
    if flat.is_floating_point():
        flat = flat.double()
        scaled = flat * 128
        if (
            flat.ne(flat.round()).any()
            and scaled.eq(scaled.round()).all()
            and flat.abs().max() < 1e6
        ):
            flat, divisor = scaled, ",128"
    words = (number(element, digits) for element in flat.tolist())
    elements = table(word if word == "-0.0" else word.removesuffix(".0") for word in words)
    return f'T("{dtype}",{table(map(str, value.shape))},{elements}{divisor})'


class Writer:
    """Collects a family's lines. An input is written once, before the first sample that has it."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.inputs: dict[str, str] = {}

    def input(self, value: torch.Tensor, keeps_dtype: bool) -> str:
        follows = value.dtype == torch.float64 and not keeps_dtype
        text = tensor_text(value, "float" if follows else dtype_name(value.dtype), None)
        name = f"x{zlib.crc32(text.encode()):08x}"
        if name not in self.inputs:
            self.lines.append(f"{name} {text}")
        assert self.inputs.setdefault(name, text) == text
        return name

    def argument(self, value: Any) -> str:
        if isinstance(value, Marked) and isinstance(value.value, torch.Tensor):
            return f"const({self.input(value.value, value.keeps_dtype)})"
        if isinstance(value, Marked):
            return self.argument(value.value)
        if isinstance(value, torch.Tensor):
            return self.input(value, False)
        if isinstance(value, list | tuple):
            return table("false" if item is None else self.argument(item) for item in value)
        if isinstance(value, torch.dtype):
            value = dtype_name(value)
        if isinstance(value, str):
            return json.dumps(value, ensure_ascii=False)
        return "nil" if value is None else number(value)

    def add(self, sample: Sample) -> None:
        args = [self.argument(arg) for arg in sample.args]
        named = [f"{key}={self.argument(value)}" for key, value in sorted(sample.options.items())]
        args += [table(named)] if named else []
        fields = [f"args={table(args)}", f"results={table(results_of(sample))}"]
        if grads := [] if "grad" in sample.skipped else gradients(sample):
            fields.append(f"grads={table(tensor_text(g, 'float64', 11) for g in grads)}")
        if sample.skipped:
            fields.append(f"skip={table(f'{check}=true' for check in sample.skipped)}")
        if sample.slack != 1:
            fields.append(f"slack={sample.slack}")
        name, _, body = sample.name.partition(" = ")
        if body:
            fields.insert(0, f"fn={' '.join(body.split())}")
        self.lines.append(f"{name} {table(fields)}")


def results_of(sample: Sample) -> list[str]:
    wide = run(sample, torch.float64, False)[0]
    narrow = wide if "float32" in sample.skipped else run(sample, torch.float32, False)[0]
    texts = []
    for result, other in zip(wide, narrow, strict=True):
        if not isinstance(result, torch.Tensor):
            texts.append(number(result))
            continue
        dtype = dtype_name(result.dtype) if result.dtype == other.dtype else "float"
        texts.append(tensor_text(result, dtype, 11 if result.dtype == torch.float64 else 9))
    return texts


def write(family: str) -> None:
    samples.stated.clear()
    samples.draws.clear()
    foreign.used.clear()
    runpy.run_path(str(HERE / "families" / f"{family}.py"))
    writer = Writer()
    for index, sample in enumerate(samples.stated, 1):
        try:
            writer.add(sample)
        except Exception as error:
            raise SystemExit(f"{family}: sample {index}, of {sample.name}: {error!r}") from error
    oracles = ", ".join([f"PyTorch {torch.__version__.split('+')[0]}", *sorted(foreign.used)])
    text = "\n".join([f"-- Written by write.py with {oracles}.", *writer.lines]) + "\n"
    (HERE / "data" / f"{family}.txt").write_text(text)
    print(f"{family}: {len(samples.stated)} samples, {len(text) // 1024} KiB")


if __name__ == "__main__":
    torch.set_num_threads(1)
    for name in sys.argv[1:] or sorted(path.stem for path in HERE.glob("families/*.py")):
        write(name)
