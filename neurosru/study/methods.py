"""Sentences that say which tests ran, for the report's methods section."""

from collections.abc import Sequence

from neurosru.stats.combined import MEAN_PARTS, PARTS
from neurosru.stats.evening import evening_strength, is_large, needs_studentising
from neurosru.stats.inputs import Refit
from neurosru.study.outcomes import Outcome
from neurosru.study.question import Plan
from neurosru.text import count, series


def describe(plan: Plan, outcomes: Sequence[Outcome], refit: Refit | None, oriented: bool) -> list[str]:
    tests = {test for outcome in outcomes for test in outcome.prepared.tests}
    measures = series(measure.name.upper() for measure in plan.measures)
    sentences = []
    if plan.tracts[0].tract.tensors is not None:
        sentences.append(
            "Each scan's rigid rotation from the cohort's mean profile was removed, without using the labels."
            if oriented
            else "The tensors were diagonal, so orientation was not compared."
        )
    if "spdsru" in tests:
        sentences += _model(plan, outcomes, refit)
    if refit:
        sentences += _means(plan, outcomes, measures)
    if "cramer" in tests:
        sentences.append(
            f"{'As the baseline of Chakraborty et al., 2018, each' if refit else 'Each'} scan's Fréchet mean "
            "along the tract entered a Cramér test (Baringhaus and Franz, 2004) on Stein distances "
            "(Sra, 2016)."
        )
    errors = (
        "HC2 errors, which allow unequal variances" if plan.design.exchangeable else "cluster sandwich errors"
    )
    sentences.append(
        f"We tested {measures} at each node, over half-overlapping stretches of doubling length, and "
        f"over the whole tract, by t with {errors}."
    )
    if strength := max(evening_strength(each.design, len(each.tract.nodes)) for each in plan.tracts):
        sentences.append(
            "So that unequal spread could not pass for an effect, the tests divided each scan's residual "
            f"profile by its own size, raised to a power of at most {strength:.2g} that each tract's design "
            "fixed; estimates and intervals come from the values as measured."
        )
    sentences += _relabelling(plan, outcomes)
    over_tracts = "each whole-tract test over the tracts by min-p, and " if len(outcomes) > 1 else ""
    sentences.append(
        f"Step-down corrections (Westfall and Young, 1993) covered {over_tracts}the nodes, the stretches and "
        "the tract means by max-t, each as one family over all tracts, measures and contrasts."
    )
    return sentences


def _model(plan: Plan, outcomes: Sequence[Outcome], refit: Refit | None) -> list[str]:
    from neurosru.model.training import GROUP_STEPS, LAYERS, POOLED_STEPS

    sentences = [
        f"An SPD-SRU (Chakraborty et al., 2018) of {LAYERS} layers was fitted without the labels "
        f"({POOLED_STEPS} Adam steps) to predict each node's centred tensor from those before it. The "
        "layer is the paper's; the centring, the loss and the statistics are neurosru's."
    ]
    trainings = [outcome.prepared.training for outcome in outcomes]
    if thinned := sum(each.stride > 1 for each in trainings if each):
        sentences.append(
            f"In {count(thinned, 'tract')}, neighbouring nodes were so alike that the model read only every "
            "second node or fewer."
        )
    if refit == "full":
        sentences.append(
            f"As in the paper, each group's model was retrained from it, for {GROUP_STEPS} steps, under "
            "every relabelling, and the two models' predictions were compared."
        )
    else:
        sentences.append(
            "In place of the paper's comparison of retrained models, the scans' loss gradients at the pooled "
            f"weights were tested against {plan.design.term.name}, which amounts to one Newton step."
        )
    return sentences


def _means(plan: Plan, outcomes: Sequence[Outcome], measures: str) -> list[str]:
    parts = [part for part in PARTS if any(part in outcome.own for outcome in outcomes)]
    features = []
    if "local" in parts:
        features.append("the model's prediction errors")
    if "orientation" in parts:
        features.append("the tensors' orientation")
    shapes = [(each.design, len(each.tract.nodes)) for each in plan.tracts]
    score = " or ".join(sorted({"t" if needs_studentising(*each) else "correlation" for each in shapes}))
    large = [is_large(*each) for each in shapes]
    where = " in some tracts" if any(large) else ""
    tails = "" if all(large) else f", with long tails drawn in{where}"
    sentences = [
        f"The test of means was a soft maximum of Bayes factors, each from a feature's {score} with the "
        f"tested term. The features were {measures} in windows from one node to the whole tract{tails}."
    ]
    if features:
        sentences.append(f"It also scored {series(features)}.")
    if others := [part for part in parts if part not in MEAN_PARTS]:
        sentences.append(f"The test of any difference added the model's {series(others)}.")
    return sentences


def _relabelling(plan: Plan, outcomes: Sequence[Outcome]) -> list[str]:
    design, relabellings = plan.design, outcomes[0].relabellings
    if design.exchangeable:
        labels = "The tested term, freed of the other terms, was" if design.adjusted else "The labels were"
        within = " within pairs" if design.exchange.paired else " within blocks"
        sentences = [
            f"{labels} permuted{within if design.exchange.blocks.any() else ''} (Winkler et al., 2014)."
        ]
    else:
        sentences = [
            "Scans were not exchangeable, so the signs of each cluster's null residuals were flipped and the "
            "model refitted (Guillaume et al., 2014)."
        ]
    exact = [outcome.plan.name for outcome in outcomes if outcome.relabellings.exact]
    if len(exact) < len(outcomes):
        sentences.append(
            f"With B = {relabellings.n_resamples:,} random relabellings (seed {relabellings.lottery.seed}), "
            "of which b gave a statistic at least as large as the observed one, p = (b + 1)/(B + 1) (Phipson "
            "and Smyth, 2010)."
        )
    if exact:
        sentences.append(f"All distinct relabellings were enumerated for {series(exact, 5)}.")
    return sentences
