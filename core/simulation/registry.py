"""What the hospital's offices record: people, admissions, beds, code status and diagnoses."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .calendar import Calendar
from .course import ANOTHER_HOSPITAL, DISPOSITIONS, HOSPICE, Course
from .patients import CONDITIONS
from .rows import Array, each, only, pick, rows, stack, words

_HOSPITALS = ("North", "Central", "Lakeside")
_UNITS = (
    ("MICU", "icu", "medical_icu"),
    ("SICU", "icu", "surgical_icu"),
    ("Neuro ICU", "icu", "mixed_neuro_icu"),
    ("Emergency", "ed", None),
    ("Operating Room", "procedural", None),
    ("Ward", "ward", None),
)
_MICU, _SICU, _NEURO_ICU, _EMERGENCY, _THEATRE, _WARD = range(len(_UNITS))
_TREES = ("Alder", "Birch", "Cedar", "Elm", "Fir", "Larch", "Maple", "Oak", "Pine", "Spruce", "Walnut", "Yew")
_RACES = {
    "White": 0.68,
    "Black or African American": 0.11,
    "Asian": 0.075,
    "American Indian or Alaska Native": 0.03,
    "Native Hawaiian or Other Pacific Islander": 0.015,
    "Other": 0.05,
    "Unknown": 0.04,
}
_BOTH_IDS = ("patient_id", "hospitalization_id")


class Registry:
    def __init__(self, course: Course, calendar: Calendar) -> None:
        self.course, self.calendar = course, calendar
        self.episode = course.episode
        self.patients = patients = course.episode.patients
        self.hospital = patients.random.choice(len(_HOSPITALS), patients.size, p=[0.45, 0.35, 0.2])
        self.icu = np.select(
            [patients.has["stroke"] | patients.has["brain_injury"], patients.after_surgery | patients.chance(0.25)],
            [_NEURO_ICU, _SICU],
            _MICU,
        )

    def tables(self, other_problems: pa.Table) -> dict[str, pa.Table]:
        export = self.calendar.export
        billed, listed = self._diagnoses()
        return {
            "clif_patient": self._patient(),
            "clif_hospitalization": export(self._hospitalization(), "admission_dttm", _BOTH_IDS),
            "clif_adt": export(self._adt(), "in_dttm"),
            "clif_code_status": export(self._code_status(), "start_dttm", ("patient_id",)),
            "clif_hospital_diagnosis": export(billed, None),
            "clif_patient_diagnosis": export(stack([listed, other_problems]), "start_dttm", _BOTH_IDS),
            "roster": export(self._roster(), None),
        }

    def _patient(self) -> pa.Table:
        patients, calendar = self.patients, self.calendar
        stay, death = each(self.course.death)
        date_only = patients.chance(0.3) & (death <= calendar.now)
        table = pa.table(
            {
                "patient_id": calendar.patient_ids,
                "sex_category": words(["Female", "Male"], patients.male),
                "race_category": pick(patients.random, _RACES, patients.size),
                "ethnicity_category": pick(
                    patients.random, {"Non-Hispanic": 0.86, "Hispanic": 0.095, "Unknown": 0.045}, patients.size
                ),
                "death_dttm": calendar.timestamps(stay, np.where(date_only, np.floor(death / 24) * 24, death)),
            }
        )
        # Only a patient's last stay knows of their death.
        returned = np.isin(stay, calendar.person[calendar.person != stay])
        return table.filter(~returned).sort_by("patient_id")

    def _admissions(self) -> tuple[Array, Array]:
        """The stay and hour of every admission: first ones, then arrivals from a sister hospital (mostly NaN)."""
        stay = np.tile(np.arange(self.patients.size), 2)
        return stay, np.concatenate([self.episode.admission, self.calendar.arrival])

    def _hospitalization(self) -> pa.Table:
        course, calendar, patients = self.course, self.calendar, self.patients
        stay, admission = self._admissions()
        discharge = np.concatenate([np.fmin(calendar.transfer, course.discharge), course.discharge])
        disposition = np.where(discharge < course.discharge[stay], ANOTHER_HOSPITAL, course.disposition[stay])
        disposition[discharge > calendar.now[stay]] = len(DISPOSITIONS)
        arrived_by = np.concatenate([patients.after_surgery, np.full(patients.size, 2)])
        return rows(
            stay,
            admission,
            discharge_dttm=discharge,
            age_at_admission=patients.age[stay],
            admission_type_category=words(["ed", "elective", "osh"], arrived_by),
            discharge_category=words([*DISPOSITIONS, "Still Admitted"], disposition),
            is_simulated=True,
        )

    def _adt(self) -> pa.Table:
        course, episode, patients, calendar = self.course, self.episode, self.patients, self.calendar
        to_icu = episode.start + np.minimum(patients.between(0.5, 3), (episode.end - episode.start) / 2)
        to_ward = course.off + patients.between(20, 60)
        left_icu = ~(course.failure < to_ward + 1) & ~patients.on_ward
        moves = [
            (episode.admission, np.where(patients.after_surgery, _THEATRE, _EMERGENCY)),
            (np.fmin(to_icu, episode.support_start + 2), self.icu),
            (calendar.arrival, self.icu),
            (only(left_icu, to_ward), _WARD),
            (
                only(left_icu | course.for_procedure, course.reintubation - 0.3),
                np.where(course.for_procedure, _THEATRE, self.icu),
            ),
            (only(course.for_procedure, course.reintubation + 1.5), self.icu),
            (course.second_end + 24, _WARD),
        ]
        tables, leaves = [], course.discharge
        for hour, place in reversed(moves):
            stay, hour = each(only(hour < leaves, hour))
            unit = np.broadcast_to(place, stay.shape)
            moved = hour > calendar.transfer
            hospital = (self.hospital + moved) % len(_HOSPITALS)
            names, categories, types = (words(column, unit) for column in zip(*_UNITS, strict=True))
            tables.append(
                rows(
                    stay,
                    hour,
                    out_dttm=np.where(moved, leaves, np.fmin(leaves, calendar.transfer)),
                    hospital_id=words(_HOSPITALS, hospital),
                    hospital_type=words(["academic", "academic", "community"], hospital),
                    location_name=pc.binary_join_element_wise(words(_HOSPITALS, hospital), names, " "),
                    location_category=categories,
                    location_type=types,
                )
            )
            leaves = np.fmin(hour, leaves)
        return stack(tables)

    def _code_status(self) -> pa.Table:
        course, episode, patients = self.course, self.episode, self.patients
        comfort = patients.comfort_care & episode.ventilated
        limited = patients.chance(0.03) & ~patients.on_ward & ~comfort
        # Failing makes a later limit likelier, which is why excluding such patients understates risk.
        limits_later = patients.chance(np.where(course.failed, 0.05, 0.02)) | (course.disposition == HOSPICE)
        later = np.fmax(course.off, course.failure) + patients.between(1, 25)
        notice = np.minimum(patients.between(3, 9), (episode.charted_until - episode.start) / 2)
        changes = {
            "Full": only(patients.chance(0.92) | patients.on_ward, episode.admission + 0.2),
            "DNR": only(limited, episode.start + 0.3 * (episode.end - episode.start)),
            "AND": only(comfort, episode.charted_until - notice),
            "DNR/DNI": only(limits_later & ~comfort & ~patients.on_ward & (later < course.discharge), later),
        }
        return stack([rows(*each(hour), code_status_category=status) for status, hour in changes.items()])

    def _diagnoses(self) -> tuple[pa.Table, pa.Table]:
        """The bill, coded at discharge and without dots, and the dated problem list. Both record a reintubation."""
        course, episode, patients = self.course, self.episode, self.patients
        billed, listed = [], []

        def add(code: pa.Array, on_bill: Array, noted: Array, on_admission: bool) -> None:
            common = {"diagnosis_code_format": "ICD10CM"}
            stay, discharge = each(only(on_bill, course.discharge))
            dotless = pc.replace_substring(code, ".", "")
            billed.append(rows(stay, discharge, diagnosis_code=dotless, poa_present=int(on_admission), **common))
            resolved = np.full(patients.size, np.nan)
            listed.append(
                rows(stay, noted, end_dttm=resolved, diagnosis_code=code, source_type="problem_list", **common)
            )

        for conditions in CONDITIONS.values():
            for name, condition in conditions.items():
                variant = patients.random.integers(len(condition["codes"]), size=patients.size)[patients.person]
                noted = only(patients.listed[name], episode.admission + 0.25)
                add(words(condition["codes"], variant), patients.has[name], noted, on_admission=True)
        relapse = only(~course.for_procedure & patients.chance(0.7), course.reintubation + 1)
        add(pa.repeat("J96.01", patients.size), ~np.isnan(relapse), relapse, on_admission=False)
        return stack(billed), stack(listed)

    def _roster(self) -> pa.Table:
        stay, admission = self._admissions()
        person = self.calendar.number[self.calendar.person[stay]].tolist()
        return rows(
            stay,
            admission,
            name=[f"Sim Patient {_TREES[number % len(_TREES)]}-{number // len(_TREES) + 1}" for number in person],
            mrn=[f"SIM{number + 1:07}" for number in person],
            bed=[f"{number + 1:02}" for number in (stay * 7 % 32).tolist()],
        )
