"""Label Studio's JSON, to and from the lines of our own exports, and the labelling configuration that goes with it."""

import json
from collections.abc import Iterator, Sequence
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ...errors import UserError
from ...workspace import digest
from ..files import Fields
from ..labelled import finding_names, parse_labels, plain
from ..schema import CANNOT_TELL, FINDINGS
from .guide import guide, with_implied
from .saves import Save

_PHRASES = {
    plain(phrase): (name, value) for name, finding in FINDINGS.items() for value, phrase in finding.phrases.items()
}
_OURS = "offvent"


def labelling_config() -> str:
    """With the keys of our own page."""
    view = Element("View")
    note = SubElement(view, "View", style="position: sticky; top: 0; z-index: 1; background: Canvas")
    evidence = SubElement(note, "Labels", name="evidence", toName="text")
    SubElement(note, "Text", name="text", value="$text")
    for name, finding in FINDINGS.items():
        SubElement(evidence, "Label", value=name)
        SubElement(view, "Header", value=finding.title, size="5")
        choices = SubElement(view, "Choices", name=name, toName="text", choice="single", showInline="true")
        for value, (key, _, meaning) in guide()["findings"][name].items():
            SubElement(choices, "Choice", value=value, hint=meaning, hotkey=key)
        SubElement(choices, "Choice", value=CANNOT_TELL)
    SubElement(SubElement(view, "Choices", name="flag", toName="text"), "Choice", value="flagged")
    SubElement(view, "TextArea", name="comment", toName="text", placeholder="Comment", maxSubmissions="1")
    indent(view)
    return tostring(view, encoding="unicode") + "\n"


def task(line: Fields, latest: Sequence[Save]) -> Fields:
    """Label Studio gives imported annotations new authors and times, but keeps `data`, so the history goes there."""
    shown = [save for save in latest if save.status != "cleared"]
    ours = {name: line[name] for name in ("history", "project")} | {"shown": [save.id for save in shown]}
    data = {"text": line["text"], "note_id": line["id"], "split": line["split"], "sample_weight": line["sample_weight"]}
    annotations = [
        {
            "result": list(_results(save, line["text"])),
            "was_cancelled": save.status == "skipped",
            "ground_truth": save.role == "adjudicator" and save.status == "labelled",
            "lead_time": save.seconds,
        }
        for save in shown
    ]
    return {"data": data | {_OURS: json.dumps(ours)}, "annotations": annotations}


def _results(save: Save, text: str) -> Iterator[Fields]:
    def result(control: str, kind: str, **value: Any) -> Fields:
        return {
            "id": digest(control, value)[:10],
            "from_name": control,
            "to_name": "text",
            "type": kind,
            "value": value,
        }

    for name, value in save.labels.items():
        yield result(name, "choices", choices=[value])
        for start, end in save.spans.get(name, ()):
            yield result("evidence", "labels", start=start, end=end, text=text[start:end], labels=[name])
    if save.flagged:
        yield result("flag", "choices", choices=["flagged"])
    if save.comment:
        yield result("comment", "textarea", text=[save.comment])


def line_of(where: str, task: Fields) -> Fields:
    """A task of a full export, or a row of a JSON-MIN one, as one of our lines."""
    try:
        return _full(where, task) if "data" in task else _minimal(where, task)
    except (KeyError, TypeError, AttributeError, ValueError):
        raise UserError(f"{where} is not a Label Studio task with a text field: export as JSON.") from None


def _full(where: str, task: Fields) -> Fields:
    data = {name.lower(): value for name, value in task["data"].items()}
    ours = json.loads(data.pop(_OURS, "{}"))
    history = ours.get("history", [])
    exported = [_content(save) for save in history if save["id"] in ours["shown"]]
    for annotation in sorted(task.get("annotations") or [], key=lambda annotation: annotation.get("id") or 0):
        save = _save(where, annotation)
        if _content(save) in exported:
            exported.remove(_content(save))
        else:
            history.append(save)
    return data | {"id": _note_id(data, task), "history": history, "project": ours.get("project")}


