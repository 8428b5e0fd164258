"""Infusions and boluses during the first ventilation."""

import numpy as np
import pyarrow as pa

from .charts import Charts
from .episode import Episode
from .rows import Array, each, every, merge, only, rows, stack, words


def infusions(episode: Episode) -> Charts:
    """Rate changes by drug. Sedation and pressors follow the illness down, some to a low rate that stays."""
    patients = episode.patients
    start = only(episode.ventilated, episode.start + 0.1)
    last = episode.charted_until - patients.between(0.3, 3)
    stay, hour = merge(episode.rounds(4, 8, last, start), each(start), each(only(episode.ventilated, episode.end)))
    running = hour < episode.end[stay] - 0.02
    acuity = episode.acuity(stay, hour)
    sedation = patients.sedation[stay] * acuity
    shock = patients.shock[stay] * (1.4 * acuity - 0.4).clip(0)
    awake = episode.in_trial(stay, hour)

    def some(share: float, low: float, high: float) -> Array:
        return (patients.chance(share) * patients.between(low, high))[stay]

    on_midazolam = patients.chance(0.12)[stay]
    on_phenylephrine = (patients.after_surgery & patients.chance(0.5))[stay]
    rates = {
        "propofol": ("mcg/kg/min", 5, ~on_midazolam * (32 * sedation + some(0.6, 5, 25) * ~awake)),
        "midazolam": ("mg/hour", 0.5, on_midazolam * 4 * sedation),
        "fentanyl": ("mcg/hour", 25, some(0.75, 0.6, 1.4) * (90 * sedation + some(0.55, 20, 60))),
        "norepinephrine": ("mcg/kg/min", 0.01, ~on_phenylephrine * (0.3 * shock + some(0.14, 0.02, 0.09))),
        "phenylephrine": ("mcg/kg/min", 0.1, on_phenylephrine * 3 * shock),
        "vasopressin": ("units/min", 0.01, 0.04 * (shock > 0.7)),
        "cisatracurium": ("mcg/kg/min", 0.5, 2.0 * (patients.paralysed[stay] & (acuity > 0.75))),
        "sodium chloride": ("mL/hour", 5, some(0.6, 10, 50) + some(0.5, 40, 90) * acuity),
    }
    return {
        drug: _titrations(drug, unit, stay, hour, running * np.round(np.round(rate / step) * step, 2))
        for drug, (unit, step, rate) in rates.items()
    }


def boluses(episode: Episode) -> pa.Table:
    patients = episode.patients
    start = only(episode.ventilated, episode.start)
    paralytic = np.round(patients.weight_kg / 10) * 10
    midway = start + patients.between(0.1, 0.99) * (episode.end - start)
    intubation, procedure = only(patients.chance(0.7), start), only(patients.chance(0.1) & ~patients.on_ward, midway)
    given = [_doses("rocuronium", "mg", *each(hour), paralytic) for hour in (intubation, procedure)]
    for drug, unit, dose, share in [
        ("fentanyl", "mcg", 25, 0.45),
        ("hydromorphone", "mg", 0.5, 0.25),
        ("midazolam", "mg", 1, 0.12),
        ("lorazepam", "mg", 1, 0.08),
    ]:
        first = only(patients.chance(share), start + patients.between(0.5, 5))
        stay, hour = every(patients.between(5, 14), first, episode.charted_until)
        given.append(_doses(drug, unit, stay, hour, dose * patients.random.integers(1, 3, len(stay))))
    return stack(given)


def _titrations(drug: str, unit: str, stay: Array, hour: Array, rate: Array) -> pa.Table:
    """Every stay's last rate is 0, so the row before a stay's first needs no special case."""
    before = np.roll(rate, 1)
    action = np.select([rate == 0, before == 0, rate != before], [0, 1, 2], 3)
    charted = (rate > 0) | (before > 0)
    actions = words(["stop", "start", "dose_change", "going"], action[charted])
    return _doses(drug, unit, stay[charted], hour[charted], rate[charted], actions)


def _doses(drug: str, unit: str, stay: Array, hour: Array, dose: Array, action: str | pa.Array = "given") -> pa.Table:
    return rows(
        stay,
        hour,
        med_order_id=f"{drug[:4]}-{unit.replace('/', '-')}".lower(),
        med_category=drug,
        med_route_category="iv",
        med_dose=dose.astype(float),
        med_dose_unit=unit,
        mar_action_category=action,
    )
