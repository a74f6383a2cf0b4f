"""Writes test cases in ONNX's own layout, with ONNX Runtime's results, under tests/fixtures/onnx.

Written with onnx 1.21 and onnxruntime 1.32. tests/onnx/cases_spec.lua runs every case.
"""

import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper, reference

ROOT = Path(__file__).resolve().parents[2] / "fixtures" / "onnx"
rng = np.random.default_rng(0)
onnxruntime.set_default_logger_severity(4)


def floats(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def ints(*items):
    return np.array(items, np.int64)


def parse(opset, text, **initializers):
    """A model from ONNX's text syntax, without the header, and its weights by name."""
    imports = f'"" : {opset}, "local" : 1'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]>\n{text}")
    for name, array in initializers.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return model


def write(name, model, *feeds, use_reference=False):
    """Stores the case `family/case`. Each feed is a list of the model's inputs, in order."""
    folder = ROOT / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    if use_reference:
        runner = reference.ReferenceEvaluator(model)
    else:
        runner = onnxruntime.InferenceSession(model.SerializeToString())
    stored = {tensor.name for tensor in model.graph.initializer}
    names = [value.name for value in model.graph.input if value.name not in stored]
    for number, feed in enumerate(feeds):
        inputs = [np.asarray(array) for array in feed]
        outputs = runner.run(None, dict(zip(names, inputs, strict=True)))
        data = folder / f"test_data_set_{number}"
        data.mkdir()
        for kind, arrays in (("input", inputs), ("output", outputs)):
            for i, array in enumerate(arrays):
                tensor = numpy_helper.from_array(np.asarray(array))
                onnx.save_tensor(tensor, str(data / f"{kind}_{i}.pb"))
    return folder
