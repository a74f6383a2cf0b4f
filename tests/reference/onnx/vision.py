"""Sampling, regions and boxes, with free dimensions."""

import numpy as np
from cases import floats, ints, parse, rng, write


def joined(nodes):
    """The text of a graph's end, with one output that has the results of all the nodes."""
    names = [f"y{i}" for i in range(len(nodes))]
    lines = [f"{name} = {node}" for name, node in zip(names, nodes, strict=True)]
    return (
        "=> (float[] y) {\n" + "\n".join(lines) + f"\ny = Concat<axis = 1>({', '.join(names)}) }}"
    )


def sampled(modes):
    return joined(
        [
            f'GridSample<mode = "{mode}", padding_mode = "{padding}", align_corners = {corners}>'
            "(x, grid)"
            for mode in modes
            for padding in ("zeros", "border", "reflection")
            for corners in (0, 1)
        ]
    )


write(
    "vision/grid_sample",
    parse(
        16,
        "g (float[N, 1, H, W] x, float[N, 2, V, 2] grid)"
        + sampled(("bilinear", "nearest", "bicubic")),
    ),
    [floats(2, 1, 3, 4), floats(2, 2, 3, 2)],
)
write(
    "vision/volume",
    parse(
        20,
        "g (float[N, 1, D, H, W] x, float[N, 3, 4] theta)"
        + sampled(("linear", "nearest")).replace(
            "{", "{ size = Shape(x) grid = AffineGrid(theta, size)", 1
        ),
    ),
    [floats(1, 1, 2, 3, 2), floats(1, 3, 4)],
)

regions = np.float32([[0.5, 0.2, 7.3, 6], [-5, 1, 14, 12], [2, 2, 2.2, 2.4], [30, 30, 33, 34]])
for opset, options in ((10, ""), (16, 'coordinate_transformation_mode = "half_pixel",')):
    nodes = [
        f'RoiAlign<{options} mode = "{mode}", sampling_ratio = {ratio}, spatial_scale = 0.5, '
        "output_height = 2, output_width = 2>(x, regions, images)"
        for mode in ("avg", "max")
        for ratio in (0, 2)
    ]
    write(
        f"vision/roi_align_{opset}",
        parse(
            opset, "g (float[N, 1, H, W] x, float[K, 4] regions, int64[K] images)" + joined(nodes)
        ),
        [floats(2, 1, 4, 5), regions, ints(1, 0, 1, 0)],
    )

write(
    "vision/suppression",
    parse(
        11,
        """g (float[N, K, 4] boxes, float[N, C, K] scores) => (int64[] a, int64[] b, int64[] c) {
            a = NonMaxSuppression(boxes, scores, all, overlap, least)
            b = NonMaxSuppression<center_point_box = 1>(boxes, scores, few, overlap)
            c = NonMaxSuppression(boxes, scores)
        }""",
        all=ints(2**63 - 1),
        few=ints(3),
        overlap=np.float32([0.2]),
        least=np.float32([-0.5]),
    ),
    [rng.uniform(0, 4, (2, 9, 4)).astype(np.float32), floats(2, 2, 9).round()],
    [floats(1, 0, 4), floats(1, 2, 0)],
)

write(
    "vision/deform_conv",
    parse(
        19,
        """g (float[N, 4, H, W] x, float[N, 8, U, V] offset, float[N, 4, U, V] mask)
                => (float[] y) {
            y = DeformConv<group = 2, offset_group = 2, pads = [1, 0, 0, 1], strides = [1, 2],
                dilations = [2, 1], kernel_shape = [2, 1]>(x, w, offset, b, mask)
        }""",
        w=floats(2, 2, 2, 1),
        b=floats(2),
    ),
    [floats(2, 4, 3, 2), floats(2, 8, 2, 2), floats(2, 4, 2, 2)],
)
