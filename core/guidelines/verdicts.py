"""The model, the rules and the language model compared, and what of them may be shown as advice."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from .case import Advice
from .catalogue import CONDITIONS
from .engine import Alignment, Ruling, Verdict

MODES = ("NIV", "HFNC")
SOURCES = {"model": "Model", "rules": "Guideline rules", "llm": "Language model"}


@dataclass(frozen=True)
class ModelAdvice:
    """`choice` is None if there is no model for this patient, and "indifferent" if it abstains or is unproven.

    `label` is the headline where it advises no mode, such as "Abstains".
    """

    choice: Advice | None = None
    summary: str = ""
    reasons: tuple[str, ...] = ()
    label: str = ""


@dataclass(frozen=True)
class ShownAdvice:
    """`mode` is the one that may be advised. If the advice is `withheld` for a contraindication, `why` names it."""

    mode: str | None
    withheld: bool = False
    why: str = ""


@dataclass(frozen=True)
class Alert:
    kind: Literal["contraindication", "suspicion", "danger", "disagreement", "difference"]
    title: str
    text: str


def shown_advice(choice: str | None, ruling: Ruling, suspected: Sequence[str] = ()) -> ShownAdvice:
    """For the model's choice, or the language model's, whose "either" advises both modes.

    A contraindication that is only `suspected` withholds the advice too, until a clinician has answered.
    """
    for alert in _contraindications([mode for mode in MODES if choice in (mode, "either")], ruling, suspected):
        return ShownAdvice(None, True, f"{alert.title}: {alert.text[0].lower()}{alert.text[1:]}")
    return ShownAdvice(choice if choice in MODES else None)


def forbidding(mode: str, conditions: Iterable[str]) -> list[str]:
    """Those of the conditions that rule out "NIV" or "HFNC"."""
    return [name for name in conditions if {"stop", f"blocks_{mode.lower()}"} & set(CONDITIONS[name].effects)]


def choice_of(verdict: Verdict) -> Advice | None:
    """None if it leaves the choice to a clinician."""
    choices: dict[str, Advice] = {"NIV": "NIV", "HFNC": "HFNC", "either": "indifferent"}
    return choices.get(verdict.preferred)


def between(first: Verdict, second: Verdict) -> Alignment:
    """Two verdicts are in line if each one's choice is with the other, and no mode gets both a yes and a no."""
    found = {first.alignment(choice_of(second)), second.alignment(choice_of(first))}
    if "not_aligned" in found or {"yes", "no"} in ({first.niv, second.niv}, {first.hfnc, second.hfnc}):
        return "not_aligned"
    return "aligned" if found == {"aligned"} else "undetermined"


def headline(verdict: Verdict) -> str:
    if verdict.preferred != "clinician_review":
        return "NIV or HFNC" if verdict.preferred == "either" else verdict.preferred
    if "insufficient_data" in (verdict.niv, verdict.hfnc):
        return "Not enough data"
    return "Neither" if verdict.niv == verdict.hfnc == "no" else "Clinician to decide"


def in_brief(verdict: Verdict) -> str:
    """The headline, for the middle of a sentence, with what is said of the modes if the choice is a clinician's."""
    said = headline(verdict)
    if verdict.preferred != "clinician_review":
        return said
    answers = dict(zip(MODES, (verdict.niv, verdict.hfnc), strict=True))
    leanings = [f"{mode} suggested" for mode in MODES if answers[mode] == "yes"]
    leanings += [f"not {mode}" for mode in MODES if answers[mode] == "no" and said != "Neither"]
    return ", ".join([*leanings[:1], said.lower()])


def alerts(choice: Advice | None, ruling: Ruling, llm: Verdict | None, suspected: Sequence[str] = ()) -> list[Alert]:
    """The gravest first. A difference is a disagreement in which one side merely has no preference."""
    found = list(_contraindications(MODES, ruling, suspected))
    # Advice that is withheld is not repeated as one side of a disagreement.
    if shown_advice(choice, ruling, suspected).withheld:
        choice, found[-1] = None, replace(found[-1], text=f"{found[-1].text} The model's advice is withheld.")
    if llm and shown_advice(llm.preferred, ruling, suspected).withheld:
        llm, found[-1] = None, replace(found[-1], text=f"{found[-1].text} The language model's advice is withheld.")
    cautions = [name for name in ruling.contraindications if "niv_caution" in CONDITIONS[name].effects]
    if ruling.warnings:
        found.append(Alert("danger", "A clinician must decide", " ".join(f"{line}." for line in ruling.warnings)))
    elif cautions and "NIV" in (choice, llm and llm.preferred):
        found.append(Alert("danger", "NIV needs caution", _labels(cautions)))
    return found + sorted(_disagreements(choice, ruling.verdict, llm), key=lambda alert: alert.kind == "difference")


def _contraindications(modes: Sequence[str], ruling: Ruling, suspected: Sequence[str]) -> Iterator[Alert]:
    certain = [mode for mode in modes if ruling.ruled_out_by(mode)]
    if certain:
        title = f"{' and '.join(certain)} {'are' if len(certain) > 1 else 'is'} contraindicated"
        yield Alert("contraindication", title, _labels(name for mode in certain for name in ruling.ruled_out_by(mode)))
    if possible := [mode for mode in modes if mode not in certain and forbidding(mode, suspected)]:
        causes = _labels(name for mode in possible for name in forbidding(mode, suspected))
        text = f"{causes[:-1]}, which the records suggest and nobody has checked."
        yield Alert("suspicion", f"{' and '.join(possible)} may be contraindicated", text)


def _disagreements(choice: Advice | None, rules: Verdict, llm: Verdict | None) -> list[Alert]:
    found = []
    others = {"guideline rules": (rules, "say"), "language model": (llm, "says")}
    for name, (verdict, says) in others.items():
        if verdict and verdict.alignment(choice) == "not_aligned":
            stance = f"the {name} {says} {_stance(verdict)}"
            if choice == "indifferent":
                found.append(
                    Alert("difference", f"The model and the {name} differ", f"The model has no preference; {stance}.")
                )
            else:
                found.append(
                    Alert(
                        "disagreement", f"The model and the {name} disagree", f"The model favours {choice}; {stance}."
                    )
                )
    if llm and between(rules, llm) == "not_aligned":
        text = f"The rules say {_stance(rules)}; the language model says {_stance(llm)}."
        found.append(Alert("disagreement", "The guideline rules and the language model disagree", text))
    return found


def _stance(verdict: Verdict) -> str:
    if verdict.preferred != "clinician_review":
        return headline(verdict)
    answers = dict(zip(MODES, (verdict.niv, verdict.hfnc), strict=True))
    if refused := [mode for mode in MODES if answers[mode] == "no"]:
        return "neither mode" if len(refused) > 1 else f"not {refused[0]}"
    return "that a clinician should decide"


def _labels(names: Iterable[str]) -> str:
    return f"{'; '.join(dict.fromkeys(CONDITIONS[name].label for name in names))}."
