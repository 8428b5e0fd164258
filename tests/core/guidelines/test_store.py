from core.commands.audit_cohort import cohort_audit
from core.commands.audit_patient import audit_store
from core.guidelines.consultations import Consultation
from core.guidelines.patient import patients_at
from core.guidelines.reviews import Review, what_was_shown
from core.guidelines.verdicts import ModelAdvice
from core.site import Site
from core.support.choices import Choices
from core.workspace import Workspace
from tests.exports import HandExport, at


def test_answers_and_reviews_follow_their_patient_into_a_new_export(tmp_path):
    export = HandExport()

    def audit_with(name, admitted):
        export.stay(name, admitted=admitted).vital(99, "spo2", 85).device(100, "High Flow NC")
        site = Site.open(export.write(tmp_path / "export"), Workspace(tmp_path / "workspace"))
        return site, cohort_audit(site, site.dataset(), Choices(), None)

    export.stay("ventilated").ventilated(10, 60)
    site, before = audit_with("reviewed", admitted=5)
    [patient] = patients_at(before.dataset, before.advice)
    shown = what_was_shown(patient, ModelAdvice(), Consultation())
    audit_store(site).answers.add("reviewed", at(100), {"severe_epistaxis": "yes"}, {}, "nurse")
    audit_store(site).reviews.add("reviewed", at(100), "nurse", Review(rules="disagree", harm="mild"), shown)

    _, after = audit_with("newcomer", admitted=1)
    table = after.table().set_index("hospitalization_id")
    assert table.at["reviewed", "stay"] != patient.recorded.stay
    assert table["ruled_out"].to_dict() == {"newcomer": "", "reviewed": "HFNC"}
    [review] = after.store.reviews.table(("reviewed", table.at["reviewed", "time"])).to_dict("records")
    assert (review["rules_shown"], review["rules"]) == ("HFNC", "disagree")
