"""HandyRL's net for Hungry Geese."""

import torch
from torch import Tensor, nn


class _TorusLayer(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 3)
        self.bn = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor, wrapped_cells: Tensor) -> Tensor:
        # With the channels last, wrapping the edges is one gather of whole rows.
        count, channels, rows, columns = x.shape
        cells = x.permute(0, 2, 3, 1).reshape(count, -1, channels).index_select(1, wrapped_cells)
        padded = cells.reshape(count, rows + 2, columns + 2, channels).permute(0, 3, 1, 2)
        return self.bn(self.conv(padded))


class TorusNet(nn.Module):
    """The function and the parameter names of HandyRL's GeeseNet, so that each loads the other."""

    wrapped_cells: Tensor

    def __init__(self, blocks: int = 12, width: int = 32) -> None:
        super().__init__()
        self.conv0 = _TorusLayer(17, width)
        self.blocks = nn.ModuleList(_TorusLayer(width, width) for _ in range(blocks))
        self.head_p = nn.Linear(width, 4, bias=False)
        self.head_v = nn.Linear(2 * width, 1, bias=False)
        cells = nn.functional.pad(torch.arange(77).view(1, 7, 11), (1, 1, 1, 1), mode="circular")
        self.register_buffer("wrapped_cells", cells.flatten(), persistent=False)

    def forward(self, x: Tensor, hidden: None = None) -> dict[str, Tensor]:
        features = self.conv0(x, self.wrapped_cells).relu_()
        for block in self.blocks:
            features = (block(features, self.wrapped_cells) + features).relu_()
        at_head = (features * x[:, :1]).sum((2, 3))
        summary = torch.cat([at_head, features.mean((2, 3))], 1)
        return {"policy": self.head_p(at_head), "value": self.head_v(summary).tanh()}
