"""3x3 matrix algebra on vectors of subjects.

A symmetric matrix is a tuple (xx, xy, xz, yy, yz, zz), and a general one a tuple of nine, by rows.
"""

from neurosru.model.kernel.compiling import inline
from neurosru.model.kernel.lanes import Pointer, Vector, load, store

Symmetric = tuple[Vector, ...]
Matrix = tuple[Vector, ...]


@inline
def read(p: Pointer) -> Symmetric:
    return load(p, 0), load(p, 1), load(p, 2), load(p, 3), load(p, 4), load(p, 5)


@inline
def write(p: Pointer, a: Symmetric) -> None:
    store(p, 0, a[0])
    store(p, 1, a[1])
    store(p, 2, a[2])
    store(p, 3, a[3])
    store(p, 4, a[4])
    store(p, 5, a[5])


@inline
def scaled(s: Vector, a: Symmetric) -> Symmetric:
    return s * a[0], s * a[1], s * a[2], s * a[3], s * a[4], s * a[5]


@inline
def plus(a: Symmetric, s: Vector, b: Symmetric) -> Symmetric:
    """``a + s b``."""
    return (
        a[0] + s * b[0],
        a[1] + s * b[1],
        a[2] + s * b[2],
        a[3] + s * b[3],
        a[4] + s * b[4],
        a[5] + s * b[5],
    )


@inline
def inner(a: Symmetric, b: Symmetric) -> Vector:
    """``trace(a b)``."""
    return a[0] * b[0] + a[3] * b[3] + a[5] * b[5] + 2.0 * (a[1] * b[1] + a[2] * b[2] + a[4] * b[4])


@inline
def adjugate(a: Symmetric) -> tuple[Symmetric, Vector]:
    """The adjugate and the determinant."""
    xx, xy, xz, yy, yz, zz = a
    first = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    rest = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
    return first + rest, xx * first[0] + xy * first[1] + xz * first[2]


@inline
def pencil(a: Symmetric, b: Symmetric) -> tuple[Symmetric, Vector, Vector, Vector]:
    """``a^-1``, and the trace, second invariant and determinant of ``a^-1 b``."""
    adjugate_a, det_a = adjugate(a)
    adjugate_b, det_b = adjugate(b)
    scale = 1.0 / det_a
    return (
        scaled(scale, adjugate_a),
        inner(adjugate_a, b) * scale,
        inner(adjugate_b, a) * scale,
        det_b * scale,
    )


@inline
def full(a: Symmetric) -> Matrix:
    return a[0], a[1], a[2], a[1], a[3], a[4], a[2], a[4], a[5]


@inline
def transposed(a: Matrix) -> Matrix:
    return a[0], a[3], a[6], a[1], a[4], a[7], a[2], a[5], a[8]


@inline
def symmetric_sum(a: Matrix) -> Symmetric:
    """``a + a^T``."""
    return a[0] + a[0], a[1] + a[3], a[2] + a[6], a[4] + a[4], a[5] + a[7], a[8] + a[8]


@inline
def product(a: Matrix, b: Matrix) -> Matrix:
    return (
        a[0] * b[0] + a[1] * b[3] + a[2] * b[6],
        a[0] * b[1] + a[1] * b[4] + a[2] * b[7],
        a[0] * b[2] + a[1] * b[5] + a[2] * b[8],
        a[3] * b[0] + a[4] * b[3] + a[5] * b[6],
        a[3] * b[1] + a[4] * b[4] + a[5] * b[7],
        a[3] * b[2] + a[4] * b[5] + a[5] * b[8],
        a[6] * b[0] + a[7] * b[3] + a[8] * b[6],
        a[6] * b[1] + a[7] * b[4] + a[8] * b[7],
        a[6] * b[2] + a[7] * b[5] + a[8] * b[8],
    )


@inline
def symmetric_product(a: Matrix, b: Matrix) -> Symmetric:
    """``a b`` where that is known to be symmetric. The compiler drops the lower triangle."""
    p = product(a, b)
    return p[0], p[1], p[2], p[4], p[5], p[8]


@inline
def congruence(g: Matrix, a: Symmetric) -> Symmetric:
    """``g a g^T``."""
    return symmetric_product(product(g, full(a)), transposed(g))
