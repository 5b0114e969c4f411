"""The model's equations in plain float64 NumPy, one unit at a time where that is clearest.

It shares only the description and the stored weights with the package: no geometry, filter or kernel.
"""

import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def gabor(size, theta_deg, phase_deg=0.0, within_envelope=False, wavelength=None, width=0.8, aspect=0.3):
    wavelength = wavelength or 2 * size / (4 - 0.05 * (size - 7) / 2)
    sigma, theta, h = width * wavelength, np.radians(theta_deg), size // 2
    g, envelope = np.zeros((2, size, size))
    for v in range(-h, h + 1):
        for u in range(-h, h + 1):
            if u * u + v * v <= size * size / 4:
                x, y = u * np.cos(theta) - v * np.sin(theta), u * np.sin(theta) + v * np.cos(theta)
                carrier = np.cos(2 * np.pi * x / wavelength + np.radians(phase_deg))
                envelope[v + h, u + h] = np.exp(-(x * x + (aspect * y) ** 2) / (2 * sigma**2))
                g[v + h, u + h] = envelope[v + h, u + h] * carrier
    g -= g.sum() * envelope / envelope.sum() if within_envelope else g.mean()
    return g / np.sqrt((g * g).sum())


def enlarged(values, size):
    side = round(len(values) ** 0.5)
    places = np.linspace(-0.5, side - 0.5, 2 * size + 1)[1::2]
    g = sum(w * np.outer(np.sinc(places - at // side), np.sinc(places - at % side)) for at, w in enumerate(values))
    return (g - g.mean()) / np.linalg.norm(g - g.mean())


def simple_cells(layer, image, learnt):
    bands = []
    for band, size in enumerate(layer.sizes_px):
        h, windows, maps = size // 2, sliding_window_view(image, (size, size)), []
        norm = np.sqrt((windows**2).sum((2, 3)))
        if learnt:
            filters = [enlarged(values, size) for values in learnt[0].values]
        else:
            angles = itertools.product(layer.orientations_deg, layer.phase_deg)
            shape = layer.wavelengths_px and layer.wavelengths_px[band], layer.sigma_over_wavelength, layer.aspect
            filters = [gabor(size, *pair, not layer.normalise, *shape) for pair in angles]
        for one in filters:
            norm = norm if layer.normalise else one[one > 0].sum()
            drive = np.zeros(image.shape)
            drive[h:-h, h:-h] = (windows * one).sum((2, 3)) / np.where(norm, norm, 1)
            drive[h], drive[:, h] = 0, 0
            maps += [np.abs(drive)] if layer.rectify == "full" else [np.maximum(drive, 0), np.maximum(-drive, 0)]
        bands.append(np.array(maps))
    return bands


def opponent_cells(layer, image):
    red, green, blue = np.broadcast_to(image, (3, *image.shape[-2:]))
    axes = luminance(image) - 0.5, red - green, blue - (red + green) / 2
    return [np.array([np.clip(s * g * axis, 0, 1) for g, axis in zip(layer.gains, axes, strict=True) for s in (1, -1)])]


def luminance(image):
    return image if image.ndim == 2 else 0.299 * image[0] + 0.587 * image[1] + 0.114 * image[2]


def divide(layer, maps):
    (n,) = layer.window
    padded = np.pad(maps, ((0, 0), ((n - 1) // 2, n // 2), ((n - 1) // 2, n // 2)))
    energy = (sliding_window_view(padded, (n, n), axis=(1, 2)) ** 2).mean((0, 3, 4))
    return np.minimum(layer.gain * (maps / np.sqrt(layer.k**2 + energy)) ** layer.r, 1)


def tune(layer, groups, maps):
    rates = []
    for group in groups:
        n = group.window
        padded = np.pad(maps, ((0, 0), ((n - 1) // 2, n // 2), ((n - 1) // 2, n // 2)))
        windows = sliding_window_view(padded, (n, n), axis=(1, 2)).transpose(1, 2, 0, 3, 4).reshape(*maps.shape[1:], -1)
        for t, w in enumerate(group.values.astype(float)):
            x = windows if group.afferents is None else windows[..., group.afferents[t]]
            if layer.operation == "gaussian":
                sigma = layer.sigma * (np.linalg.norm(w) if layer.relative_sigma else 1)
                rates.append(np.exp(-((x - w) ** 2).sum(-1) / (2 * sigma**2)))
            elif layer.operation == "dot-rectified":
                rates.append(np.clip(x @ w / (layer.k + np.linalg.norm(x, axis=-1)) - layer.threshold, 0, 1))
            elif layer.operation == "weighted":
                energy = (x**layer.q).sum(-1) ** layer.r
                rates.append(x**layer.p @ w / np.where(energy > 0, energy, 1))
            else:
                cosine = x @ w / np.linalg.norm(w) / (layer.k + np.linalg.norm(x, axis=-1))
                rates.append(1 / (1 + np.exp(-layer.slope * (cosine - layer.threshold))))
    return np.array(rates)


def reduce(layer, x):
    """Pool (feature, afferent)."""
    peak = x.max(1)
    if layer.operation == "max":
        return peak
    if layer.operation == "energy":
        return (x**layer.p).sum(1)
    weights = (x / np.where(peak, peak, 1)[:, None]) ** layer.q
    return (weights * x).sum(1) / np.maximum(weights.sum(1), 1)


def pool(layer, source, grids, signs):
    """`grids` holds each band's (first centre, spacing) in pixels."""
    if layer.window == "global":
        groups = layer.bands or [range(len(source))]
        pooled = [np.hstack([source[b].reshape(len(source[b]) // signs, -1) for b in group]) for group in groups]
        return [reduce(layer, x)[:, None, None] for x in pooled], [(0, 1)] * len(groups)
    groups = layer.bands or [[b] for b in range(len(source))]
    windows, strides = (np.broadcast_to(v, len(groups)) for v in (layer.window, layer.stride or layer.window))
    bands, new_grids = [], []
    for group, n, t in zip(groups, windows, strides, strict=True):
        fine = max(group, key=lambda b: source[b][0].size)

        def centres(band, axis):
            return grids[band][0] + grids[band][1] * np.arange(source[band].shape[axis])

        nearest = {(b, a): np.abs(centres(b, a)[:, None] - centres(fine, a)).argmin(1) for b in group for a in (1, 2)}
        lead = (n - t) // 2 if layer.centred and n > t else 0
        tops, lefts = (np.arange(0, side, t) - lead for side in source[fine].shape[1:])
        out = np.zeros((len(source[fine]) // signs, len(tops), len(lefts)))
        for i, top in enumerate(tops):
            for j, left in enumerate(lefts):
                afferents = []
                for b in group:
                    rows = (top <= nearest[b, 1]) & (nearest[b, 1] < top + n)
                    columns = (left <= nearest[b, 2]) & (nearest[b, 2] < left + n)
                    afferents.append(source[b][:, rows][:, :, columns].reshape(len(out), -1))
                out[:, i, j] = reduce(layer, np.hstack(afferents))
        bands.append((out / (n * n * len(group))) ** layer.r if layer.operation == "energy" else out)
        new_grids.append((grids[fine][0] + grids[fine][1] * ((n - 1) / 2 - lead), grids[fine][1] * t))
    return bands, new_grids


def drive(model, name, image, rates, grids):
    """Return a layer's bands, as (feature, row, column), from its sources' `rates`. Its grids join `grids`."""
    layers = model.network.layers
    layer = layers[name]
    if not layer.source:
        grids[name], image = [(0, 1)] * len(layer.sizes_px), np.asarray(image, float)
        if layer.operation == "opponent":
            return opponent_cells(layer, image)
        return simple_cells(layer, luminance(image), model.weights.get(name))
    below = layer.source[0]
    if layer.operation in ("max", "softmax", "energy"):
        signs = 2 if getattr(layers[below], "rectify", "") == "half" else 1
        signs *= getattr(layers[below], "subspace_size", 1) * len(getattr(layers[below], "phase_deg", [0]))
        bands, grids[name] = pool(layer, rates[below], grids[below], signs)
        return bands
    grids[name] = grids[below]
    joined = map(np.concatenate, zip(*(rates[source] for source in layer.source), strict=True))
    return [divide(layer, m) if layer.operation == "divisive" else tune(layer, model.weights[name], m) for m in joined]


def maps(model, image):
    rates, grids = {}, {}
    for name in model.network.order:
        rates[name] = drive(model, name, image, rates, grids)
    return rates


def flat(bands):
    return np.concatenate([band.ravel() for band in bands])


def respond(model, image):
    return {name: flat(bands) for name, bands in maps(model, image).items()}


def time_course(model, screens):
    """Return (unit, time) from rest on grey, and after one step of 1 ms for each of `screens`."""
    grey = np.full_like(screens[0], 0.5)
    past, grids, screens = [maps(model, grey)], {}, [grey, *screens]
    fatigue = dict(past[0])
    for now in range(1, len(screens)):
        past.append({})
        for name in model.network.order:
            layer, old = model.network.layers[name], past[now - 1][name]
            then, g = max(now - round(layer.delay_ms), 0), layer.adaptation
            bands = list(zip(drive(model, name, screens[then], past[then], grids), old, fatigue[name], strict=True))
            past[now][name] = [r + (np.maximum((1 + g) * f - g * a, 0) - r) / layer.tau_ms for f, r, a in bands]
            fatigue[name] = [a + (r - a) / layer.adaptation_ms for _, r, a in bands]
    return {name: np.stack([flat(rates[name]) for rates in past], axis=1) for name in model.network.order}
