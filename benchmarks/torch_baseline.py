"""The yardstick: both published models as a skilled PyTorch user would write them. `speed.py` runs it.

Prints images per second as JSON. Needs torch, numpy and scipy, and not neurosim.
`Serre2005` equals the authors' code to float32 precision. `Serre2007` has the published unit and afferent counts
but approximate C2 geometry and random weights, so it is for timing only.
"""

import argparse
import json
import time
from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from scipy.fft import next_fast_len
from torch import Tensor

Shape = Sequence[int]


def gabors(scale: int) -> np.ndarray:
    size = 7 + 2 * scale
    wavelength = 2 * size / (4 - 0.05 * scale)
    v, u = np.mgrid[:size, :size] - size // 2
    theta = np.deg2rad([90, -45, 0, 45])[:, None, None]
    x, y = u * np.cos(theta) - v * np.sin(theta), u * np.sin(theta) + v * np.cos(theta)
    g = np.exp(-(x**2 + 0.09 * y**2) / (2 * (0.8 * wavelength) ** 2)) * np.cos(2 * np.pi * x / wavelength)
    g *= np.hypot(u, v) <= size / 2
    g -= g.mean((1, 2), keepdims=True)
    return g / np.sqrt((g**2).sum((1, 2), keepdims=True))


class V1:
    """S1 by FFT and an integral image, C1 by separable max pooling."""

    def __init__(self, shape: Shape, strides: Sequence[int], device: str, n_scales: int = 16) -> None:
        self.fft_shape = [next_fast_len(n, real=True) for n in shape]
        self.strides = strides
        self.spectra = [
            torch.fft.rfft2(torch.tensor(gabors(k), dtype=torch.float32), self.fft_shape)
            .conj()
            .resolve_conj()
            .to(device)
            for k in range(n_scales)
        ]

    def __call__(self, images: Tensor) -> list[Tensor]:
        n, height, width = images.shape
        spectrum = torch.fft.rfft2(images, self.fft_shape)[:, None]
        area = F.pad((images.double() ** 2).cumsum(1).cumsum(2), (1, 0, 1, 0))
        bands = [images.new_zeros(n, 4, height, width) for _ in self.strides]
        for k, filters in enumerate(self.spectra):
            s = 7 + 2 * k
            h = s // 2
            energy = (area[:, s:, s:] - area[:, :-s, s:] - area[:, s:, :-s] + area[:, :-s, :-s])[
                :, None, 1:, 1:
            ].float()
            drive = torch.fft.irfft2(spectrum * filters, self.fft_shape)[..., 1 : height - s + 1, 1 : width - s + 1]
            inner = bands[min(k // 2, 7)][..., h + 1 : -h, h + 1 : -h]
            torch.maximum(inner, drive.abs() * torch.where(energy > 1e-9, energy.rsqrt(), 0), out=inner)
        return [pool(band, 8 + 2 * b, t) for b, (band, t) in enumerate(zip(bands, self.strides, strict=True))]


def pool(maps: Tensor, size: int, stride: int) -> Tensor:
    maps = F.pad(maps, (0, size - 1, 0, size - 1))
    return maps.unfold(2, size, stride).amax(-1).unfold(3, size, stride).amax(-1)


def channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


class Serre2005:
    """Images (n, height, width) to the smallest squared distance of each prototype (k, 4, side, side)."""

    def __init__(self, shape: Shape, prototypes: Sequence[np.ndarray], device: str = "cpu") -> None:
        self.v1 = V1(shape, range(4, 12), device)
        self.prototypes = [channels_last(torch.as_tensor(p, dtype=torch.float32).to(device)) for p in prototypes]

    def __call__(self, images: Tensor) -> Tensor:
        return self.c2(self.v1(images))

    def c2(self, bands: list[Tensor]) -> Tensor:
        out = []
        for p in self.prototypes:
            side, weights, best = p.shape[-1], -2 * p, []
            for band in bands:
                x = channels_last(F.pad(band, ((side - 1) // 2, side // 2) * 2))
                energy = (x * x).sum(1, keepdim=True).unfold(2, side, 1).sum(-1).unfold(3, side, 1).sum(-1)
                best.append(F.conv2d(x, weights).add_(energy).permute(0, 2, 3, 1).flatten(1, 2).amin(1))
            out.append(torch.stack(best).amin(0) + (p * p).sum((1, 2, 3)))
        return torch.cat(out, 1)


class Serre2007:
    """Sparse afferents as masked convolutions (S2, S2b) and as a sparse product (S3)."""

    def __init__(self, shape: Shape, device: str = "cpu") -> None:
        self.v1 = V1(shape, (3, 5, 7, 8, 10, 12, 13, 15), device, n_scales=17)
        self.s2 = self.masked(2000, 4, 3, 10, device)
        self.s2b = [self.masked(500, 4, side, 100, device) for side in (6, 9, 12, 15)]
        self.s3 = self.masked(2000, 2000, 3, 100, device).flatten(1).to_sparse_csr()

    @staticmethod
    def masked(count: int, channels: int, side: int, afferents: int, device: str) -> Tensor:
        chosen = torch.rand(count, channels * side * side).topk(afferents).indices
        mask = torch.zeros(count, channels * side * side).scatter_(1, chosen, 1).view(count, channels, side, side)
        return channels_last(torch.cat([2 * mask * torch.rand_like(mask), -mask], 1).to(device))

    def __call__(self, images: Tensor) -> Tensor:
        bands = [channels_last(torch.cat([b, b * b], 1)) for b in self.v1(images)]
        out = [
            torch.stack([F.conv2d(b, w).permute(0, 2, 3, 1).flatten(1, 2).amax(1) for b in bands]).amax(0)
            for w in self.s2b
        ]
        for pair, (size, stride) in enumerate([(8, 3), (12, 7), (16, 10), (20, 13)]):
            fine, coarse = (F.conv2d(b, self.s2) for b in bands[2 * pair : 2 * pair + 2])
            c2 = F.max_pool2d(fine, min(size, *fine.shape[2:]), stride)
            c2 = torch.maximum(c2, F.adaptive_max_pool2d(coarse, c2.shape[2:])).exp_()
            if min(c2.shape[2:]) >= 3:
                columns = F.unfold(torch.cat([c2, c2 * c2], 1), 3)
                out.append(torch.stack([(self.s3 @ c).amax(1) for c in columns]))
        return torch.cat(out, 1)


def images_per_second(model: Callable[[Tensor], Tensor], images: Tensor, repeats: int = 3) -> float:
    """The median rate at the best of a few batch sizes, after a warm-up."""
    rates = []
    for batch in 1, 4:
        times = []
        for _ in range(repeats + 1):
            start = time.perf_counter()
            for chunk in images.split(batch):
                model(chunk).cpu()
            times.append(time.perf_counter() - start)
        rates.append(len(images) / float(np.median(times[1:])))
    return max(rates)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("images", help="a .npy stack of float32 images")
    parser.add_argument("--prototypes", help="an .npz of (type, 4, side, side) arrays: time serre2005, not serre2007")
    parser.add_argument("--output", help="a .npy for the responses")
    args = parser.parse_args()
    images = torch.from_numpy(np.load(args.images))
    shape = images.shape[1:]
    model = Serre2005(shape, list(np.load(args.prototypes).values())) if args.prototypes else Serre2007(shape)
    with torch.inference_mode():
        print(json.dumps({"images_per_second": images_per_second(model, images), "torch": torch.__version__}))
        if args.output:
            np.save(args.output, model(images).numpy())


if __name__ == "__main__":
    main()
