"""Sentences that say which tests ran, for the report's methods section."""

import pandas as pd

from neurosru.report.wording import group_names
from neurosru.stats.parts import PARTS
from neurosru.study.plan import Plan
from neurosru.study.settings import Settings
from neurosru.text import count, series


def describe(plan: Plan, settings: Settings, tables: dict[str, pd.DataFrame], *, oriented: bool) -> list[str]:
    sample, tracts, modelled = plan.sample, plan.tracts, len(tables["training"]) > 0
    a, b = group_names({"groups": sample.levels, "settings": {"group": settings.group}})
    sizes = sorted({len(tract.nodes) for tract in tracts})
    return [
        f"We compared {a} (n = {sample.first.sum()}) with {b} (n = {(~sample.first).sum()}) along "
        f"{count(len(tracts), 'tract')} of {sizes[0]}{f' to {sizes[-1]}' if len(sizes) > 1 else ''} nodes.",
        "Each subject's rigid rotation from the cohort's mean profile was removed, without using the labels."
        if oriented
        else "The tensors were diagonal, so orientation was not compared.",
        *(_model(settings, tables) if modelled else []),
        f"{'As a baseline, each' if modelled else 'Each'} subject's Fréchet mean along the tract entered a "
        "Cramér test on Stein distances.",
        "FA, MD, AD and RD were compared at each node with a t statistic that allows unequal variances.",
        *_relabelling(plan, settings),
        *(["Each test was corrected over the tracts by the min-p method."] if len(tracts) > 1 else []),
        "The node-wise tests were corrected over all tracts, nodes and measures by the max-t method.",
    ]


def _model(settings: Settings, tables: dict[str, pd.DataFrame]) -> list[str]:
    from neurosru.model.training import GROUP_STEPS, LAYERS, POOLED_STEPS

    parts = [part for part in PARTS if part in set(tables["parts"]["part"])] or ["none"]
    thinned = tables["training"].query("stride > 1")["tract"].nunique()
    groups = (
        f"retrained from it for {GROUP_STEPS} steps under every relabelling"
        if settings.refit == "full"
        else "one Newton step from it"
    )
    return [
        f"An SPD-SRU of {LAYERS} layers was fitted to all subjects ({POOLED_STEPS} Adam steps) to predict "
        "each node's centred tensor from those before it, under squared Stein distance.",
        *[
            f"In {count(thinned, 'tract')}, neighbouring nodes were so alike that the model read only "
            "every second node or fewer."
        ]
        * (thinned > 0),
        f"Each group's recurrent weights were {groups}.",
        f"The distance between the groups' models was a soft maximum of contrasts in the parts "
        f"{series(parts)}; the test of mean tensors leaves out weights and roughness.",
    ]


def _relabelling(plan: Plan, settings: Settings) -> list[str]:
    terms = [*plan.sample.covariates.columns, *filter(None, [settings.blocks])]
    within = (
        " within pairs" if settings.paired else f" within blocks of {settings.blocks}" * bool(settings.blocks)
    )
    exact = [tract.name for tract in plan.tracts if tract.own.exact]
    sentences = [f"The effects of {series(terms)} were regressed out."] if terms else []
    sentences.append(
        f"The {'residualised group regressor was' if terms else 'group labels were'} permuted{within}."
    )
    if len(exact) < len(plan.tracts):
        sentences.append(
            f"With B = {settings.permutations:,} random relabellings (seed {settings.seed}), of which b "
            "gave a statistic at least as large as the observed one, p = (b + 1)/(B + 1)."
        )
    if exact:
        sentences.append(f"All distinct relabellings were enumerated for {series(exact, 5)}.")
    return sentences
