from dataclasses import replace

import numpy as np
import pytest
from matplotlib.collections import LineCollection

from neurosru.errors import InputError
from neurosru.profiles import Anatomy
from neurosru.report.evidence import gather
from neurosru.report.figures.anatomy import anatomy_figure
from neurosru.report.figures.canvas import pages
from neurosru.report.figures.grouping import sample
from neurosru.report.figures.scatter import smooth_curve
from neurosru.report.figures.strips import overview
from neurosru.report.figures.tensors import shadows
from neurosru.report.plot import plot_tract


def rd_row(figure):
    start = next(i for i, axes in enumerate(figure.axes) if axes.get_ylabel() == "RD (10⁻³ mm²/s)")
    return figure.axes[start : start + 3]


def test_a_tracts_plot_holds_every_scan_and_the_tables_numbers(lesioned):
    profiles, difference, _ = rd_row(plot_tract(lesioned, "left"))
    values = lesioned.tracts["left"].values["rd"] * 1e3
    thin = next(each for each in profiles.collections if isinstance(each, LineCollection))
    assert sorted(tuple(line[:, 1]) for line in thin.get_segments()) == sorted(map(tuple, values))
    patient = np.array([int(subject) % 2 == 0 for subject in lesioned.tracts["left"].subjects])
    for line, rows in zip(profiles.lines, (patient, ~patient), strict=True):
        np.testing.assert_allclose(line.get_ydata(), values[rows].mean(axis=0))
    saved = lesioned.nodes.query("tract == 'left' and measure == 'rd'")
    np.testing.assert_allclose(difference.lines[0].get_ydata(), saved["difference"] * 1e3)


def test_a_slopes_line_is_the_regression_through_its_dots(analysed):
    scatter = rd_row(plot_tract(analysed("age", lambda scans: -0.004 * scans["age"]), "left"))[2]
    age, rd = np.array(scatter.collections[-1].get_offsets()).T
    assert sorted(age) == list(20 + 2.5 * np.arange(24))
    x, y = scatter.lines[0].get_data()
    np.testing.assert_allclose(y, np.polyval(np.polyfit(age, rd, 1), x))


def test_the_groups_lines_differ_in_slope_as_tested(analysed):
    def effect(scans):
        return scans["years"] * scans["group"].map({"a": 0.1, "b": 0.0, "c": -0.05})

    data = analysed("group * years", effect, groups=("a", "b", "c"), visits=3, blocks="subject")
    lines = rd_row(plot_tract(data, "left"))[2].lines
    slopes = [np.polyfit(*line.get_data(), 1)[0] for line in lines]
    expected = {"a": 0.05, "b": 0, "c": -0.025}
    assert slopes == pytest.approx([expected[level] for level in data.record.term.levels], abs=0.006)


def test_three_groups_have_three_curves_and_a_strip_for_each_pair(analysed):
    data = analysed("group", lambda scans: 0.4 * (scans["group"] == "b"), groups=("a", "b", "c"))
    figure = plot_tract(data, "left")
    profiles, strips, _ = rd_row(figure)
    names = [text.get_text() for text in figure.legends[0].get_texts()]
    at_lesion = {name: line.get_ydata()[6] for name, line in zip(names, profiles.lines, strict=False)}
    assert at_lesion == pytest.approx({"a": 0.5, "b": 0.7, "c": 0.5}, abs=0.02)
    assert len(strips.texts) == len(strips.images[0].get_array()) == 3


def test_an_unknown_tract_is_refused_with_the_known_ones(lesioned):
    with pytest.raises(InputError, match="'CST'.*right, left"):
        plot_tract(lesioned, "CST")


def test_the_significant_stretch_is_marked_in_the_overview_and_on_the_brain(lesioned):
    tracts, record = gather(lesioned), lesioned.record
    rd = next(measure for measure in record.measures if measure.name == "rd")
    figure, _ = overview(tracts, [rd], record.term.contrasts[0], 2)
    (box,) = figure.axes[0].collections[-1].get_paths()
    assert (box.vertices[:, 0].min(), box.vertices[:, 0].max()) == (5, 9)

    centres = np.column_stack([np.full(20, -20), np.zeros(20), 2.0 * np.arange(20)])
    coronal = anatomy_figure(tracts[0], Anatomy(centres, centres, np.arange(20)), None).axes[0]
    assert sorted(map(tuple, coronal.collections[0].get_offsets())) == [(-20, z) for z in (10, 12, 14, 16)]


@pytest.mark.parametrize("step", [1, 100])
def test_tracts_with_other_nodes_share_the_overview(lesioned, step):
    left, right = gather(lesioned)
    shorter = replace(
        right,
        detail=replace(right.detail, nodes=right.detail.nodes[2:] * step),
        profiles={key: profile[2:] for key, profile in right.profiles.items()},
    )
    axes = overview([left, shorter], lesioned.record.measures[:1], left.lead.contrast, 2)[0].axes[0]
    blank = (axes.images[0].get_array()[1] == 1).all(axis=-1)
    assert (blank.sum(), axes.get_xticklabels()[-1].get_text()) == ((2, "19") if step == 1 else (0, "100%"))


def test_a_large_cohort_is_thinned_without_losing_a_small_group():
    codes = np.r_[np.zeros(30_000, int), np.ones(15, int)]
    rows = sample(codes, 100)
    assert len(set(rows)) == 100 and codes[rows].sum() == 15


def test_pages_are_even_and_lose_nothing():
    assert pages(range(41), 40) == [range(21), range(21, 41)] and pages([], 40) == []


def test_the_smooth_curve_keeps_a_straight_line():
    x = np.random.default_rng(0).lognormal(size=50)
    places, curve = smooth_curve(x, 3 - 2 * x)
    np.testing.assert_allclose(curve, 3 - 2 * places)


def test_an_ellipse_has_the_tensors_axes():
    turn = np.array([[1, 0, 0], [0, 0.8, 0.6], [0, -0.6, 0.8]])
    factors, names = shadows((turn @ np.diag([1.0, 2, 5]) @ turn.T)[None])
    directions, lengths, _ = np.linalg.svd(factors[0])
    assert names == ("anterior", "superior")
    np.testing.assert_allclose(lengths, [5, 2])
    np.testing.assert_allclose(abs(directions[:, 0] @ [0.6, 0.8]), 1)
