from dataclasses import replace
from datetime import timedelta

import pandas as pd
import pytest

from offvent.core.errors import UserError
from offvent.core.notes.cache import CachedRules
from offvent.core.notes.readers import ReaderSettings
from offvent.core.notes.rules import RuleReader
from offvent.core.site import Site
from offvent.core.site.freshness import freshness
from tests.exports import at
from tests.nightly import NOTES, write_night


@pytest.fixture
def notes_read(monkeypatch):
    read, original = [], RuleReader.read
    monkeypatch.setattr(
        RuleReader, "read", lambda self, texts, *rest: read.extend(texts) or original(self, texts, *rest)
    )
    return read


@pytest.mark.slow
def test_a_new_export_keeps_the_model_and_only_its_new_notes_are_read(north, trainer, notes_read, offvent, tmp_path):
    latest = tmp_path / "latest"
    latest.symlink_to(write_night(tmp_path / "tuesday", 2))
    said = offvent("build", latest, "--site", "north")
    assert "Model version 1." in said
    assert "was not retrained" in said
    assert "years old" in said

    latest.unlink()
    latest.symlink_to(write_night(tmp_path / "wednesday", 3))
    site = Site.open(name="north")
    assert site.build_key() != site.published().build_key
    assert "Model version 1." in offvent("score", latest, "--out", tmp_path / "score.csv")
    assert pd.read_csv(tmp_path / "score.csv")[["time", "model_version"]].to_numpy().tolist() == [
        [f"{at(642 + 1 / 60).isoformat()}+00:00", 1]
    ]
    assert (notes_read, trainer.calls) == (list(NOTES[1:]), 1)


def test_cached_readings_are_the_rules_own_and_belong_to_one_vocabulary(tmp_path, notes_read):
    texts, cache = [*NOTES, "", NOTES[0], "Claggy sputum."], tmp_path / "cache.sqlite"
    (tmp_path / "words.toml").write_text('[add.sputum]\nthick = ["zorblish"]')
    expected = RuleReader().read(texts)
    notes_read.clear()
    assert CachedRules(RuleReader(), cache).read(texts) == CachedRules(RuleReader(), cache).read(texts) == expected
    assert len(notes_read) == 5
    assert b"Claggy" not in cache.read_bytes()
    CachedRules(RuleReader(tmp_path / "words.toml"), cache).read(texts[:1])
    assert len(notes_read) == 6


def test_an_export_that_changes_while_it_is_read_is_read_again(north, tmp_path):
    folder = write_night(tmp_path / "export", 2)
    (folder / "clif_notes.csv").write_text("hospitalization_id,reco")
    steps = []

    def finish_writing(step, *_):
        if not steps:
            write_night(folder, 3)
        steps.append(step)

    site = Site.open(folder, name="north")
    assert site.build(finish_writing).dataset.manifest.notes_read == 3
    assert "Waiting for the export to be finished" in steps
    assert site.published().build_key == site.build_key()


@pytest.mark.slow
def test_a_table_left_out_is_published_only_as_it_is_and_then_named_wherever_the_model_is(north, offvent, tmp_path):
    (write_night(tmp_path / "export", 2) / "clif_notes.csv").unlink()
    before = north.published()
    assert "the notes table is missing" in offvent("build", tmp_path / "export", "--site=north", code=1)
    assert (north.published(), north.stored_settings()) == (before, north.settings)
    offvent("build", tmp_path / "export", "--site=north", "--as-it-is")
    bedside = north.published_bedside(north.published())
    assert bedside.model_note.endswith("The export lacks tables that it had in training, so risks may be off: notes.")
    (write_night(tmp_path / "export", 3) / "clif_notes.csv").unlink()
    offvent("build", tmp_path / "export")


@pytest.mark.parametrize(
    ("hours", "text", "warning"),
    [
        (5.5, "5 h old", None),
        (31, "31 h old", "The data are 31 h old: nothing charted since 27 Mar 2023, 16:01 is known."),
        (24 * 40, "40 days old", "40 days old"),
        (-5, "5 h ahead of the clock", "check the site's time zone"),
        (-24 * 365 * 130, "dates in the future", "shifted or wrong"),
    ],
)
def test_the_age_of_the_data_is_by_the_clock(first_night, hours, text, warning):
    dataset = first_night.dataset()
    age = freshness(dataset, 30, now := dataset.end + timedelta(hours=hours))
    assert age.text == f"Data to 27 Mar 2023, 16:01: {text}"
    assert age.warning is None if warning is None else warning in age.warning
    inventory = dataset.manifest.inventory.model_copy(update={"simulated": True})
    simulated = freshness(
        replace(dataset, manifest=dataset.manifest.model_copy(update={"inventory": inventory})), 30, now
    )
    assert (simulated.text, simulated.warning) == ("Simulated up to 27 Mar 2023, 16:01", None)


def test_the_audits_model_is_no_part_of_a_build_but_the_encoding_is(north):
    server = ReaderSettings(reader="endpoint", url="http://127.0.0.1:8679/v1", model="one")
    other = server.model_copy(update={"model": "two"})
    assert north.settings.language_model is None
    assert north.changed(reader=server).settings.language_model == server
    assert north.changed(reader=server, audit_model=other).settings.language_model == other
    assert (
        north.changed(audit_model=other).build_key()
        == north.build_key()
        != north.changed(encoding="windows-1252").build_key()
    )
    with pytest.raises(UserError, match="not a text encoding"):
        north.changed(encoding="ansi-ish")


def test_a_version_that_breaks_the_constraints_serves_and_the_site_is_asked_to_retrain(north, offvent):
    for command in (["build"], ["versions"], ["versions", "--card=1"], ["restore-version", "1"]):
        assert "so it should be retrained" in offvent(*command, "--site=north")
    assert north.published_bedside(north.published()).version == 1
