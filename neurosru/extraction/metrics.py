"""The scalar images that are sampled beside the tensors: their names, their headers and their values."""

import re
from collections.abc import Sequence

from neurosru.dti.sections import Sections
from neurosru.dti.voxels import Scan
from neurosru.errors import InputError
from neurosru.extraction.options import Inputs
from neurosru.extraction.problems import ProblemLog
from neurosru.extraction.scan_files import Row
from neurosru.geometry.tensors import COMPONENTS, MEASURES
from neurosru.images.volumes import Image, open_image

_TAKEN = {*MEASURES, *(f"d{each}" for each in COMPONENTS), "subject", "session", "tract", "node"}
"""The other columns of a profile table."""

_MIN_COVER = 0.5
"""The same share of a tract must lie in the brain."""


def metric_names(inputs: Inputs) -> list[str]:
    """In lower case, as every measure's."""
    return [name.lower() for name in inputs.metric]


def check_metric_names(inputs: Inputs, log: ProblemLog) -> None:
    names = metric_names(inputs)
    for name in dict.fromkeys(names):
        if not re.fullmatch(r"[a-z]\w*", name, re.ASCII):
            log.problem(f"The `metric` name {name!r} cannot head a column. Use letters, digits and _.")
        elif name in _TAKEN or names.count(name) > 1:
            log.problem(f"The `metric` name {name!r} is taken. Choose another, such as my_{name}.")


def open_metrics(row: Row, scan: Scan) -> tuple[Image, ...]:
    """The scan's scalar images; none if any is at fault, which is then recorded."""
    images = []
    for name, pattern in row.inputs.metric.items():
        with row.log.about(row.name):
            image = open_image(row.finder.option(f"{name} metric", pattern))
            image.require_one_volume("a metric image")
            _require_native(image, scan)
            images.append(image)
    return tuple(images) if len(images) == len(row.inputs.metric) else ()


def check_metric_values(
    tract: str, name: str, images: Sequence[Image], sections: Sections, log: ProblemLog
) -> None:
    """An image without values where the scan ``name`` has its tract lies elsewhere."""
    for image, weight in zip(images, sections.metric_weights.sum(axis=0), strict=True):
        if weight < _MIN_COVER * sections.usable.sum():
            log.problem(
                f"most of {tract} lies outside {image.path}, or where it is NaN. Check that the image lies "
                "in the diffusion image's world coordinates, or remove the subject.",
                name,
            )


def _require_native(image: Image, scan: Scan) -> None:
    own = scan.images[0]
    if image.grid.same_view(own.grid):
        return
    template = scan.transform.reference if scan.transform else None
    in_mni = (image.mni or image.grid.is_mni_box) and not (own.mni or own.grid.is_mni_box)
    if in_mni or (template and image.grid.same_view(template)):
        raise InputError(
            f"{image.path} lies in the template's space, but a metric is read in the world coordinates of "
            f"the diffusion image {own.path}. Give the image as it was before it was registered."
        )
