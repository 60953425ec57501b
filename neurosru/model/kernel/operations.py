"""The SPD-SRU's operations on 3x3 matrices, each with its reverse-mode derivative.

``x_bar`` is the loss's gradient in ``x``, as a symmetric matrix. The derivatives add to their inputs'
gradients. Nothing here branches or needs an eigenvector, so equal eigenvalues are no special case.
"""

from neurosru.model.kernel.algebra import (
    Matrix,
    Symmetric,
    adjugate,
    congruence,
    full,
    inner,
    pencil,
    plus,
    product,
    read,
    scaled,
    symmetric_product,
    symmetric_sum,
    transposed,
    write,
)
from neurosru.model.kernel.compiling import inline
from neurosru.model.kernel.lanes import Pointer, Vector, at, load, sqrt, store, where_positive


@inline
def _root_polynomial(
    t1: Vector, t2: Vector, t3: Vector, k: Vector, steps: int
) -> tuple[Vector, Vector, Vector]:
    """r0, r1, r2 with ``sqrt(T + k (I - T)^2) = r0 + r1 T + r2 T^2``, from T's invariants."""
    m, kk = 1.0 - 2.0 * k, k * k
    mm, mk = m * m, m * k
    # Invariants of S - k I = m T + k T^2, then of S.
    e1 = m * t1 + k * (t1 * t1 - 2.0 * t2)
    e2 = mm * t2 + mk * (t1 * t2 - 3.0 * t3) + kk * (t2 * t2 - 2.0 * t1 * t3)
    e3 = t3 * (mm * (m + k * t1) + kk * (m * t2 + k * t3))
    i1, i2 = 3.0 * k + e1, 3.0 * kk + 2.0 * k * e1 + e2
    # Invariants of sqrt(S): the trace is a root of a quartic.
    u3 = sqrt(kk * (k + e1) + k * e2 + e3)
    twice = u3 + u3
    u1 = sqrt(i1 + 2.0 * sqrt(i2 + twice * sqrt(3.0 * i1)))
    # The count is not a constant: a real loop makes the compiler interleave the vector's two halves.
    for _ in range(steps):
        gap = u1 * u1 - i1
        u1 = u1 - (0.25 * gap * gap - i2 - u1 * twice) / (gap * u1 - twice)
    u2 = 0.5 * (u1 * u1 - i1)
    # sqrt(S) is a quadratic in S, and S^2 reduces to a quadratic in T (Cayley-Hamilton, twice).
    cubic = 2.0 * mk + kk * t1
    slope, scale = i1 + u2, 1.0 / (u1 * u2 - u3)
    return (
        (slope * k + u1 * u3 - kk - cubic * t3) * scale,
        (slope * m - 2.0 * mk - kk * t3 + cubic * t2) * scale,
        (slope * k - mm - kk * (2.0 - t2) - cubic * t1) * scale,
    )


@inline
def mean(a: Symmetric, b: Symmetric, c: Vector, steps: int, out: Pointer) -> None:
    """Stein mean ``A [sqrt(S) - c (I - T)]`` with weight ``c + 1/2`` on B, then the root's polynomial."""
    inverse, t1, t2, t3 = pencil(a, b)
    r0, r1, r2 = _root_polynomial(t1, t2, t3, c * c, steps)
    write(out, plus(plus(scaled(r0 - c, a), r1 + c, b), r2, congruence(full(b), inverse)))
    store(out, 6, r0)
    store(out, 7, r1)
    store(out, 8, r2)


@inline
def mean_backward(
    a: Symmetric, b: Symmetric, c: Vector, out: Pointer, m_bar: Symmetric, a_bar: Pointer, b_bar: Pointer
) -> Vector:
    """Returns the gradient in ``c``.

    With T's characteristic polynomial x(T), the root satisfies ``r^2 - s = x q`` for a linear q. So
    ``dr = (ds + q dx) / 2r`` modulo x: one 3x3 solve, and no square root.
    """
    inverse, t1, t2, t3 = pencil(a, b)
    t = product(full(inverse), full(b))
    tm = product(t, full(m_bar))
    both = symmetric_sum(tm)
    f0, f1, f2 = inner(m_bar, a), inner(m_bar, b), 0.5 * inner(both, b)

    # The rows are r, T r and T^2 r modulo x.
    r0, r1, r2 = load(out, 6), load(out, 7), load(out, 8)
    s0, s1, s2 = r2 * t3, r0 - r2 * t2, r1 + r2 * t1
    v0, v1, v2 = s2 * t3, s0 - s2 * t2, s1 + s2 * t1
    n0, n1, n2 = s1 * v2 - s2 * v1, s2 * v0 - s0 * v2, s0 * v1 - s1 * v0
    p0, p1, p2 = f1 * v0 - f2 * s0, f1 * v1 - f2 * s1, f1 * v2 - f2 * s2
    scale = 0.5 / (r0 * n0 + r1 * n1 + r2 * n2)
    l0 = (f0 * n0 + p1 * r2 - p2 * r1) * scale
    l1 = (f0 * n1 + p2 * r0 - p0 * r2) * scale
    l2 = (f0 * n2 + p0 * r1 - p1 * r0) * scale
    l3 = t1 * l2 - t2 * l1 + t3 * l0

    # The gradient through T's invariants is -(g0 + g1 T + g2 T^2).
    q0, q1 = r2 * (r1 + s2), r2 * r2
    g2 = q0 * l0 + q1 * l1
    g1 = q0 * l1 + q1 * l2 - t1 * g2
    g0 = q0 * l2 + q1 * l3 - t1 * (q0 * l1 + q1 * l2) + t2 * g2
    horner = plus(scaled(g1, inverse), g2, symmetric_product(t, full(inverse)))
    h = plus(symmetric_product(t, full(horner)), g0, inverse)

    through_t = plus(symmetric_product(t, full(h)), 0.0 - r2, symmetric_product(tm, transposed(t)))
    write(a_bar, plus(plus(read(a_bar), r0 - c, m_bar), 1.0, through_t))
    write(b_bar, plus(plus(plus(read(b_bar), r1 + c, m_bar), r2, both), -1.0, h))
    return f1 - f0 + 2.0 * c * (l2 - 2.0 * l1 + l0)


