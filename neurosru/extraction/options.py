"""The settings that say where a cohort's images are and how to read them."""

from typing import Annotated, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from neurosru.limits import MAX_NODES

DEFAULT_NODES = 33
Count = Annotated[int, Field(ge=2, le=MAX_NODES)]


class Inputs(BaseModel):
    """Paths may hold ``{subject}``, ``{session}`` and ``*``; they replace the manifest's columns."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    PATH_FIELDS: ClassVar[tuple[str, ...]] = (
        "tract",
        "dwi",
        "bval",
        "bvec",
        "tensor",
        "mask",
        "transform",
        "template",
    )

    tract: dict[str, str] = Field(
        default_factory=dict,
        description="NAME=PATH of a mask, visit-count map or streamline file. Repeatable. "
        "PATH may hold {subject}.",
    )
    dwi: str | None = Field(
        default=None, description="Preprocessed diffusion images, as a path with {subject}."
    )
    bval: str | None = Field(
        default=None, description="Their b-values. By default, the file beside each image."
    )
    bvec: str | None = Field(
        default=None,
        description="Their directions, as bvecs or a .b table. By default, the file beside each image.",
    )
    tensor: str | None = Field(
        default=None,
        description="Fitted tensors in place of --dwi: a six-volume image, or dtifit's L1 image.",
    )
    mask: str | None = Field(default=None, description="Brain masks; voxels outside them are left out.")
    transform: str | None = Field(
        default=None,
        description="The FLIRT, FNIRT or ANTs file that resamples each subject's diffusion image into the "
        "tracts' template, such as diff2standard_warp.",
    )
    template: str | None = Field(
        default=None,
        description="The reference image of a FLIRT matrix or FNIRT coefficient file. "
        "By default, the grid of the template's tract map, or else FSL's MNI152.",
    )
    nodes: Count | dict[str, Count] = Field(
        default=DEFAULT_NODES, description="Tensors along each tract, or along some as LM1=33,RM1=34."
    )
    threshold: float | None = Field(
        default=None,
        ge=0,
        allow_inf_nan=False,
        description="Lowest map value that belongs to a tract; fdt_paths is first divided by its waytotal. "
        "By default, 2% of the map's typical value.",
    )
    shell: float | None = Field(
        default=None,
        gt=0,
        allow_inf_nan=False,
        description="b-value to fit on, in s/mm². By default, the lowest shell that all subjects have.",
    )
    tract_space: Literal["auto", "native", "template"] = Field(
        default="auto",
        description="Whether the tracts already lie in each subject's world coordinates (native) "
        "or need the transform (template).",
    )
    tensor_format: Literal["auto", "fsl", "mrtrix", "ants", "dipy"] = Field(
        default="auto", description="The program that wrote --tensor, which fixes component order and axes."
    )
    bvec_convention: Literal["auto", "fsl", "voxel", "world"] = Field(
        default="auto",
        description="Axes of the bvecs, or of those that dtifit or DIPY was given. auto is FSL's, except for "
        ".b tables and QSIPrep's files.",
    )
    mirrored: Literal["refuse", "accept"] = Field(
        default="refuse",
        description="What to do when tensors follow the tracts better with one axis mirrored.",
    )

    def nodes_of(self, tract: str) -> int:
        return self.nodes if isinstance(self.nodes, int) else self.nodes.get(tract, DEFAULT_NODES)
