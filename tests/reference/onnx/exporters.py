"""One network through PyTorch 2.16's TorchScript exporter and through its torch.export one."""

import io

import onnx
import torch
from cases import floats, write
from torch import nn


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(2, 4, 3, padding=1), nn.BatchNorm2d(4), nn.MaxPool2d(2))
        self.qkv, self.norm, self.head = nn.Linear(4, 12), nn.LayerNorm(4), nn.Linear(4, 3)

    def forward(self, x):
        tokens = self.stem(x).flatten(2).transpose(1, 2)
        batch, length, _ = tokens.shape
        q, k, v = self.qkv(tokens).view(batch, length, 3, 2, 2).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        hidden = self.norm(tokens + mixed.transpose(1, 2).reshape(batch, length, 4))
        return self.head(nn.functional.gelu(hidden))[:, -2:].softmax(-1)


torch.manual_seed(0)
network, example = Network().eval(), (torch.randn(2, 2, 6, 8),)
feeds = [floats(3, 2, 4, 6)], [floats(1, 2, 8, 4)]

file = io.BytesIO()
free = {"x": {0: "batch", 2: "height", 3: "width"}}
torch.onnx.export(network, example, file, input_names=["x"], dynamic_axes=free, dynamo=False)
write("exporters/torchscript", onnx.load_from_string(file.getvalue()), *feeds)

free = ({axis: torch.export.Dim.DYNAMIC for axis in (0, 2, 3)},)
model = torch.onnx.export(network, example, dynamic_shapes=free, dynamo=True).model_proto
for item in [*model.graph.node, *model.graph.input, *model.graph.value_info, model.graph]:
    item.ClearField("metadata_props")  # stack traces, with the paths of whoever runs this
write("exporters/dynamo", model, *feeds)
