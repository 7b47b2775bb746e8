"""Images and their classes, in memory."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ocb._util.validation import Floats, Integers, require_memory

Pixels = NDArray[np.uint8]

SHAPE = (32, 32, 3)


@dataclass(frozen=True, eq=False)
class Images:
    """Labelled colour images.

    Attributes
    ----------
    pixels : uint8 array of shape (n, 32, 32, 3)
        Rows, columns, and then red, green and blue.
    labels : array of shape (n,)
        Positions in ``classes``.
    classes : tuple of K strings
        The classes' names. Action k guesses ``classes[k]``.
    """

    pixels: Pixels
    labels: Integers
    classes: tuple[str, ...]

    def take(self, rows: Integers) -> Images:
        """Return the images at the positions ``rows`` (m,)."""
        return Images(self.pixels[rows], self.labels[rows], self.classes)

    def states(self) -> Floats:
        """Return what the networks take: read-only float32 rows (n, 3072), from -2 to 2."""
        require_memory(f"{len(self):,} images as states", 4 * self.pixels.size)
        states = self.pixels.reshape(len(self), -1).astype(np.float32)
        states *= 4 / 255
        states -= 2
        states.flags.writeable = False  # so that simulations share it and do not copy it
        return states

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        return f"Images({len(self)} images, {len(self.classes)} classes)"
