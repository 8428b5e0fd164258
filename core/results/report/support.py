"""The report's chapters on respiratory support."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...support.cohort import SupportCohort, about_absent
from ...support.covariates import COVARIATES
from ...support.criteria import EXTENSION
from ...support.evidence import Evidence, shortfall
from ..disclosure.small_counts import SMALL
from ..figures.cohort import flow_chart
from ..figures.guidelines import audit_charts
from ..figures.support_evidence import evidence_charts
from ..support.sections import sections
from ..support.verdict import ASSUMPTION, capital, headline
from ..tables import Count, Row, Section, Table, no_section
from .contents import Part

SUPPORT_OUTLINE = {
    "Respiratory support: does following the model help?": tuple(
        f"support_{name}"
        for name in (
            *("verdict", "flow", "arms", "overlap", "balance", "advice", "effects", "policy", "rate", "curve", "gates"),
            *("concordance", "e_values", "robustness", "baselines", "stages", "elsewhere"),
        )
    ),
    "NIV or HFNC: the guidelines": tuple(
        f"audit_{name}" for name in ("agreement", "verdicts", "situations", "outcomes", "reviews")
    ),
}
"""A part is left out if the data cannot give even the first of its chapter."""


@dataclass(frozen=True)
class Support:
    """There is no `evidence` if the cohort is too small. `exports` is that from second exports.

    Unless `exact`, the parts may leave the hospital, and `audit` must be safe already.
    """

    cohort: SupportCohort
    evidence: Evidence | None
    exports: Sequence[Evidence]
    audit: Mapping[str, Section]
    exact: bool = False

    @property
    def finding(self) -> str:
        if not self.evidence:
            return "Too few patients to compare the two."
        return f"{headline(self.evidence).text} Model: {self.cohort.choices.method_label.name}."

    def parts(self) -> dict[str, Part]:
        found = {"support_verdict": self._verdict(), "support_flow": self._flow()}
        charts = {}
        if self.evidence:
            found |= evidence_sections(self.evidence, self.cohort.choices.outcome_label, self.exports, self.exact)
            charts = {name: [chart] for name, chart in evidence_charts(self.evidence, found).items()}
        if (steps := found["support_flow"].table).rows:
            charts["support_flow"] = [flow_chart(steps)]
        parts = {name: Part(name, section, charts.get(name, ())) for name, section in found.items()}
        return parts | audit_parts(self.audit)

    def _verdict(self) -> Section:
        if not self.evidence:
            return no_section("The evidence", f"Too few patients. {shortfall(self.cohort.study)}")
        said, choices = headline(self.evidence), self.cohort.choices
        findings = {} if 0 < self.evidence.recommended < SMALL and not self.exact else said.findings
        lines = {"Cohort": f"{choices.cohort_title}.", "Model": choices.method_label.definition, **findings}
        rows: list[Row] = [{"Question": name, "Finding": text} for name, text in lines.items()]
        return Section(Table(said.short, ASSUMPTION, rows), said.text, [EXTENSION] * self.cohort.choices.is_extension)

    def _flow(self) -> Section:
        flow, title, entry = self.cohort.flow, "Who was studied", self.cohort.choices.entry
        if flow.started < SMALL and not self.exact:
            return no_section(title, f"Under {SMALL} stays {entry}.")
        steps = {capital(entry): flow.started}
        steps |= {f"Left out: {step.text}": step.stays for step in flow.exclusions if step.stays}
        rows: list[Row] = [
            {"Step": name, "Stays": Count(n)} for name, n in (steps | {"Included": flow.included}).items()
        ]
        table = Table(title, "Counts are rounded, so the steps need not add up." * (not self.exact), rows)
        return Section(table if self.exact else table.safe(), remarks=about_absent(self.cohort.absent))


def evidence_sections(evidence: Evidence, outcome: str, exports: Sequence[Evidence], exact: bool) -> dict[str, Section]:
    """Make the tables of the `evidence` on the `outcome` so labelled. Second `exports` are numbered, not named."""
    labels = {name: covariate.label for name, covariate in COVARIATES.items()}
    numbered = {f"Second export {place}": one for place, one in enumerate(exports, 1)}
    return sections(evidence, outcome, labels, numbered, shareable=not exact)


def audit_parts(audit: Mapping[str, Section]) -> dict[str, Part]:
    """Give the sections of a guideline audit with their figures, by name."""
    charts = audit_charts(audit)
    return {name: Part(name, section, charts.get(name, ())) for name, section in audit.items()}
