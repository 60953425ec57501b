import numpy as np
import pandas as pd
import pytest

from neurosru.errors import InputError
from neurosru.tables import long_table
from neurosru.tables import text_table as tables
from neurosru.tables.profile_tables import read_sequences, write_sequences

SUBJECTS, TRACTS, NODES = ["007", "NA", "1e3"], ["=left", "Right CST"], 20
ENTRIES = {"dxx": (0, 0), "dxy": (0, 1), "dxz": (0, 2), "dyy": (1, 1), "dyz": (1, 2), "dzz": (2, 2)}
COLUMNS = list(ENTRIES)
_NOISE = np.random.default_rng(0).normal(0, 3e-5, (3, 2, NODES, 3, 3))
TENSORS = np.diag([3e-4, 5e-4, 1.5e-3]) + (_NOISE + _NOISE.mT)
LOW, MIDDLE, HIGH = np.linalg.eigvalsh(TENSORS).reshape(-1, 3).T


def fa(low, middle, high):
    spread = (low - middle) ** 2 + (middle - high) ** 2 + (high - low) ** 2
    return np.sqrt(spread / 2 / (low**2 + middle**2 + high**2))


@pytest.fixture
def frame():
    index = pd.MultiIndex.from_product([SUBJECTS, TRACTS, range(NODES)], names=["subject", "tract", "node"])
    return pd.DataFrame(
        {name: TENSORS[..., i, j].ravel() for name, (i, j) in ENTRIES.items()}, index
    ).reset_index()


@pytest.fixture
def scalars(frame):
    md = (LOW + MIDDLE + HIGH) / 3
    keys = frame.iloc[:, :3].set_axis(["subjectID", "tractID", "nodeID"], axis=1)
    return keys.assign(
        fa=fa(LOW, MIDDLE, HIGH), md=md, ad=HIGH, rd=(LOW + MIDDLE) / 2, cl=(HIGH - MIDDLE) / md / 3
    )


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_ROWS", 50)

    def read(frame, tracts=None, **style):
        frame.to_csv(tmp_path / "table.csv", **{"index": False} | style)
        return read_sequences(tmp_path / "table.csv", tracts)

    return read


def stacked(sequences):
    tracts = [sequences.tracts[name] for name in TRACTS]
    return np.array([[tract.tensors[tract.subjects.index(s)] for tract in tracts] for s in SUBJECTS])


def diagonal(sequences):
    assert not sequences.oriented
    return np.diagonal(stacked(sequences), axis1=-1, axis2=-2).reshape(-1, 3).T


@pytest.mark.parametrize(
    "style",
    [
        {"sep": "\t"},
        {"index": True},
        {"sep": ";", "decimal": ",", "encoding": "utf-8-sig", "lineterminator": "\r\n"},
    ],
)
def test_any_saving_and_row_order_gives_the_same_tensors(read, frame, style):
    sequences = read(frame.sample(frac=1, random_state=0).iloc[:, ::-1].rename(columns=str.upper), **style)
    np.testing.assert_array_equal(stacked(sequences), TENSORS)
    assert sequences.oriented and sequences.qc["included"].all() and not sequences.notes


def test_workbook(tmp_path, frame):
    frame.replace("=left", "'=left").to_excel(tmp_path / "t.xlsx", startrow=2)
    np.testing.assert_allclose(stacked(read_sequences(tmp_path / "t.xlsx")), TENSORS, rtol=1e-14)


def test_round_trip_is_exact(read, frame, tmp_path):
    write_sequences(tmp_path / "tensors.tsv", read(frame.assign(node=frame["node"] + 1)))
    assert (tmp_path / "tensors.tsv").read_text().split()[:9] == ["subject", "tract", "node", *COLUMNS]
    again = read_sequences(tmp_path / "tensors.tsv")
    np.testing.assert_array_equal(stacked(again), TENSORS)
    assert again.tracts["=left"].nodes.tolist() == list(range(1, NODES + 1))


@pytest.mark.parametrize(("factor", "unit"), [(1e3, "µm²/ms"), (1e6, "µm²/s"), (1e-6, "as m²/s")])
def test_units_are_converted(read, frame, factor, unit):
    frame[COLUMNS] *= factor
    sequences = read(frame)
    np.testing.assert_allclose(stacked(sequences), TENSORS, rtol=1e-14)
    assert unit in sequences.notes[0]


def test_mixed_units_are_refused_naming_both_sets(read, frame):
    frame.loc[frame["subject"] == "NA", COLUMNS] *= 1000
    with pytest.raises(InputError, match=r"\(mm²/s\) for 007, 1e3; but .*\(µm²/ms\) for NA\."):
        read(frame)


def test_short_gaps_are_filled_from_the_subjects_own_neighbours(read, frame):
    frame.loc[[4, 7], COLUMNS] = [[1e-3, 0, 0, 1e-3, 0, 1e-3], [8e-3, 0, 0, 1e-3, 0, 1e-3]]
    frame.loc[5, COLUMNS], frame.loc[0, "dxy"] = 0, np.nan
    sequences = read(frame.drop(index=6), na_rep="n/a")
    filled = sequences.tracts["=left"].tensors[0]
    np.testing.assert_allclose(filled[4:8, 0, 0], [1e-3, 2e-3, 4e-3, 8e-3])
    np.testing.assert_allclose(filled[0], TENSORS[0, 0, 1])
    assert sequences.qc["nodes_filled"].tolist() == [3, 0, 0, 0, 0, 0]


