"""Features, linear models, trees and n-grams, for any number of rows."""

import numpy as np
import onnx
from cases import floats, parse, rng, write


def with_ml(text, **initializers):
    model = parse(17, text, **initializers)
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 3))
    return model


write(
    "classical/linear",
    with_ml(
        """g (float[N, 3] x) => (float[] bits, float[] unit, float[] y, int64[] label, float[] p) {
            two = ai.onnx.ml.ArrayFeatureExtractor(x, chosen)
            bits = ai.onnx.ml.Binarizer<threshold = 0.3>(x)
            unit = ai.onnx.ml.Normalizer<norm = "L2">(x)
            scaled = ai.onnx.ml.Scaler<offset = [0.5, -1.0], scale = [2.0, 0.25]>(two)
            y = ai.onnx.ml.LinearRegressor<coefficients = [1.5, -2.0], intercepts = [0.1]>(scaled)
            label, p = ai.onnx.ml.LinearClassifier<classlabels_ints = [7, 3],
                coefficients = [1.0, 2.0, -1.0, 0.5], intercepts = [0.1, -0.2],
                post_transform = "SOFTMAX">(two)
        }""",
        chosen=np.int64([2, 0]),
    ),
    [np.concatenate([floats(4, 3), np.zeros((1, 3), np.float32)])],
)

TREES = """nodes_treeids = [0, 0, 0, 0, 0, 1, 1, 1], nodes_nodeids = [0, 1, 2, 3, 4, 0, 1, 2],
    nodes_modes = ["BRANCH_LEQ", "LEAF", "BRANCH_NEQ", "LEAF", "LEAF", "BRANCH_GT", "LEAF", "LEAF"],
    nodes_featureids = [0, 0, 1, 0, 0, 1, 0, 0],
    nodes_values = [0.0, 0.0, 1.0, 0.0, 0.0, -1.0, 0.0, 0.0],
    nodes_truenodeids = [1, 0, 3, 0, 0, 1, 0, 0], nodes_falsenodeids = [2, 0, 4, 0, 0, 2, 0, 0],
    nodes_missing_value_tracks_true = [1, 0, 0, 0, 0, 0, 0, 0]"""


def trees(prefix, ids, least):
    return f"""{TREES}, {prefix}_treeids = [0, 0, 0, 1, 1], {prefix}_nodeids = [1, 3, 4, 1, 2],
        {prefix}_ids = {ids}, {prefix}_weights = [0.125, 0.5, 0.25, {least}, 0.4375]"""


write(
    "classical/trees",
    with_ml(
        f"""g (float[N, 2] x) => (float[] y, float[] low, int64[] a, float[] pa,
                int64[] b, float[] pb, int64[] c, float[] pc) {{
            y = ai.onnx.ml.TreeEnsembleRegressor<{trees("target", [0, 0, 0, 1, 1], -1.0)},
                n_targets = 2, aggregate_function = "AVERAGE", base_values = [1.0, 2.0]>(x)
            low = ai.onnx.ml.TreeEnsembleRegressor<{trees("target", [0] * 5, -1.0)},
                n_targets = 1, aggregate_function = "MIN">(x)
            a, pa = ai.onnx.ml.TreeEnsembleClassifier<{trees("class", [0, 1, 2, 0, 1], -1.0)},
                classlabels_int64s = [7, 3, 9], post_transform = "SOFTMAX">(x)
            b, pb = ai.onnx.ml.TreeEnsembleClassifier<{trees("class", [0] * 5, 0.0625)},
                classlabels_int64s = [7, 3]>(x)
            c, pc = ai.onnx.ml.TreeEnsembleClassifier<{trees("class", [0] * 5, -1.0)},
                classlabels_int64s = [0, 1], base_values = [0.2], post_transform = "LOGISTIC">(x)
        }}"""
    ),
    [np.float32([[0, -1], [1, 1], [1, 0], [np.nan, 2], [1, np.nan], [-1, -2]])],
)

POOL = """pool_int64s = [2, -5, 2, 3, 3, 3, 2, 3, -5], ngram_counts = [0, 2, 6],
    ngram_indexes = [3, 0, 5, 1, 2], weights = [0.5, 2.0, 3.0, -1.0, 7.0], max_gram_length = 3"""
write(
    "classical/ngrams",
    parse(
        9,
        f"""g (int64[N, L] x) => (float[] a, float[] b) {{
            a = TfIdfVectorizer<{POOL}, mode = "TFIDF", min_gram_length = 1, max_skip_count = 99>(x)
            b = TfIdfVectorizer<{POOL}, mode = "IDF", min_gram_length = 2, max_skip_count = 1>(x)
        }}""",
    ),
    [rng.choice([2, 3, -5, 4], (2, 16))],
    [np.zeros((1, 0), np.int64)],
)