def _minimal(where: str, row: Fields) -> Fields:
    """One annotation, with a field for each control. Any other list of notes has this form too."""
    row = {name.strip().lower(): value for name, value in row.items()}
    if "annotation_id" not in row:
        return row | {"id": _note_id(row, row)}
    results: list[Fields] = []
    for name, given in row.items():
        if name == "comment":
            results.append({"from_name": name, "value": {"text": given if isinstance(given, list) else [given]}})
        elif isinstance(given, list) and all(isinstance(span, dict) and "labels" in span for span in given):
            results += [{"from_name": name, "value": span} for span in given]
        elif isinstance(given, dict) or name == "flag" or plain(name) in finding_names():
            results.append({"from_name": name, "value": given if isinstance(given, dict) else {"choices": [given]}})
    annotation = row | {"id": row["annotation_id"], "completed_by": row.get("annotator"), "result": results}
    data = {name: row[name] for name in ("text", "note_id", "split", "sample_weight", "patient_id") if name in row}
    if _OURS in row:
        raise UserError(f"{where}: JSON-MIN leaves out skipped notes and adjudications. Export as JSON.")
    return _full(where, {"id": row.get("id"), "data": data, "annotations": [annotation] * bool(row["annotation_id"])})


def _note_id(data: Fields, task: Fields) -> object:
    given = (data.get("note_id"), data.get("id"), task.get("id"), digest(data["text"]))
    return next(name for name in given if name is not None)


def _save(where: str, annotation: Fields) -> Fields:
    labels: dict[str, str] = {}
    save: Fields = {"spans": {}, "quotes": {}, "flagged": False, "comment": ""}
    for result in annotation.get("result") or []:
        control, value = plain(result.get("from_name") or ""), result.get("value") or {}
        if control == "flag":
            save["flagged"] = bool(value["choices"])
        elif "choices" in value:
            for choice in value["choices"]:
                name, level = (control, choice) if control in finding_names() else _finding(where, choice)
                _add(where, labels, parse_labels(where, {name: level or "yes"}))
        elif "labels" in value:
            for name, level in (_finding(where, label) for label in value["labels"]):
                _add(where, labels, {name: level} if level else {})
                save["spans"].setdefault(name, []).append((value["start"], value["end"]))
                save["quotes"].setdefault(name, []).append(value.get("text"))
        elif isinstance(value.get("text"), list):
            save["comment"] = "\n".join(filter(None, [save["comment"], *value["text"]]))
    marked = {name: "yes" for name in save["spans"] if FINDINGS[name].values == ("yes",)}
    labels = with_implied(marked | labels)
    if unvalued := save["spans"].keys() - labels.keys():
        raise UserError(f"{where} marks evidence for {min(unvalued)} but gives it no value: choose one there.")
    author = annotation.get("completed_by")
    author = author.get("email") or author.get("id") if isinstance(author, dict) else author
    save |= {
        "labels": labels,
        "by": f"Label Studio user {author}" if isinstance(author, int) else author or "Label Studio",
        "role": "adjudicator" if annotation.get("ground_truth") else "annotator",
        "at": annotation.get("updated_at") or annotation.get("created_at"),
        "status": "skipped" if annotation.get("was_cancelled") else "labelled",
        "seconds": annotation.get("lead_time"),
    }
    if annotation.get("parent_prediction"):
        save["prefill"] = {"reader": "A prediction in Label Studio"}
    return save


def _finding(where: str, label: str) -> tuple[str, str | None]:
    """From `cuff_leak`, `cuff_leak=no` or "No cuff leak". A bare name gives no value."""
    written, _, value = label.replace(":", "=").partition("=")
    if not value and plain(written) not in FINDINGS and plain(written) in _PHRASES:
        return _PHRASES[plain(written)]
    [(name, level)] = parse_labels(where, {written: value or CANNOT_TELL}).items()
    return name, level if value else None


def _add(where: str, labels: dict[str, str], more: dict[str, str]) -> None:
    for name, value in more.items():
        if labels.setdefault(name, value) != value:
            raise UserError(f"{where} gives {name} two different values: keep one.")


def _content(save: Fields) -> object:
    spans = {name: sorted(map(tuple, spans)) for name, spans in save["spans"].items() if spans}
    return save["labels"], spans, save["flagged"], save["comment"], save["status"]