@inline
def rotation(p: Pointer) -> Matrix:
    return read(p) + (load(p, 6), load(p, 7), load(p, 8))


@inline
def rotate_backward(g: Matrix, out: Symmetric, out_bar: Symmetric, a_bar: Pointer, torque: Pointer) -> None:
    """For ``out = g a g^T``. ``torque`` gains the gradient in a further turn about x, y and z."""
    write(a_bar, plus(read(a_bar), 1.0, congruence(transposed(g), out_bar)))
    p = product(full(out_bar), full(out))
    store(torque, 0, load(torque, 0) + 2.0 * (p[7] - p[5]))
    store(torque, 1, load(torque, 1) + 2.0 * (p[2] - p[6]))
    store(torque, 2, load(torque, 2) + 2.0 * (p[3] - p[1]))


@inline
def rectify(a: Symmetric) -> Symmetric:
    """``L L^T`` for ``L = ReLU(chol(a))``. Written in ``a = U D U^T``, it needs no square root."""
    xx, xy, xz, yy, yz, zz = a
    u, v = xy / xx, xz / xx
    pivot, e = yy - u * xy, yz - u * xz
    cut_u, cut_v, cut_e = (
        where_positive(0.0 - xy, xy),
        where_positive(0.0 - xz, xz),
        where_positive(0.0 - e, e),
    )
    yz = where_positive(xy, u) * (xz - cut_v) + (e - cut_e)
    return xx, xy - cut_u, xz - cut_v, yy - u * cut_u, yz, zz - v * cut_v - cut_e * cut_e / pivot


@inline
def rectify_backward(a: Symmetric, o: Symmetric) -> Symmetric:
    """The gradient in ``a``, from the gradient ``o`` in ``rectify(a)``."""
    xx, xy, xz, yy, yz, _ = a
    u, v = xy / xx, xz / xx
    e = yz - u * xz
    cut_u, cut_v = where_positive(0.0 - xy, u), where_positive(0.0 - xz, v)
    cut_w = where_positive(0.0 - e, e / (yy - u * xy))
    kept_u, kept_v = u - cut_u, v - cut_v
    pivot_bar, half_e_bar = o[5] * cut_w * cut_w, where_positive(e, o[4]) - o[5] * cut_w
    return (
        o[0]
        + o[3] * cut_u * cut_u
        + o[5] * cut_v * cut_v
        + pivot_bar * u * u
        + 2.0 * (half_e_bar * u * v - o[4] * kept_u * kept_v),
        where_positive(xy, o[1] + o[4] * kept_v) - o[3] * cut_u - pivot_bar * u - half_e_bar * v,
        where_positive(xz, o[2] + o[4] * kept_u) - o[5] * cut_v - half_e_bar * u,
        o[3] + pivot_bar,
        half_e_bar,
        o[5],
    )


@inline
def compare(prediction: Pointer, target: Pointer, gradient: Pointer, offset: int) -> Vector:
    """Returns ``exp(2 d^2) - 1`` for the Stein distance d, and writes the gradient of ``d^2``.

    Both are formed from the matrices' difference, so they keep their precision when it is small.
    """
    o, z = read(at(prediction, offset)), read(at(target, offset))
    difference = plus(z, -1.0, o)
    inverse, d1, d2, d3 = pencil(o, difference)
    adjugate_sum, det_sum = adjugate(plus(o, 1.0, z))
    slope = symmetric_product(product(full(adjugate_sum), full(difference)), full(inverse))
    write(at(gradient, offset), scaled(-0.5 / det_sum, slope))
    h = 0.5 * d1 + 0.25 * d2 + 0.125 * d3
    return (h * h - 0.5 * d2 - 0.75 * d3) * adjugate(o)[1] / adjugate(z)[1]
