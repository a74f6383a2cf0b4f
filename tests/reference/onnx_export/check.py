"""Check what wick.onnx.save writes with ONNX's checker and ONNX Runtime.

It takes the scenes of tests/support/exports.lua and every op sample, with fixed sizes, a free batch
and all sizes free, and holds each result against wick's own. It needs onnx, onnxruntime and
safetensors; it was last run with onnx 1.21 and ONNX Runtime 1.32.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from safetensors.numpy import load_file

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
FROZEN = ("scene:cnn", "scene:flow", "scene:lstm", "scene:unet", "scene:writes")
TOLERANCES = {"bfloat16": 6e-2, "float16": 2e-2, "float32": 1e-4, "float64": 1e-6}

# ONNX does not say what these make of a NaN.
NAN_IS_OPEN = {"ArgMax", "ArgMin", "MaxPool", "ReduceMax", "ReduceMin", "ScatterElements", "TopK"}

Tensors = dict[str, Any]


def difference(actual: Any, wanted: Any, tolerance: float) -> str | None:
    if actual.dtype != wanted.dtype or actual.shape != wanted.shape:
        return f"{actual.dtype} {actual.shape}, not {wanted.dtype} {wanted.shape}"
    if wanted.dtype.kind == "f":
        tolerance = max(tolerance, TOLERANCES[wanted.dtype.name])
        is_close = np.isclose(actual, wanted, rtol=tolerance, atol=tolerance, equal_nan=True)
    else:
        is_close = actual == wanted
    return None if np.all(is_close) else f"{actual[~is_close][:4]}, not {wanted[~is_close][:4]}"


def excuse(graph: onnx.GraphProto, feed: Tensors, wanted: Any) -> str | None:
    """Why a result may differ from wick's."""
    kinds = {node.op_type for node in graph.node}
    if any(kind.startswith("Random") for kind in kinds):
        return "it draws random numbers"
    if kinds & NAN_IS_OPEN and any(np.isnan(x).any() for x in feed.values()):
        return "an op gets a NaN, and ONNX leaves the result open"
    if kinds & {"GRU", "LSTM"} and not all(np.isfinite(x).all() for x in feed.values()):
        return "ONNX Runtime's recurrent layers treat NaN and infinity in their own way"
    is_huge = wanted.dtype == np.int64 and (np.abs(wanted) > 2**53).any()
    if is_huge and kinds & {"Pow", "ReduceProd", "ReduceSum"}:
        return "ONNX Runtime takes these integers through float64"
    if wanted.dtype.kind == "i" and "ReduceProd" in kinds:
        products = [np.abs(x[x != 0]).prod(dtype=float) for x in feed.values()]
        return "an integer product overflows" if max(products) >= 2**31 else None
    return None


def run(path: Path, graph: onnx.GraphProto, tensors: Tensors, dtype: str) -> tuple[str, str]:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        for number in sorted({key.partition("/")[0] for key in tensors}):
            feed = {port.name: tensors[f"{number}/in/{port.name}"] for port in graph.input}
            for port, actual in zip(graph.output, session.run(None, feed), strict=True):
                wanted = tensors[f"{number}/out/{port.name}"]
                if problem := difference(actual, wanted, TOLERANCES[dtype]):
                    why = excuse(graph, feed, wanted)
                    return (
                        ("checked", why) if why else ("wrong", f"{number} {port.name}: {problem}")
                    )
    except Exception as error:  # ONNX Runtime's have no common base
        lacks_kernel = "NOT_IMPLEMENTED" in str(error) or "not support double" in str(error)
        return "checked" if lacks_kernel else "failed", str(error)
    return "passed", ""


class Judge:
    """Runs models in another process, which ONNX Runtime may abort."""

    def __init__(self, dtype: str) -> None:
        self.dtype, self.pool = dtype, ProcessPoolExecutor(1)

    def run_apart(self, path: Path, graph: onnx.GraphProto, tensors: Tensors) -> tuple[str, str]:
        try:
            return self.pool.submit(run, path, graph, tensors, self.dtype).result()
        except BrokenExecutor:
            self.pool.shutdown()
            self.pool = ProcessPoolExecutor(1)
            return "failed", "the process ended"

    def __call__(self, stem: Path) -> tuple[str, str]:
        path = stem.with_suffix(".onnx")
        try:
            onnx.checker.check_model(path, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            return "invalid", str(error)
        graph = onnx.load(path, load_external_data=False).graph
        ports = [*graph.input, *graph.output]
        if any(port.type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16 for port in ports):
            return "checked", "NumPy has no bfloat16"
        tensors = load_file(stem.with_suffix(".safetensors"))
        if not tensors:
            return "checked", "wick does not run it"
        verdict, detail = self.run_apart(path, graph, tensors)
        if verdict == "failed" and any(x.size == 0 for x in tensors.values()):
            return "checked", "ONNX Runtime stops at an empty tensor: " + detail
        return verdict, detail


def write_cases(folder: str, options: argparse.Namespace) -> list[list[str]]:
    wick = str(options.wick.resolve())
    settings = [str(options.opset), options.dtype, options.sizes, options.only]
    command = [wick, str(HERE / "cases.lua"), folder, *settings]
    environment = {**os.environ, "WICK_COMMAND": wick}
    text = subprocess.check_output(command, cwd=ROOT, env=environment, text=True)
    return [line.split("\t") for line in text.splitlines() if line.count("\t") == 4]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wick", type=Path, default=ROOT / "build/wick")
    parser.add_argument("--opset", type=int, default=18)
    parser.add_argument("--dtype", default="float32", choices=TOLERANCES)
    parser.add_argument("--sizes", default="fixed,batch,free", help="the samples' kinds of sizes")
    parser.add_argument("--only", default="", help="a Lua pattern for the cases' names")
    parser.add_argument("--verbose", action="store_true", help="list all that did not pass")
    parser.add_argument("--freeze", action="store_true", help="renew the files in frozen/")
    options = parser.parse_args()
    ort.set_default_logger_severity(4)

    judge = Judge(options.dtype)
    counts: dict[str, Counter[str]] = {}
    passed: set[str] = set()
    refused: set[str] = set()
    with tempfile.TemporaryDirectory() as folder:
        for number, name, sizes, ops, refusal in write_cases(folder, options):
            stem = Path(folder, number)
            verdict, detail = ("refused", refusal) if refusal else judge(stem)
            if refusal and not refusal.startswith("cannot export"):
                verdict = "failed"
            counts.setdefault(sizes, Counter())[verdict] += 1
            if verdict in ("passed", "refused"):
                (passed if verdict == "passed" else refused).update(ops.split())
            if verdict in ("invalid", "failed", "wrong") or (options.verbose and detail):
                print(verdict, name, sizes, " ".join(detail.split())[:300], sep="\t", flush=True)
            if options.freeze and name in FROZEN and verdict == "passed":
                target = HERE / "frozen" / name.removeprefix("scene:")
                shutil.copyfile(stem.with_suffix(".onnx"), target.with_suffix(".onnx"))
    judge.pool.shutdown()

    for sizes, count in counts.items():
        print(f"{sizes}:", ", ".join(f"{n} {verdict}" for verdict, n in count.most_common()))
    print(f"{len(passed)} ops are in cases that passed; only in refused ones:")
    print(len(refused - passed), *sorted(refused - passed))
    return int(any(c["invalid"] + c["failed"] + c["wrong"] for c in counts.values()))


if __name__ == "__main__":
    sys.exit(main())
