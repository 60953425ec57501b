"""Cutting every scan's own tract as if its head had lain like the cohort's. No label is used.

Patients often lie with the head tipped. Cut across the scanner's axes, their nodes would hold other tissue.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from neurosru.dti.axis import TractAxis
from neurosru.dti.measurement import TractMeasurement
from neurosru.dti.sections import Sections
from neurosru.dti.tube import Course, Kernel, section_shares
from neurosru.geometry.alignment import poses
from neurosru.geometry.spd import expm

_LARGEST_TURN = 0.7
"""In radians. No head lies farther from the others, so a larger turn says nothing of its pose."""

_LEAST_ADVANCE = 0.1
"""Of a section's thickness. Where the tract runs across the turned axis, its sections keep their order."""


def head_turns(logs: np.ndarray, measured: Sequence[TractMeasurement]) -> np.ndarray:
    """The ``(scans, 3, 3)`` rotations from the cohort's mean pose into each tract's world.

    They come from the nodes' ``(scans, nodes, 3, 3)`` log tensors, which a short or wide map hardly turns.
    """
    turns = Rotation.from_matrix([each.head.axes for each in measured] @ poses(expm(np.nan_to_num(logs))).mT)
    angles = (turns * turns.mean().inv()).as_rotvec()
    angles[np.linalg.norm(angles, axis=1) > _LARGEST_TURN] = 0
    return Rotation.from_rotvec(angles).as_matrix()


def turned(
    measured: TractMeasurement, axis: TractAxis, kernel: Kernel, turn: np.ndarray
) -> tuple[TractMeasurement, TractAxis]:
    """The same voxels and sums, along an axis that is turned with the head."""
    sections, tube = measured.sections, measured.tube
    assert tube is not None and measured.moments is not None
    course = Course.through(sections, kernel)
    if axis.line is None:
        middles, direction = course(sections.edges), turn @ axis.direction
        sections = _moved(sections, sections.edges + middles @ (direction - axis.direction))
        axis = TractAxis(direction)
        course = Course.through(_recentred(sections, measured.moments, axis), kernel)
    coordinates = course.locate(tube.points, axis, turn @ kernel.sideways)
    tube = replace(tube, coordinates=coordinates.astype(np.float32))
    head = replace(measured.head, pitch=float(np.arctan2(turn[1, 2], turn[2, 2])))
    return replace(measured, sections=sections, tube=tube, head=head), axis


def _recentred(sections: Sections, moments: np.ndarray, axis: TractAxis) -> Sections:
    """With the map's centres found anew. A section that cut its end aslant held only one corner of it."""
    moments = moments[moments[:, 0] > 0]
    sums = section_shares(moments[:, 1:] @ axis.direction / moments[:, 0], sections) @ moments
    return replace(sections, mass=sums[:, 0], centres=sums[:, 1:]) if sums[:, 0].any() else sections


def _moved(sections: Sections, edges: np.ndarray) -> Sections:
    """With their ``edges`` at new positions, and shared out among even sections again."""
    steps = np.maximum(np.diff(edges), _LEAST_ADVANCE * np.diff(sections.edges))
    edges = edges[0] + np.r_[0, steps.cumsum()]
    even = np.linspace(edges[0], edges[-1], len(edges))
    shares = np.diff(((even[:, None] - edges[:-1]) / steps).clip(0, 1), axis=0)
    sums = {
        name: shares @ each for name, each in vars(sections).items() if name not in ("edges", "thickness")
    }
    return Sections(even, sections.thickness, **sums)