def test_zeros_absent_tracts_and_long_gaps_exclude_from_that_tract_only(read, frame):
    frame.loc[: NODES - 1, COLUMNS] = 0
    frame.loc[45:49, COLUMNS] = np.nan
    sequences = read(frame.drop(index=range(80, 100)))
    assert sequences.qc["reason"][:3].tolist() == [
        "no usable node",
        "a gap of 5 of 20 nodes",
        "tract not in the table",
    ]
    assert sequences.qc["included"].tolist() == [False] * 3 + [True] * 3
    assert sequences.tracts["=left"].tensors.shape == (0, NODES, 3, 3)
    np.testing.assert_array_equal(sequences.tracts["Right CST"].tensors, TENSORS[:, 1])


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("dxy", 0.01, "line 65: subject NA, tract Right CST, node 3: .* not positive definite"),
        ("dxx", "inf", "line 65: .* not positive definite"),
        ("dzz", "#REF!", "line 65: dzz of subject NA is '#REF!'"),
        ("node", 2, "line 65: subject NA, tract Right CST, node 2 is on line 64 too"),
        ("node", 300, "line 65: .*node 300: most subjects have no row"),
        ("node", 2.5, "line 65: node of subject NA is '2.5'"),
        ("subject", "", "line 65: subject is empty"),
    ],
)
def test_a_bad_cell_is_named(read, frame, column, value, cause):
    frame = frame.astype(object)
    frame.loc[63, column] = value
    with pytest.raises(InputError, match=cause):
        read(frame)


def test_choosing_tracts(read, frame):
    sequences = read(frame, ["right cst"])
    assert list(sequences.tracts) == ["Right CST"]
    np.testing.assert_array_equal(sequences.tracts["Right CST"].tensors, TENSORS[:, 1])
    with pytest.raises(InputError, match="no tract 'CST'; it has =left, Right CST"):
        read(frame, ["CST"])


def test_linearity_restores_all_three_eigenvalues(read, scalars):
    np.testing.assert_allclose(diagonal(read(scalars)), [LOW, MIDDLE, HIGH])


def test_md_supplies_a_missing_ad_or_rd(read, scalars):
    scalars.loc[:10, "rd"] = scalars.loc[30:50, "ad"] = np.nan
    np.testing.assert_allclose(diagonal(read(scalars)), [LOW, MIDDLE, HIGH])


@pytest.mark.parametrize("cl", [np.nan, (HIGH - MIDDLE) / HIGH], ids=["empty", "other definition"])
def test_unusable_linearity_gives_cylinders(read, scalars, cl):
    sequences = read(scalars.assign(cl=cl))
    np.testing.assert_allclose(diagonal(sequences), [scalars["rd"], scalars["rd"], HIGH])
    assert "AD and RD, as cylinders" in sequences.notes[0]


def test_pyafq_keeps_fa_and_md(read, scalars):
    table = scalars.iloc[:, :3].assign(
        sessionID="unknown", dti_fa=scalars["fa"], dti_md=scalars["md"], dki_fa=0.1
    )
    values = diagonal(read(table, index=True))
    np.testing.assert_allclose([fa(*values), values.mean(axis=0)], [scalars["fa"], scalars["md"]])
    twice = read(pd.concat([table.assign(sessionID="ses-1"), table[:40].assign(sessionID="ses-2")]))
    assert twice.tracts["=left"].subjects == ("007_ses-1", "007_ses-2", "NA_ses-1", "1e3_ses-1")


def test_pyafq_components_give_eigenvalues_only(read, frame):
    order = ["dxx", "dxy", "dyy", "dxz", "dyz", "dzz"]
    sequences = read(frame.rename(columns={name: f"dti_lt{i}" for i, name in enumerate(order)}))
    np.testing.assert_allclose(diagonal(sequences), [LOW, MIDDLE, HIGH])
    assert "voxel axes" in sequences.notes[0]


def test_tables_that_give_no_tensors(read, scalars):
    with pytest.raises(InputError, match="needs the columns dxx"):
        read(scalars.iloc[:, :4])
    with pytest.raises(InputError, match="FA between 0 and 1"):
        read(scalars.iloc[:, :5].assign(fa=scalars["fa"] * 100))


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS"])
def test_size_limits(read, frame, monkeypatch, limit):
    monkeypatch.setattr(long_table, limit, 100)
    with pytest.raises(InputError, match="the limits are"):
        read(frame)


def test_real_als_table(data):
    path = data / "als_sarica2017/nodes.csv"
    sequences = read_sequences(path)
    assert len(sequences.tracts) == 20
    assert len(sequences.tracts["Right Arcuate"].subjects) == 48 - 16
    assert (~sequences.qc["included"]).sum() == 22
    given = pd.read_csv(path).query("tractID == 'Right Corticospinal'")
    values = np.linalg.eigvalsh(sequences.tracts["Right Corticospinal"].tensors).reshape(-1, 3)
    np.testing.assert_allclose(values.mean(axis=1), given["md"] / 1000, rtol=1e-6)
    assert np.nanmedian(np.abs(fa(*values.T) - given["fa"])) < 0.005


@pytest.mark.parametrize("name", ["nodes.csv", "tracula_data/nodes.csv"])
def test_real_tables_with_missing_nodes(data, name):
    path = data / "afq_browser_demo" / name
    missing = pd.read_csv(path).rename(columns=str.lower).set_index(["subjectid", "tractid"])[["ad", "rd"]]
    missing = missing["ad"].isna() | (missing["rd"] <= 0)
    qc = read_sequences(path).qc.set_index(["subject", "tract"])
    counts = missing.groupby(level=[0, 1]).sum()[qc.index].to_numpy()
    assert (qc["nodes_filled"] == counts)[qc["included"]].all()
    assert (counts[~qc["included"]] > 3).all() and not qc["included"].all()
