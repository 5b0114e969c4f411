"""The headerless .iml and .imc files of van Hateren & van der Schaaf (1998)."""

from typing import IO

import numpy as np

from neurosim.errors import NeurosimError
from neurosim.io.images.decoder import Contents, Decoder
from neurosim.io.images.pixels import ImageHeader, Raster, SampleType

ROW_COUNT = 1024
COLUMN_COUNT = 1536
MARGIN_PX = 2  # the outermost columns are constant


class VanHaterenDecoder(Decoder):
    """Each image had its own exposure, so each is scaled to its brightest pixel."""

    def __init__(self, label: str, file: IO[bytes]) -> None:
        super().__init__(label)
        self._file = file

    def list_contents(self) -> Contents:
        size = self._file.seek(0, 2)
        expected_size = 2 * ROW_COUNT * COLUMN_COUNT
        if size != expected_size:
            raise NeurosimError(
                f"{self.label}: has {size:,} bytes, and van Hateren's images have {expected_size:,}. Copy it again."
            )
        shape = ROW_COUNT, COLUMN_COUNT - 2 * MARGIN_PX
        return Contents([ImageHeader(shape, SampleType("float32", 1, is_fixed=True))])

    def decode_image(self, index: int) -> Raster:
        self._file.seek(0)
        counts = np.frombuffer(self._file.read(), ">u2").reshape(ROW_COUNT, COLUMN_COUNT, 1)[:, MARGIN_PX:-MARGIN_PX]
        return Raster(counts.astype(np.float32) / np.float32(max(counts.max(), 1)))
