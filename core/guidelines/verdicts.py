"""The model, the rules and the language model compared, and what of them may be shown as advice."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from .case import Advice
from .catalogue import CONDITIONS
from .engine import Alignment, Ruling, Verdict

MODES = ("NIV", "HFNC")
SOURCES = {"model": "Model", "rules": "Guideline rules", "llm": "Language model"}


@dataclass(frozen=True)
class ModelAdvice:
    """`choice` is None if there is no model for this patient, and "indifferent" if it abstains or is unproven."""

    choice: Advice | None = None
    summary: str = ""
    reasons: tuple[str, ...] = ()


@dataclass(frozen=True)
class ShownAdvice:
    """`mode` is the one that may be advised. If the advice is `withheld` for a contraindication, `why` names it."""

    mode: str | None
    withheld: bool = False
    why: str = ""


@dataclass(frozen=True)
class Alert:
    kind: Literal["contraindication", "danger", "disagreement", "difference"]
    title: str
    text: str


def shown_advice(choice: str | None, ruling: Ruling) -> ShownAdvice:
    """For the model's choice, or the language model's, whose "either" advises both modes."""
    advised = [mode for mode in MODES if choice in (mode, "either")]
    if reasons := [why for mode in advised if (why := why_ruled_out(mode, ruling))]:
        return ShownAdvice(None, True, " ".join(reasons))
    return ShownAdvice(choice if choice in MODES else None)


def why_ruled_out(mode: str, ruling: Ruling) -> str:
    causes = ruling.ruled_out_by(mode)
    return f"{mode} is contraindicated: {_labels(causes)}." if causes else ""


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


def alerts(choice: Advice | None, ruling: Ruling, llm: Verdict | None) -> list[Alert]:
    """The gravest first. A difference is a disagreement in which one side merely has no preference."""
    found = []
    if blocked := [mode for mode in MODES if ruling.ruled_out_by(mode)]:
        title = f"{' and '.join(blocked)} {'are' if len(blocked) > 1 else 'is'} contraindicated"
        causes = dict.fromkeys(cause for mode in blocked for cause in ruling.ruled_out_by(mode))
        text = f"{'; '.join(CONDITIONS[cause].label for cause in causes)}."
        for source, advised in (("model", choice), ("language model", llm and llm.preferred)):
            text += f" The {source}'s advice is withheld." * shown_advice(advised, ruling).withheld
        found.append(Alert("contraindication", title, text))
    cautions = [name for name in ruling.contraindications if "niv_caution" in CONDITIONS[name].effects]
    if ruling.warnings:
        found.append(Alert("danger", "A clinician must decide", " ".join(f"{line}." for line in ruling.warnings)))
    elif cautions and "NIV" not in blocked and "NIV" in (choice, llm and llm.preferred):
        found.append(Alert("danger", "NIV needs caution", f"{_labels(cautions).capitalize()}."))
    return found + sorted(_disagreements(choice, ruling, llm), key=lambda alert: alert.kind == "difference")


def _disagreements(choice: Advice | None, ruling: Ruling, llm: Verdict | None) -> list[Alert]:
    """Advice that is withheld is not repeated here."""
    rules, found = ruling.verdict, []
    choice = None if shown_advice(choice, ruling).withheld else choice
    llm = None if llm and shown_advice(llm.preferred, ruling).withheld else llm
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
    labels = (CONDITIONS[name].label for name in names)
    return "; ".join(label[0].lower() + label[1:] for label in labels)
