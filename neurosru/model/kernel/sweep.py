"""The compiled passes of a stacked 3x3 SPD-SRU over blocks of ``LANES`` subjects."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numba import njit

from neurosru.files import content_key, file_hash
from neurosru.model.kernel.algebra import congruence, read, write
from neurosru.model.kernel.lanes import Pointer, address, align_stack, at, load, routine, store
from neurosru.model.kernel.operations import (
    compare,
    mean,
    mean_backward,
    rectify,
    rectify_backward,
    rotate_backward,
    rotation,
)

# A layer's coefficients: each mean's weight less 1/2, then three rotation matrices.
C_Y, C_T, C_S, C_STATE, G_R, G_P, G_Y, COEFFICIENTS = 0, 4, 5, 9, 14, 23, 32, 41

# One node's frame on the tape: a slot per matrix, with room for a mean's root polynomial.
_X, _Y, _R, _U, _PHI, _STATE, _S, _V, _OUT, _SLOTS = 0, 1, 5, 6, 7, 8, 13, 17, 18, 19
_SLOT = 9
FRAME = _SLOTS * _SLOT
_OLD_STATE = _STATE - _SLOTS

_MEAN, _ROTATE, _RECTIFY = range(3)


def _recursive_mean(out: int, states: int, c: int) -> list[tuple[int, ...]]:
    return [(_MEAN, out + k, out + k - 1 if k else states, states + k + 1, c + k) for k in range(4)]


# One node of one layer, as rows of (operation, result's slot, two inputs' slots, coefficient).
_PROGRAM = np.array(
    [
        *_recursive_mean(_Y, _OLD_STATE, C_Y),
        (_ROTATE, _R, _Y + 3, 0, G_R),
        (_MEAN, _U, _R, _X, C_T),
        (_ROTATE, _PHI, _U, 0, G_P),
        *[(_MEAN, _STATE + k, _OLD_STATE + k, _PHI, C_STATE + k) for k in range(5)],
        *_recursive_mean(_S, _STATE, C_S),
        (_ROTATE, _V, _S + 3, 0, G_Y),
        (_RECTIFY, _OUT, _V, 0, 0),
    ]
) * [1, _SLOT, _SLOT, _SLOT, 1]


@routine
def forward(
    source: Pointer, sink: Pointer, nodes: int, start: Pointer, c: Pointer, steps: int, tape: Pointer
) -> None:
    """One layer, from ``source`` to ``sink``, recording ``nodes + 1`` frames."""
    align_stack()
    for k in range(5):
        write(at(tape, (_STATE + k) * _SLOT), read(start))
    for t in range(nodes):
        frame = at(tape, (t + 1) * FRAME)
        write(at(frame, _X * _SLOT), read(at(source, 6 * t)))
        for row in range(len(_PROGRAM)):
            operation, k = _PROGRAM[row, 0], _PROGRAM[row, 4]
            out, a = at(frame, _PROGRAM[row, 1]), read(at(frame, _PROGRAM[row, 2]))
            if operation == _MEAN:
                mean(a, read(at(frame, _PROGRAM[row, 3])), load(c, k), steps, out)
            elif operation == _ROTATE:
                write(out, congruence(rotation(at(c, k)), a))
            else:
                write(out, rectify(a))
        write(at(sink, 6 * t), read(at(frame, _OUT * _SLOT)))


@routine
def backward(flow: Pointer, nodes: int, c: Pointer, c_bar: Pointer, tape: Pointer, bars: Pointer) -> None:
    """Turn ``flow`` from the gradient in a layer's outputs into that in its inputs, adding to ``c_bar``.

    ``bars`` is one zeroed frame. A gradient is cleared as it is used, so a state's slot serves in turn for
    its new value and its old one.
    """
    align_stack()
    zero = read(bars)
    for t in range(nodes - 1, -1, -1):
        frame = at(tape, (t + 1) * FRAME)
        write(at(bars, _OUT * _SLOT), read(at(flow, 6 * t)))
        for row in range(len(_PROGRAM) - 1, -1, -1):
            operation, slot, k = _PROGRAM[row, 0], _PROGRAM[row, 1], _PROGRAM[row, 4]
            first, second = _PROGRAM[row, 2], _PROGRAM[row, 3]
            out, out_bar = at(frame, slot), read(at(bars, slot))
            write(at(bars, slot), zero)
            a, a_bar = read(at(frame, first)), at(bars, first % FRAME)
            if operation == _MEAN:
                b, b_bar = read(at(frame, second)), at(bars, second % FRAME)
                store(c_bar, k, load(c_bar, k) + mean_backward(a, b, load(c, k), out, out_bar, a_bar, b_bar))
            elif operation == _ROTATE:
                rotate_backward(rotation(at(c, k)), read(out), out_bar, a_bar, at(c_bar, k))
            else:
                write(a_bar, rectify_backward(a, out_bar))
        write(at(flow, 6 * t), read(at(bars, _X * _SLOT)))
        write(at(bars, _X * _SLOT), zero)
    for k in range(5):
        write(at(bars, (_STATE + k) * _SLOT), zero)


def _cached(source: str) -> Callable[..., str]:
    """Numba's cache watches only this file, but keys on closure variables, so one holds the rest's hash."""

    @njit(cache=True, nogil=True)
    def sweep(
        inputs: np.ndarray,  # (blocks, nodes, 6, LANES)
        targets: np.ndarray,  # as inputs
        start: np.ndarray,  # (6, LANES)
        coefficients: np.ndarray,  # (blocks, layers, COEFFICIENTS, LANES)
        outputs: np.ndarray,  # as inputs; written
        excess: np.ndarray,  # (blocks, nodes, LANES); written, see `compare`
        gradients: np.ndarray,  # as coefficients, and zero; a rotation's first three get its torque
        tape: np.ndarray,  # scratch: (layers, nodes + 1, FRAME, LANES)
        flow: np.ndarray,  # scratch: (nodes, 6, LANES)
        bars: np.ndarray,  # scratch: (FRAME, LANES), zero
        steps: int,  # of Newton's method in each mean
        differentiate: bool,
    ) -> str:
        align_stack()
        nodes, layers = inputs.shape[1], len(tape)
        for block in range(len(inputs)):
            given, result = address(inputs[block]), address(outputs[block])
            for layer in range(layers):
                c = address(coefficients[block, layer])
                forward(
                    result if layer else given, result, nodes, address(start), c, steps, address(tape[layer])
                )
            for t in range(nodes):
                store(
                    address(excess[block]), t, compare(result, address(targets[block]), address(flow), 6 * t)
                )
            for layer in range(layers - 1 if differentiate else -1, -1, -1):
                c, c_bar = address(coefficients[block, layer]), address(gradients[block, layer])
                backward(address(flow), nodes, c, c_bar, address(tape[layer]), address(bars))
        return source

    return sweep


sweep = _cached(
    content_key(*(file_hash(Path(__file__).with_stem(name)) for name in ("lanes", "algebra", "operations")))
)
