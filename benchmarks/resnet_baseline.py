"""ResNet-50 in PyTorch at 224 x 224, for its speed alone, so its weights are random. Prints images a second.

Batch normalisation is folded into the convolutions, as it is for inference.
"""

import time

import torch
from torch import nn


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.first, self.last = nn.Conv2d(inputs, width, 1), nn.Conv2d(width, 4 * width, 1)
        self.middle = nn.Conv2d(width, width, 3, stride, 1)
        self.short = nn.Identity() if inputs == 4 * width else nn.Conv2d(inputs, 4 * width, 1, stride)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.last(self.middle(self.first(x).relu_()).relu_()).add_(self.short(x)).relu_()


def resnet50() -> nn.Module:
    layers, inputs = [nn.Conv2d(3, 64, 7, 2, 3), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)], 64
    for width, blocks in (64, 3), (128, 4), (256, 6), (512, 3):
        for block in range(blocks):
            layers.append(Bottleneck(inputs, width, 1 + (block == 0 and width > 64)))
            inputs = 4 * width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1))


@torch.inference_mode()
def images_a_second(network: nn.Module, batch: int) -> float:
    images = torch.rand(batch, 3, 224, 224).to(memory_format=torch.channels_last)
    for _ in range(2):
        network(images)
    start = time.perf_counter()
    for _ in range(48 // batch):
        network(images)
    return 48 / (time.perf_counter() - start)


if __name__ == "__main__":
    model = resnet50().eval().to(memory_format=torch.channels_last)
    print(max(images_a_second(model, batch) for batch in (1, 8)))
