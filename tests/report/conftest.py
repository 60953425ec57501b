import numpy as np
import pandas as pd
import pytest
from scipy import stats

from neurosru.geometry.tensors import MEASURES, scalar_measures
from neurosru.results.folder import Results
from neurosru.version import FORMAT_VERSION

NODES, SIZE, RESAMPLES = 20, 12, 9999
PARTS = ("profile", "local", "orientation", "weights", "roughness")
METHODS = [
    "Groups were compared with the SPD-SRU under the Stein distance.",
    "The baseline was the Cramér test.",
    "The SPD-SRU's p-values were corrected by min-p.",
]


def _node_rows(tract, a, b):
    """Bonferroni-corrected t-tests of two groups' (subjects, nodes, 4) measures."""
    test = stats.ttest_ind(a, b)
    interval, difference = test.confidence_interval(), a.mean(0) - b.mean(0)
    columns = {
        "effect": difference / np.sqrt((a.var(0, ddof=1) + b.var(0, ddof=1)) / 2),
        "p_fwer": np.clip(test.pvalue * 1000, 1 / (RESAMPLES + 1), 1),
        "difference": difference,
        "difference_low": interval.low,
        "difference_high": interval.high,
        "t": test.statistic,
    }
    for name, group in (("mean_a", a), ("mean_b", b)):
        mean, margin = group.mean(0), 2 * stats.sem(group)
        columns |= {name: mean, f"{name}_low": mean - margin, f"{name}_high": mean + margin}
    index = pd.MultiIndex.from_product([[tract], range(NODES), MEASURES], names=["tract", "node", "measure"])
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index).reset_index()


def _results(tracts, *, groups=("PD", "Control"), images=False, **run):
    """Each tract gives the corrected p of its tests and parts; ``lesion`` raises RD by 40% at nodes 5-8."""
    rng = np.random.default_rng(0)
    tests, parts, nodes, qc, training, arrays = [], [], [], [], [], {}
    for k, (name, given) in enumerate(tracts.items()):
        values = np.array([4e-4, 5e-4, 1.5e-3]) * rng.lognormal(0, 0.02, (2, SIZE, NODES, 3))
        values[0, :, 5:9, :2] *= 1.4 if given.get("lesion") else 1
        tensors = values[..., None] * np.eye(3)
        nodes.append(_node_rows(name, *scalar_measures(tensors)))
        arrays[f"means_{k}"] = tensors.mean(axis=1)
        for test in [test for test in ("spdsru", "spdsru_mean", "cramer") if test in given]:
            p = max(given[test] / 2, 1 / (RESAMPLES + 1))
            arrays[f"null_{test}_{k}"] = rng.normal(size=RESAMPLES)
            tests.append(
                (name, test, 2 * SIZE, stats.norm.isf(p), p, given[test], SIZE, SIZE, 0.8 * p, 1.2 * p)
            )
        if "spdsru" in given:
            parts += [(name, part, given.get(part, 0.9) / 3, given.get(part, 0.9)) for part in PARTS]
            training += [(name, step, 0.01 + 0.01 / (1 + step), 0.02, 0.03) for step in range(10)]
        for i in range(2 * SIZE):
            qc.append((f"{i:03d}", name, groups[i // SIZE], True, "", 0, rng.uniform(0.1, 0.15)))
        if images:
            arrays[f"centres_{k}"] = np.linspace([-20 + 40 * k, 0, -30], [-20 + 40 * k, 10, 30], NODES)
            arrays[f"labels_{k}"] = np.arange(200) % NODES
            arrays[f"points_{k}"] = arrays[f"centres_{k}"][arrays[f"labels_{k}"]] + rng.normal(size=(200, 3))
            arrays["background"] = rng.uniform(size=(10, 12, 10))
            arrays["background_affine"] = np.array(
                [[10, 0, 0, -45], [0, 10, 0, -55], [0, 0, 10, -45], [0, 0, 0, 1]]
            )

    def table(rows, columns):
        return pd.DataFrame(rows, columns=columns.split())

    return Results(
        results=table(tests, "tract test n statistic p p_fwer n_a n_b p_low p_high").assign(
            p_min=1 / (RESAMPLES + 1), resamples=RESAMPLES, exact=False
        ),
        parts=table(parts, "tract part p p_fwer"),
        nodes=pd.concat(nodes, ignore_index=True),
        qc=table(qc, "subject tract group included reason nodes_filled distance"),
        balance=table([("age", "", "61.0 (8.0)", "60.0 (8.0)", 0.125)], "variable level a b smd"),
        training=table(training, "tract step loss previous_node mean"),
        arrays=arrays,
        run={
            "format_version": FORMAT_VERSION,
            "command": "test" if parts else "baseline",
            "settings": {"group": "group", "covariates": ["age"], "blocks": None, "paired": None, "seed": 0},
            "seed": 0,
            "versions": {"neurosru": "1.2.3"},
            "inputs": {},
            "groups": list(groups),
            "tracts": list(tracts),
            "skipped": {},
            "oriented": images,
            "notes": [],
            "methods": METHODS,
        }
        | run,
    )


@pytest.fixture(scope="session")
def make_results():
    """Builds saved results with chosen p-values, so that every verdict can be put before the report."""
    return _results
