import csv
import html
import re
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

from neurosru.report.figures.tract_figures import shadows
from neurosru.report.methods import REFERENCES, methods_text
from neurosru.report.page import write_report
from neurosru.report.privacy import short_paths, without_folders
from neurosru.results.folder import write_results

MARKUP = '<img src=x onerror="alert(1)">'
TRACTS = {
    f"=../{MARKUP}": {
        "spdsru": 0.0001,
        "spdsru_mean": 0.0004,
        "cramer": 0.03,
        "profile": 0.002,
        "lesion": True,
    },
    "$\\frac$ 皮質\x07": {"spdsru": 0.0123, "spdsru_mean": 0.0503, "cramer": 0.87, "weights": 0.01},
}
GROUPS = ("_$PD$", "</title><script>alert(2)</script>")
HOME = "/home/private/My Study"


@pytest.fixture(scope="module")
def folder(make_results, tmp_path_factory):
    """A report whose every label is awkward."""
    results = make_results(
        TRACTS,
        groups=GROUPS,
        images=True,
        skipped={"arcuate": f"{HOME}/sub-01/arc.nii is empty"},
        notes=[f"{MARKUP} in mm²/s, see /data/private/a.txt"],
        inputs={f"{HOME}/sub-0{i}/dwi.nii": str(i) * 64 for i in (1, 2)},
    )
    results.run["settings"] |= {"out": f"{HOME}/out", "tract": {"a": f"{HOME}/{{subject}}/a.nii"}}
    results.run["settings"]["scheduler"] = "tcp://private:8786"
    results.qc.loc[0, ["subject", "included", "reason"]] = MARKUP, False, "no usable node"
    folder = tmp_path_factory.mktemp("report")
    write_results(folder, results)
    with matplotlib.rc_context({"text.usetex": True}):
        write_report(folder)
    return folder


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        pytest.skip("no chromium on PATH")
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--no-first-run",
    ]
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=quiet)
        yield browser
        browser.close()


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def test_in_a_browser_the_page_is_offline_silent_and_true_to_the_tables(folder, browser):
    page, events = browser.new_page(offline=True), []
    page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, lambda event: events.append(event))
    page.goto((folder / "report.html").as_uri())
    assert events == [(folder / "report.html").as_uri()]

    saved = rows(folder / "results.tsv")
    for column, tolerance in (("statistic", 0.005), ("p", 0.05), ("p_fwer", 0.05)):
        shown = page.locator(f"#results-table [data-column={column}]").all_inner_texts()
        numbers = [float(text.replace("\N{MINUS SIGN}", "-")) for text in shown]
        assert numbers == pytest.approx([float(row[column]) for row in saved], rel=tolerance)
    assert page.locator("#results-table .hit").count() == sum(float(row["p_fwer"]) <= 0.05 for row in saved)
    assert page.locator("#results-table tbody th a").all_text_contents() == list(TRACTS)

    peak = page.locator("#stretches-table tbody tr", has_text="RD").locator("td").all_inner_texts()
    node = next(row for row in rows(folder / "nodes.tsv") if (row["measure"], row["node"]) == ("rd", peak[2]))
    assert peak[1] == "5–8"
    assert [float(peak[3]), float(peak[4])] == pytest.approx(
        [1e3 * float(node[f"mean_{g}"]) for g in "ab"], abs=5e-4
    )

    assert page.locator("h1").inner_text() == " versus ".join(GROUPS)
    assert page.locator("script").count() == 0
    drawn = page.evaluate(
        "[...document.images].map(image => image.naturalWidth > 0 && image.alt.length > 20)"
    )
    assert drawn == [True] * len(list((folder / "figures").iterdir()))
    assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.evaluate(
        "[...document.querySelectorAll('.scroll')].every(e => e.scrollWidth <= e.clientWidth)"
    )


def test_the_page_holds_no_folder_or_address(folder):
    page = html.unescape((folder / "report.html").read_text(encoding="utf-8"))
    assert not re.search(f"private|Study|{re.escape(str(folder))}", page)
    for kept in (
        "sub-01/dwi.nii",
        "{subject}/a.nii",
        "in mm²/s, see a.txt",
        "arcuate was not tested: arc.nii",
    ):
        assert kept in page


def test_figures_have_safe_names_and_keep_labels_as_text(folder):
    names = sorted(path.name for path in (folder / "figures").iterdir())
    assert len(names) == 10 and all(re.fullmatch(r"[a-z0-9-]+\.svg", name) for name in names)
    figure = ElementTree.parse(folder / "figures/tract-02-frac-profiles.svg")
    assert {"$\\frac$ 皮質", "_$PD$"} <= {text.strip() for text in figure.getroot().itertext()}


def test_a_baseline_report_replaces_the_old_figures_and_explains_its_gaps(folder, make_results, tmp_path):
    shutil.copytree(folder / "figures", tmp_path / "figures")
    (tmp_path / "figures/mine.svg").touch()
    results = make_results({"CST": {"cramer": 0.5}})
    write_results(tmp_path, replace(results, balance=results.balance[:0]))
    page = write_report(tmp_path).read_text(encoding="utf-8")
    for reason in (
        "fits no model",
        "No model was fitted",
        "no covariates or blocks",
        "holds no anatomy",
        "No node is",
    ):
        assert reason in page
    assert {path.stem for path in (tmp_path / "figures").iterdir()} == {
        *("mine", "overview", "null-distributions", "subject-distances"),
        *("tract-01-cst-profiles", "tract-01-cst-tensors"),
    }
    assert write_report(tmp_path).read_text(encoding="utf-8") == page


def test_methods_cite_each_work_once_and_only_if_used(make_results):
    sentences, works = methods_text(make_results({"CST": {"cramer": 0.5}}))
    assert sentences[0].endswith("Stein distance (Chakraborty et al., 2018; Sra, 2016).")
    assert sentences[2].endswith("min-p (Westfall and Young, 1993).")
    assert [work.surnames[0] for work in works] == ["Baringhaus", "Chakraborty", "Sra", "Westfall"]
    assert "neurosru 1.2.3" in sentences[-1]


@pytest.mark.parametrize("work", REFERENCES, ids=lambda work: work.citation)
def test_bibtex_is_well_formed(work):
    assert re.fullmatch(r"@[a-z]+\{[a-z]+\d{4},\n(  [a-z]+ = \{([^{}]+|\{[^{}]+\})\},\n){4,}\}", work.bibtex)


def test_paths_are_cut_to_what_tells_them_apart():
    paths = [
        "/home/ann/t.csv",
        "/home/bob/t.csv",
        "/d/x/s1/dwi/a.nii",
        "/d/x/s2/dwi/a.nii",
        r"C:\Users\ann\b.tsv",
    ]
    assert list(short_paths(paths).values()) == ["t.csv", "t.csv", "s1/dwi/a.nii", "s2/dwi/a.nii", "b.tsv"]
    assert (
        without_folders(r"n/a in (C:\Users\ann\b.tsv), (b + 1)/(B + 1)") == "n/a in (b.tsv), (b + 1)/(B + 1)"
    )


def test_an_ellipse_has_the_tensors_axes():
    turn = np.array([[1, 0, 0], [0, 0.8, 0.6], [0, -0.6, 0.8]])
    factors, names = shadows((turn @ np.diag([1.0, 2, 5]) @ turn.T)[None], oriented=True)
    directions, lengths, _ = np.linalg.svd(factors[0])
    assert names == ("anterior", "superior")
    np.testing.assert_allclose(lengths, [5, 2])
    np.testing.assert_allclose(abs(directions[:, 0] @ [0.6, 0.8]), 1)
