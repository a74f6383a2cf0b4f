"""Running a function in the old Python that Paddle or MXNet needs. README.md has the set-up.

This file is also that Python's main program, so it keeps to what 3.7 has.
"""

import functools
import inspect
import json
import os
import subprocess
import sys
import textwrap

import numpy as np

# The variable that names each oracle's Python, its module, and the version that it must have.
ORACLES = {
    "mxnet": ("WICK_OLD_PYTHON", "mxnet", "1.9.1"),
    "paddle": ("WICK_OLD_PYTHON", "paddle", "2.6.2"),
    "fluid": ("WICK_FLUID_PYTHON", "paddle", "1.8.5"),
}
used = set()


def encode(value):
    if hasattr(value, "asnumpy"):
        value = value.asnumpy()
    elif hasattr(value, "numpy"):
        value = (value.detach() if hasattr(value, "requires_grad") else value).numpy()
    if isinstance(value, np.generic):
        value = np.asarray(value)
    if not isinstance(value, np.ndarray):
        raise TypeError(f"cannot pass {value!r}")
    return {"array": value.ravel().tolist(), "dtype": value.dtype.name, "shape": value.shape}


def decode(fields):
    if "array" not in fields:
        return fields
    return np.array(fields["array"], dtype=fields["dtype"]).reshape(fields["shape"])


@functools.lru_cache(maxsize=None)
def worker(oracle):
    command = [os.environ[ORACLES[oracle][0]], __file__, oracle]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def as_torch(value):
    import torch

    if isinstance(value, list):
        return [as_torch(item) for item in value]
    return torch.from_numpy(value) if isinstance(value, np.ndarray) else value


def foreign(oracle):
    """Has a function run there. It sees `np`, and `mx`, or `paddle` and perhaps `fluid`."""

    def decorate(function):
        source = textwrap.dedent(inspect.getsource(function))
        source = source[source.index("def ") :]

        def call(*args, **options):
            used.add("{} {}".format(*ORACLES[oracle][1:]))
            process = worker(oracle)
            request = [source, function.__name__, args, options]
            print(json.dumps(request, default=encode), file=process.stdin, flush=True)
            answer = process.stdout.readline()
            if not answer:
                raise RuntimeError(f"{function.__name__} failed in {oracle}")
            return as_torch(json.loads(answer, object_hook=decode))

        return call

    return decorate


def serve(oracle):
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # the frameworks print
    _, name, version = ORACLES[oracle]
    module = __import__(name)
    assert module.__version__ == version, f"{name} is {module.__version__}, not {version}"
    names = {"np": np, "mx" if name == "mxnet" else name: module}
    if oracle == "fluid":
        names["fluid"] = __import__("paddle.fluid").fluid
    for line in sys.stdin:
        source, function, args, options = json.loads(line, object_hook=decode)
        exec(source, names)
        result = names[function](*args, **options)
        print(json.dumps(result, default=encode), file=answers, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
