"""Clinicians' answers to what the records cannot tell. None is ever changed: a later one takes its place."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal, NamedTuple

from ..errors import UserError
from ..storage.sqlite import append_only, transaction
from .conditions import QUESTIONS, ConditionStatus

Reply = Literal["yes", "no", "not_sure", "withdrawn"]
REPLIES: dict[Reply, bool | None] = {"yes": True, "no": False, "not_sure": None}

_SCHEMA = f"""
CREATE TABLE answers (
    id INTEGER PRIMARY KEY, hospitalization_id TEXT NOT NULL, time TEXT NOT NULL, tag TEXT NOT NULL,
    reply TEXT NOT NULL, records_said INTEGER, author TEXT NOT NULL, entered_at TEXT NOT NULL);
CREATE INDEX answers_by_stay ON answers (hospitalization_id);
{append_only("answers")}"""


class Answer(NamedTuple):
    """A clinician's answer to one guideline question.

    `time` is the time in the patient's record that it speaks of, and `records_said` what they said then.
    """

    time: datetime
    tag: str
    reply: Reply
    records_said: bool | None
    author: str


@dataclass(frozen=True)
class Answers:
    path: Path

    def add(
        self,
        hospitalization_id: str,
        time: datetime,
        replies: Mapping[str, Reply],
        recorded: Mapping[str, ConditionStatus],
        author: str,
    ) -> None:
        """Store a clinician's `replies` about a patient at `time` (UTC).

        `recorded` is what the records say at `time`. The reply "withdrawn" hands a question back to them.
        """
        for tag, reply in replies.items():
            if tag not in QUESTIONS or reply not in (*REPLIES, "withdrawn"):
                raise UserError(f"{tag} = {reply} is not an answer that can be entered.")
        now = datetime.now(UTC).isoformat()
        rows = [
            (hospitalization_id, time.isoformat(), tag, reply, recorded.get(tag, ConditionStatus()).holds, author, now)
            for tag, reply in replies.items()
        ]
        with transaction(self.path, _SCHEMA) as connection:
            connection.executemany("INSERT INTO answers VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", rows)

    def of(self, hospitalization_id: str) -> list[Answer]:
        """List the answers about one hospitalization, in the order that they were entered."""
        return self._read("WHERE hospitalization_id = ?", hospitalization_id).get(hospitalization_id, [])

    def all(self) -> dict[str, list[Answer]]:
        """List every answer, by hospitalization id."""
        return self._read("")

    def count(self) -> int:
        with transaction(self.path, _SCHEMA) as connection:
            return connection.execute("SELECT count(*) FROM answers").fetchone()[0]

    def _read(self, where: str, *parameters: str) -> dict[str, list[Answer]]:
        query = f"SELECT hospitalization_id, time, tag, reply, records_said, author FROM answers {where} ORDER BY id"
        found: dict[str, list[Answer]] = {}
        with transaction(self.path, _SCHEMA) as connection:
            for name, time, tag, reply, said, author in connection.execute(query, parameters):
                answer = Answer(datetime.fromisoformat(time), tag, reply, None if said is None else bool(said), author)
                found.setdefault(name, []).append(answer)
        return found


def answered(
    recorded: Mapping[str, ConditionStatus], answers: Sequence[Answer], time: datetime
) -> dict[str, ConditionStatus]:
    """The records' findings, overruled by the answers that hold at `time`.

    An answer holds forwards only, for its question's hours, and only until the records learn something new.
    """
    findings = dict(recorded)
    latest = {answer.tag: answer for answer in sorted(answers, key=lambda answer: answer.time) if answer.time <= time}
    for tag, answer in latest.items():
        if answer.reply == "withdrawn" or tag not in QUESTIONS:
            continue
        records, hours = recorded.get(tag, ConditionStatus()), QUESTIONS[tag].get("hours")
        lapsed = hours is not None and time - answer.time > timedelta(hours=hours)
        hinted_since = records.holds is None and records.time is not None and records.time > answer.time
        outdated = records.holds not in (None, answer.records_said) or (hinted_since and answer.reply == "no")
        if not lapsed and not outdated:
            overrules = records.holds not in (None, REPLIES[answer.reply])
            source = f"Answered, against the records ({records.source})" if overrules else "Answered"
            findings[tag] = ConditionStatus(REPLIES[answer.reply], source, answer.time, answer.author)
        elif records.holds is None and answer.reply == "yes":
            findings[tag] = replace(records, source="An earlier answer of yes has lapsed", time=answer.time)
    return findings
