"""From out-of-fold predictions to the evidence and its verdict."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from ...metrics import Estimate
from ..advice import CONTROL, INDIFFERENT, TREAT, advise
from ..methods import METHODS
from ..sensitivity import GAMMAS, breakdown_gamma
from . import overlap, scores
from .results import Concordance, Evidence, EvidenceVerdict, Gates, Method, PolicyValue, Quarter, Ratio
from .scores import Rate, mean_of, policy_scores, standard_error
from .study import Study, enough_overlap

# Each fold is training data for the others, which can double the variance of a cross-fitted mean when there is nothing
# to find. A claim needs this many standard errors, 1.645 times the root of 2, to be false in under 5% even then.
CLAIM_ERRORS = 2.33
# The gain's upper limit is the lesser of two, so each may miss in only 2.5% of such runs: 1.96 times the root of 2.
_GAIN_ERRORS = 2.77
MIN_DEPARTURES = 30
MIN_CELL = 5
STAGES = ("stage0", "stage1", "model")
BASELINES = (*METHODS, "t_learner", "x_learner")


def summarise(study: Study, frame: pd.DataFrame, by_model: Sequence[np.ndarray] = ()) -> Evidence:
    """`frame` has this study's out-of-fold predictions, as from `assess`.

    If the model was learnt from these rows, `by_model` has each fold's model's effects for all of them.
    """
    held = _HeldOut(study, frame, by_model)
    policy, psi, kept = held.policy(), held.psi, held.kept
    classes = {
        "treat": held.advice == TREAT,
        "control": held.advice == CONTROL,
        "indifferent": kept & (held.advice == INDIFFERENT),
        "abstained": ~kept,
    }
    arms = {"treated": study.treated, "control": ~study.treated}
    ratios = held.enough and study.binary
    return Evidence(
        verdict=held.verdict(policy),
        arms=study.arms,
        n=len(study),
        patients=len(np.unique(study.groups)),
        binary=study.binary,
        higher_is_better=study.higher_is_better,
        delta=study.delta,
        control=overlap.arm(study, frame, False),
        treated=overlap.arm(study, frame, True),
        advised={name: int(rows.sum()) for name, rows in classes.items()},
        propensities=overlap.histogram(frame["propensity"], arms, np.linspace(0, 1, 21)),
        balance=overlap.balance(study, frame),
        effects=overlap.histogram(frame["effect"], classes, _effect_edges(frame["effect"], study.delta)),
        average_effect=mean_of((psi[1] - psi[0])[kept], study.groups[kept]) if held.enough else None,
        policy=policy,
        rate=held.rate(frame["effect"]),
        gates=held.gates(),
        concordance=held.concordance(),
        treatment_ratio=_ratio(psi[1][kept], psi[0][kept], study.groups[kept]) if ratios else None,
        policy_ratio=_ratio(held.followed, study.outcome, study.groups) if ratios else None,
        robust=held.robust(),
        methods=held.methods(),
    )


class _HeldOut:
    def __init__(self, study: Study, frame: pd.DataFrame, by_model: Sequence[np.ndarray]) -> None:
        self.study, self.frame = study, frame
        self.kept, self.advice = ~frame["abstained"].to_numpy(), frame["advice"].to_numpy()
        self.enough = enough_overlap(study, self.kept)
        self.psi = scores.aipw(study.treated, study.outcome, frame["propensity"], frame["mu0"], frame["mu1"])
        self.followed = self.following(self.advice)
        self.always = {arm: self.following(arm) for arm in (CONTROL, TREAT)}
        rivals = [self.following(self.advised(effect)) for effect in by_model]
        self.dependence = scores.fold_dependence(np.array(rivals), study.groups) if rivals else 0.0

    def advised(self, effect: np.ndarray | pd.Series) -> np.ndarray:
        return advise(self.study.harm * effect, self.frame["propensity"], self.study.delta)

    def following(self, advice: np.ndarray | int) -> np.ndarray:
        """Every policy leaves to usual care the patients on whom the data cannot speak, so none gains from them."""
        return policy_scores(np.where(self.kept, advice, INDIFFERENT), self.psi, self.study.outcome)

    def mean(self, values: np.ndarray) -> Estimate:
        return mean_of(values, self.study.groups)

    def of_model(self, comparator: np.ndarray | float = 0) -> Estimate:
        """The mean outcome under the model's advice, less the `comparator`'s."""
        return self.of_learnt(self.followed - comparator, self.dependence)

    def of_learnt(self, values: np.ndarray, dependence: float = np.inf) -> Estimate:
        """The mean of scores under advice that was learnt from the other folds. By default, assume the worst of them.

        A fold that by chance favours one arm leaves the others, which advise it, favouring the other. So advice that
        differs between folds often looks worse than it is, and the hopeful limit moves out, up to twice the variance.
        Errors the other way are left to `CLAIM_ERRORS`.
        """
        estimate = self.mean(values)
        variance = standard_error(estimate) ** 2
        reach = scores.Z * float(np.sqrt(variance + min(dependence, variance)))
        if self.study.higher_is_better:
            return replace(estimate, high=estimate.value + reach)
        return replace(estimate, low=estimate.value - reach)

    def policy(self) -> PolicyValue:
        # The gain over the better arm is the lesser of the two gains. Taking the lesser of each limit needs no guess at
        # which arm that is: the lower limit is above 0 only if both are. Either upper limit can miss, so each is wider.
        gains = [self.mean(self.study.harm * (single - self.followed)) for single in self.always.values()]
        limits = [(gain.value, gain.low, gain.value + _GAIN_ERRORS * standard_error(gain)) for gain in gains]
        value, low, high = np.min(limits, axis=0).tolist()
        # The gain over an arm comes from the patients not advised it. The spread of a few cannot rule out no gain.
        departures = (len(np.unique(self.study.groups[self.kept & (self.advice != arm)])) for arm in self.always)
        if min(departures) < MIN_DEPARTURES:
            low = min(low, 0)
        return PolicyValue(
            model=self.of_model(),
            usual=self.mean(self.study.outcome),
            all_treated=self.mean(self.always[TREAT]),
            all_control=self.mean(self.always[CONTROL]),
            against_usual=self.of_model(self.study.outcome),
            against_all_treated=self.of_model(self.always[TREAT]),
            against_all_control=self.of_model(self.always[CONTROL]),
            gain=Estimate(value + 0.0, low + 0.0, high + 0.0, len(self.study)),
        )

    def improves(self, change: Estimate, errors: float = CLAIM_ERRORS) -> bool:
        return self.enough and self.study.harm * change.value + errors * standard_error(change) < 0

    def verdict(self, policy: PolicyValue) -> EvidenceVerdict:
        change = self.mean(self.followed - self.study.outcome)
        benefit = self.improves(change)
        better = [arm for arm, single in self.always.items() if self.improves(self.mean(single - self.study.outcome))]
        return EvidenceVerdict(
            benefit=benefit,
            individualising=benefit and policy.gain.low > 0,
            better_single=min(better, key=lambda arm: self.study.harm * self.always[arm].mean(), default=None),
            borderline=not benefit and self.improves(change, scores.Z),
        )

    def rate(self, effect: pd.Series) -> Rate | None:
        if not self.enough:
            return None
        kept, harm = self.kept, self.study.harm
        priority = scores.percentiles(-harm * effect[kept], self.frame["fold"][kept])
        return scores.rate(harm * (self.psi[0] - self.psi[1])[kept], priority, self.study.groups[kept])

    def gates(self) -> Gates | None:
        if not self.enough:
            return None
        predicted, groups = self.frame["effect"].to_numpy()[self.kept], self.study.groups[self.kept]
        observed = (self.psi[1] - self.psi[0])[self.kept]
        place = (4 * scores.percentiles(predicted, self.frame["fold"][self.kept])).astype(int)
        if np.bincount(place, minlength=4).min() < MIN_CELL:
            return None
        quarters = [
            Quarter(predicted=predicted[rows].mean(), observed=mean_of(observed[rows], groups[rows]))
            for rows in (place == quarter for quarter in range(4))
        ]
        first, last = quarters[0].observed, quarters[-1].observed
        error = np.hypot(standard_error(first), standard_error(last))
        return Gates(quarters=quarters, spread=scores.interval(last.value - first.value, error, first.n + last.n))

    def concordance(self) -> list[Concordance]:
        study, frame = self.study, self.frame
        outcomes = {"outcome": (study.outcome, (frame["mu0"] + frame["mu1"]) / 2)} if study.binary else {}
        for name, values in study.other_outcomes.astype(float).items():
            outcomes[str(name)] = (values.to_numpy(), frame[f"risk_{name}"])
        return [
            self._concordance(name, arm, *outcome) for name, outcome in outcomes.items() for arm in (TREAT, CONTROL)
        ]

    def _concordance(self, name: str, arm: int, outcome: np.ndarray, risk: pd.Series) -> Concordance:
        """Adjusted for two out-of-fold summaries of the covariates: the propensity and the outcome's risk."""
        rows = (self.advice == arm) & ~np.isnan(outcome) & risk.notna().to_numpy()
        matched, event = self.study.treated[rows] == arm, outcome[rows] == 1
        cells = np.bincount(2 * matched + event, minlength=4).tolist()
        odds = None
        if min(cells) >= MIN_CELL:
            summaries = np.clip(np.column_stack([self.frame["propensity"], risk])[rows], 1e-4, 1 - 1e-4)
            estimate = scores.odds_ratio(matched, event, np.log(summaries / (1 - summaries)), self.study.groups[rows])
            odds = _with_e_values(estimate, common_odds=event.mean() > scores.COMMON_OUTCOME)
        return Concordance(
            outcome=name,
            arm=arm,
            matched=cells[2] + cells[3],
            matched_events=cells[3],
            unmatched=cells[0] + cells[1],
            unmatched_events=cells[1],
            odds=odds,
        )

    def robust(self) -> dict[float, int]:
        if not self.study.binary:
            return {}
        advised = self.frame[self.advice != INDIFFERENT]
        breakdown = breakdown_gamma(advised["y1"], advised["y0"], advised["propensity"])
        return {gamma: int((breakdown > gamma).sum()) for gamma in GAMMAS}

    def methods(self) -> list[Method]:
        study, frame = self.study, self.frame
        frame = frame.assign(effect_model=frame["effect"], fitted_model=frame["y1"].where(study.treated, frame["y0"]))
        names = [name for name in (*STAGES, *BASELINES) if f"effect_{name}" in frame]
        losses = {name: self._loss(frame[f"fitted_{name}"].to_numpy()) for name in names if f"fitted_{name}" in frame}
        earlier = {stage: before for before, stage in pairwise(STAGES) if before in losses}
        methods = []
        for name in names:
            effect = frame[f"effect_{name}"]
            followed = self.following(self.advised(effect))
            ranking = self.rate(effect)
            methods.append(
                Method(
                    name=name,
                    against_usual=self.of_model(study.outcome)
                    if name == "model"
                    else self.of_learnt(followed - study.outcome),
                    behind=None if name == "model" else self.mean(followed - self.followed),
                    autoc=ranking.autoc if ranking else None,
                    loss=self.mean(losses[name]) if name in losses else None,
                    loss_change=self.mean(losses[name] - losses[earlier[name]]) if name in earlier else None,
                )
            )
        for name, single in (("all_treated", self.always[TREAT]), ("all_control", self.always[CONTROL])):
            ahead = self.of_model(single)
            behind = Estimate(0 - ahead.value, 0 - ahead.high, 0 - ahead.low, ahead.n)
            methods.append(Method(name=name, against_usual=self.mean(single - study.outcome), behind=behind))
        return methods

    def _loss(self, fitted: np.ndarray) -> np.ndarray:
        error = self.study.outcome - fitted
        return -np.log(np.maximum(1 - np.abs(error), 1e-6)) if self.study.binary else error**2


def _ratio(above: np.ndarray, below: np.ndarray, groups: np.ndarray) -> Ratio | None:
    estimate = scores.risk_ratio(above, below, groups)
    return _with_e_values(estimate) if estimate else None


def _with_e_values(estimate: Estimate, *, common_odds: bool = False) -> Ratio:
    value, limit = scores.e_values(estimate, common_odds=common_odds)
    return Ratio(estimate=estimate, e_value=value, e_value_of_limit=limit)


def _effect_edges(effect: pd.Series, delta: float) -> np.ndarray:
    """Some 24 bins about 0, whose width is `delta` times a power of 2, so that they give away no patient's value."""
    reach = max(np.quantile(effect.abs(), 0.99), 2 * delta)
    width = delta * 2 ** np.round(np.log2(reach / 12 / delta))
    bins = np.ceil(reach / width)
    return width * np.arange(-bins, bins + 1)
