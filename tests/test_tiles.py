"""The kernel's matrix products, in every shape of tile, against NumPy's."""

from itertools import product

import numpy as np
import pytest

from ocb.learners._fast import tiles
from ocb.learners._fast.lanes import LANES

FINISHES = {
    tiles.RECTIFY: lambda new, old: new.clip(min=0),
    tiles.GATE: lambda new, old: new * (old > 0),
    tiles.SET: lambda new, old: new,
    tiles.ADD: np.add,
}


def whole_numbers(seed, *shapes):
    """Their products and sums are exact in any order."""
    generator = np.random.default_rng(seed)
    return [generator.integers(-9, 10, shape).astype(np.float32) for shape in shapes]


@pytest.mark.parametrize("how", FINISHES)
def test_a_product_fills_its_place_and_no_more(how):
    for blocks, rows, depth in product(range(1, tiles.WIDEST + 1), range(1, 15), (1, 7)):
        shapes = (15, 8), (5, 8, LANES), (5, 15, LANES)
        a, b, out = whole_numbers(rows, *shapes)
        a, b, wanted = a[:rows, :depth], b[:blocks, :depth], out.copy()
        wanted[:blocks, :rows] = FINISHES[how](a @ b, out[:blocks, :rows])
        squares = tiles.multiply(a, b, out[:blocks, :rows], how)
        np.testing.assert_array_equal(out, wanted)
        if how in (tiles.SET, tiles.ADD):
            assert squares == pytest.approx(np.square(wanted[:blocks, :rows]).sum(), rel=1e-5)


def test_dot_products_are_added_in_their_place_and_nowhere_else():
    for columns, rows, blocks in product(range(1, 10), range(1, 10), (1, 3)):
        a, b, out = whole_numbers(rows, (blocks, rows, LANES), (blocks, columns, LANES), (10, 10))
        wanted = out.copy()
        wanted[:columns, :rows] += np.einsum("brl,bcl->cr", a, b)
        tiles.add_dots(a, b, out[:columns, :rows])
        np.testing.assert_array_equal(out, wanted)
