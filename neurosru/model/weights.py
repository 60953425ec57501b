"""The weights of a 3x3 SPD-SRU as one ``(layers, 21)`` array."""

import numpy as np

SCALES = np.array([0.01, 0.25, 0.5, 0.9, 0.99])
"""The weight that each of a layer's states keeps on its past, as in the paper."""

FIELDS = {
    "root_y": slice(0, 5),
    "root_t": slice(5, 7),
    "root_s": slice(7, 12),
    "skew_r": slice(12, 15),
    "skew_p": slice(15, 18),
    "skew_y": slice(18, 21),
}
ROOTS, SKEWS, SIZE = slice(0, 12), slice(12, 21), 21

StateDict = dict[str, np.ndarray]


def state_dict(weights: np.ndarray, initial_state: np.ndarray) -> StateDict:
    """The weights under the names that ``SPDSRU.load_state_dict`` takes."""
    layers = {
        f"layers.{i}.{name}": layer[part] for i, layer in enumerate(weights) for name, part in FIELDS.items()
    }
    return {"initial_state": initial_state} | layers
