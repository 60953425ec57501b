"""The forward and backward sweeps of a stacked 3x3 SPD-SRU along one block of ``LANES`` subjects."""

from typing import NamedTuple

import numpy as np

from neurosru.model.kernel.algebra import congruence, read, write
from neurosru.model.kernel.coefficients import C_S, C_STATE, C_T, C_Y, COEFFICIENTS, G_P, G_R, G_Y
from neurosru.model.kernel.compiling import routine
from neurosru.model.kernel.lanes import Pointer, address, align_stack, at, load, store
from neurosru.model.kernel.operations import (
    compare,
    mean,
    mean_backward,
    rectify,
    rectify_backward,
    rotate_backward,
    rotation,
)

# One node's frame on the tape: a slot per matrix, with room for a mean's root polynomial.
_X, _Y, _R, _U, _PHI, _STATE, _S, _V, _OUT, _SLOTS = 0, 1, 5, 6, 7, 8, 13, 17, 18, 19
_SLOT = 9
FRAME = _SLOTS * _SLOT
_OLD_STATE, _OLD_Y = _STATE - _SLOTS, _Y + 3 - _SLOTS

_CARRIED = (_Y + 3, *range(_STATE, _STATE + 5))

_MEAN, _ROTATE, _RECTIFY = range(3)


def _state(k: int) -> tuple[int, ...]:
    return _MEAN, _STATE + k, _OLD_STATE + k, _PHI, C_STATE + k


def _recursive_means(k: int) -> list[tuple[int, ...]]:
    """Step k of both means of the states: Y, which the next node reads, and S."""
    return [
        (_MEAN, out + k, out + k - 1 if k else _STATE, _STATE + k + 1, c + k)
        for out, c in ((_Y, C_Y), (_S, C_S))
    ]


# One node of one layer, as rows of (operation, result's slot, two inputs' slots, coefficient).
# Where they can be, neighbouring rows are independent, so that the processor overlaps them.
_PROGRAM = np.array(
    [
        (_ROTATE, _R, _OLD_Y, 0, G_R),
        (_MEAN, _U, _R, _X, C_T),
        (_ROTATE, _PHI, _U, 0, G_P),
        *[_state(k) for k in range(5)],
        *[row for k in range(4) for row in _recursive_means(k)],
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
    for slot in _CARRIED:
        write(at(tape, slot * _SLOT), read(start))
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
    """Turn ``flow`` from the gradient in a layer's outputs into that in its inputs, and write ``c_bar``.

    ``bars`` is one zeroed frame. A gradient is cleared as it is used, so a state's slot serves in turn for
    its new value and its old one.
    """
    align_stack()
    zero = read(bars)
    for k in range(COEFFICIENTS):
        store(c_bar, k, zero[0])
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
    for slot in _CARRIED:
        write(at(bars, slot * _SLOT), zero)


class Workspace(NamedTuple):
    """What a sweep of one block of subjects needs beside its data. All have ``LANES`` as a last axis."""

    start: np.ndarray  # (6,): the initial state
    coefficients: np.ndarray  # (layers, COEFFICIENTS)
    coefficient_bars: np.ndarray  # as coefficients
    tape: np.ndarray  # (layers, nodes, FRAME)
    flow: np.ndarray  # (nodes - 1, 6)
    bars: np.ndarray  # (FRAME,), zero between sweeps
    newton_steps: int  # for the root in each mean


@routine
def sweep(
    sequences: np.ndarray,  # (nodes, 6, LANES)
    targets: np.ndarray,  # as sequences
    predictions: np.ndarray,  # as sequences; written from the second node on
    excess: np.ndarray,  # (nodes - 1, LANES); written, see `compare`
    work: Workspace,
    differentiate: bool,
) -> None:
    """All layers forward, the comparison with the targets and, if asked, all layers backward."""
    align_stack()
    nodes, layers = len(excess), len(work.tape)
    outputs, flow = at(address(predictions), 6), address(work.flow)
    for layer in range(layers):
        source = outputs if layer else address(sequences)
        c, tape = address(work.coefficients[layer]), address(work.tape[layer])
        forward(source, outputs, nodes, address(work.start), c, work.newton_steps, tape)
    for t in range(nodes):
        store(address(excess), t, compare(outputs, at(address(targets), 6), flow, 6 * t))
    if differentiate:
        for layer in range(layers - 1, -1, -1):
            c, c_bar = address(work.coefficients[layer]), address(work.coefficient_bars[layer])
            backward(flow, nodes, c, c_bar, address(work.tape[layer]), address(work.bars))
