"""Names and number formats that the finding, the tables and the figures share."""

import math

ALPHA = 0.05
"""The family-wise level of every claim."""

TEST_NAMES = {
    "spdsru": "SPD-SRU, any difference",
    "spdsru_mean": "SPD-SRU, mean tensors",
    "cramer": "Cramér baseline",
}
MEAN_PARTS = ("profile", "local", "orientation")
VARIABILITY_PARTS = ("weights", "roughness")

DIFFUSIVITY_UNIT = "10⁻³ mm²/s"
SCALES = {"fa": 1.0, "md": 1e3, "ad": 1e3, "rd": 1e3}
"""From the saved values to the shown ones."""


def format_p(p: float) -> str:
    """Two significant digits, never 0, and more where rounding would reach or cross `ALPHA`."""
    decimals = max(2, 1 - math.floor(math.log10(p)))
    while decimals < 12 and p != ALPHA and round(p, decimals) == ALPHA:
        decimals += 1
    text = f"{p:.{decimals}f}"
    return text.rstrip("0") if p < 0.001 else text


def signed(value: float, decimals: int) -> str:
    return f"{value:+.{decimals}f}".replace("-", "\N{MINUS SIGN}") if math.isfinite(value) else "n/a"


def number(value: float) -> str:
    """Three significant digits."""
    if not math.isfinite(value):
        return "n/a"
    return (f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}").replace(
        "-", "\N{MINUS SIGN}", value < 0
    )


def group_names(run: dict) -> tuple[str, str]:
    """The groups as a sentence can name them: a bare ``1`` becomes ``patient = 1``, after its column."""
    a, b = run["groups"]
    if any(map(str.isalpha, a)) and any(map(str.isalpha, b)):
        return a, b
    column = run["settings"].get("group") or "group"
    return f"{column} = {a}", f"{column} = {b}"
