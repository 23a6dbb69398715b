"""Most of these start from the small study in sample/."""

import csv
import resource
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bocli import BocliError, InputError
from bocli.config.load import load_config
from bocli.study.study import Study
from bocli.study.verdict import Outcome
from bocli.trial import Origin, Status, Trial
from tests import needs
from tests.storage.sample_study import CONFIG, CSV, POINT, edit, rows, save, study

pytestmark = pytest.mark.usefixtures("sample")

FLOATS = st.floats(allow_nan=False, allow_infinity=False)
TEXTS = st.text(st.sampled_from("=+-@' ,;\"\n\r\t#aé1"))


@given(st.lists(st.tuples(st.sampled_from(Status), FLOATS, FLOATS, TEXTS), min_size=1))
def test_what_is_written_reads_back_the_same(entries):
    config = load_config({"parameters": {"=x": {"min": 0, "max": 1}}})
    trials = [Trial(n, status, {"=x": x}, {"value": y}, note=note) for n, (status, x, y, note) in enumerate(entries, 1)]
    with tempfile.TemporaryDirectory() as folder:
        with Study(config, Path(folder)).editing() as history:
            for trial in trials:
                history.put(trial)
        assert list(Study(config, Path(folder)).read()) == trials


def test_what_excel_does_on_its_own_changes_nothing():
    before, table = list(study().read()), rows()
    table[0] |= {"x": "0,123456789", "naca": "12", "flap": "WAHR", "lift": "1,234", "drag": "1,23E-05"}
    table[2] |= {"started": "01.02.2026 10:00"}
    with CSV.open("w", encoding="utf-8-sig", newline="") as stream:
        csv.writer(stream, delimiter=";").writerows([table[0], *(row.values() for row in reversed(table))])
    assert list(study().read()) == before


def test_thousands_marks_are_read_by_the_saved_files_notation():
    study().add(POINT, {"lift": 3000, "drag": 1234.5})
    table = [{name: cell.replace(".", ",") for name, cell in row.items()} for row in rows()]
    table[4] |= {"lift": "3.000", "drag": "1.234,5"}
    save(table, ";")
    assert study().read().get(5).outputs["lift"] == 3000


@pytest.mark.slow
@pytest.mark.parametrize("locale", [1033, 1031])
def test_a_round_trip_through_libreoffice_changes_nothing(tmp_path, locale):
    needs.programs("soffice")
    study().add(POINT, {"lift": 0.125, "drag": 0.001})
    before, written = list(study().read()), CSV.read_bytes()
    office = ["soffice", f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless"]
    subprocess.run([*office, f"--infilter=CSV:44,34,76,1,,{locale},false,true", "--convert-to", "ods", CSV], check=True)
    saving = f"csv:Text - txt - csv (StarCalc):59,34,76,1,,{locale},true,true,true"
    subprocess.run([*office, "--convert-to", saving, "--outdir", CSV.parent, "trials.ods"], check=True)
    assert CSV.read_bytes() != written
    assert list(study().read()) == before


def test_edits_made_beside_a_live_study_are_kept(capsys):
    live = study()
    live.read()
    header, first, second, _, asked = CSV.read_text().splitlines()
    lines = [header + ",mine", first.replace("done", "Pending") + ",=A1", second.replace(",0.7,", ",0.9,"), asked]
    CSV.write_text("\n".join([*lines, ",,3,12,TRUE", ",,4,2412,false,1,2"]))
    live.trial_folder(8).mkdir(parents=True)
    live.tell(4, None)
    expected = {"1": "pending", "2": "done", "4": "failed", "9": "pending", "10": "done"}
    assert {row["trial"]: row["status"] for row in rows()} == expected
    assert (rows()[0]["mine"], float(rows()[1]["ratio"])) == ("=A1", pytest.approx(27))
    assert "removed trial 3" in capsys.readouterr().out


def test_a_file_saved_as_windows_text_is_read():
    CSV.write_text(CSV.read_text().replace("2.5,", "2.5,Müller"), encoding="cp1252")
    assert study().read().get(1).note == "Müller"


def test_a_format_that_rounds_a_whole_column_is_no_correction(capsys):
    before = [trial.parameters["x"] for trial in study().read()]
    save([row | {"x": f"{float(row['x']):.2f}"} for row in rows()])
    study().tell(4, None)
    assert [trial.parameters["x"] for trial in study().read()] == before
    assert "shows all of x with fewer digits" in capsys.readouterr().out


def test_rounding_some_rows_by_hand_is_a_correction():
    study().add(POINT | {"x": 2.3456789}, None)
    save([row | {"x": f"{float(row['x']):.1f}"} for row in rows()[:4]] + rows()[4:])
    assert [trial.parameters["x"] for trial in study().read()] == [0.1, 7, 4.8, 9.3, 2.3456789]


@pytest.mark.parametrize(("was", "cell"), [(1.234, "1234"), (0.125, "125"), (4.51920634, "451.920.634")])
def test_a_point_taken_for_a_thousands_mark_is_put_back(was, cell, capsys):
    study().add(POINT, {"lift": was, "drag": 1})
    save([*rows()[:4], rows()[4] | {"lift": cell}], ";")
    study().tell(4, None)
    assert float(rows()[4]["lift"]) == was
    assert "decimal points in lift" in capsys.readouterr().out


def test_between_commas_a_lost_point_may_be_meant(capsys):
    save([rows()[0] | {"lift": "1234"}, *rows()[1:]])
    assert study().read().get(1).outputs["lift"] == 1.234
    assert "csv:2: lift was 1.234 and is now 1234" in capsys.readouterr().out
    edit(CSV, ",1234,", ",1234.0,")
    assert study().read().get(1).outputs["lift"] == 1234


def test_a_change_of_the_last_digit_is_a_correction():
    study().add(POINT, {"lift": 1234567, "drag": 1})
    edit(CSV, "1234567,1,1234567", "1234566,1,")
    assert study().read().get(5).outputs["ratio"] == 1234566


@pytest.mark.parametrize(("cells", "status"), [({"lift": "3", "drag": "2"}, "done"), ({"lift": "3"}, "asked")])
def test_results_typed_into_an_asked_row_end_it(cells, status):
    save([*rows()[:3], rows()[3] | cells])
    assert study().read().get(4).status == status


def test_an_older_copy_saved_during_a_run_costs_no_trial(capsys):
    live = study()
    with live.editing() as history:
        history.put(replace(history.get(4), status=Status.RUNNING))
    opened = rows()
    with live.editing() as history:
        history.put(live.record(history.get(4), Outcome({"lift": 1.234, "drag": 2})))
        history.put(live.record(Trial(5, Status.RUNNING, POINT, origin=Origin.MODEL), Outcome({"lift": 5, "drag": 2})))
    mine = dict.fromkeys(opened[0], "") | {"trial": "5", "x": "3", "naca": "0012", "flap": "true"}
    save([opened[1] | {"lift": "0.9"}, *opened[2:], mine])
    live.add(POINT, None)
    expected = [("2", "done", "0.9"), ("3", "failed", ""), ("4", "done", "1.234"), ("5", "done", "5")]
    assert [(row["trial"], row["status"], row["lift"]) for row in rows()[:5]] == [*expected, ("6", "pending", "")]
    said = capsys.readouterr().out
    assert "the latest of trial 4, 5," in said and "removed trial 1." in said


def test_a_result_that_an_edit_takes_back_is_named_and_backed_up(capsys):
    opened = rows()
    study().tell(4, {"lift": 77, "drag": 1})
    study().add(POINT, None)
    save([*opened, rows()[4]])
    study().add(POINT, None)
    assert "removed the result of trial 4" in capsys.readouterr().out
    assert any(",77," in path.read_text() for path in CSV.with_name("backups").iterdir())


def test_a_file_that_goes_stops_a_live_study_and_is_backed_up_by_the_next():
    live, before = study(), CSV.read_bytes()
    live.read()
    CSV.unlink()
    with pytest.raises(InputError, match="has gone"):
        live.add(POINT, None)
    assert study().add(POINT, None).id == 1
    assert [path.read_bytes() for path in CSV.with_name("backups").iterdir()] == [before]


def test_an_edit_saved_in_the_middle_of_a_write_is_kept():
    with study().editing() as history:
        edit(CSV, ",0.7,", ",0.9,")
        history.put(replace(history.get(4), status=Status.FAILED))
    assert (rows()[1]["lift"], rows()[3]["status"]) == ("0.9", "failed")


def test_a_disk_without_room_leaves_the_file_intact():
    opened, before, limits = study(), CSV.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(BocliError, match="cannot write"):
            opened.tell(4, None)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert CSV.read_bytes() == before
    assert opened.tell(4, None).status == "failed"


def test_a_new_parameter_needs_was_and_a_removed_one_keeps_its_column(capsys):
    edit(CONFIG, "flap: {choices: [true, false]}", "gap: {min: 0, max: 2}")
    with pytest.raises(InputError, match="was: VALUE"):
        study().read()
    edit(CONFIG, "max: 2}", "max: 2, was: 1.5}")
    study().adopt_config()
    assert (rows()[0]["gap"], rows()[0]["flap"]) == ("1.5", "true")
    assert "added gap (0 to 2); removed flap" in capsys.readouterr().out


def test_a_parameter_that_becomes_a_constant_keeps_its_earlier_values():
    edit(CONFIG, "  x: {min: 0, max: 10}\n", "")
    edit(CONFIG, "ratio: lift / drag", "ratio: lift / drag, x: 5, span: 2 * x")
    study().tell(4, {"lift": 1, "drag": 1})
    study().add({"naca": "0012", "flap": True}, {"lift": 1, "drag": 1})
    assert [row["x"] for row in rows()] == ["0.123456789012", "7", "4.80364010669", "9.34744408354", "5"]
    assert study().read().get(2).outputs["span"] == 14


def test_narrower_bounds_and_a_first_command_outdate_nothing(capsys):
    edit(CONFIG, "min: 0, max: 10}", "min: 1, max: 10}")
    edit(CONFIG, "search:", "command: solve\nsearch:")
    study().adopt_config()
    assert [trial.id for trial in study().best()] == [2]
    said = capsys.readouterr().out
    assert "x is now 1 to 10 (was 0 to 10)" in said
    assert study().config_changes() == []


def test_a_value_from_an_old_formula_is_not_believed():
    edit(CONFIG, "lift / drag", "thrust / drag")
    assert study().best() == []
    study().adopt_config()
    assert study().best() == []


def test_the_driver_lock_names_its_holder():
    with study().driver.held(), pytest.raises(BocliError, match=r"process \d+ on"), study().driver.held():
        pass
    assert study().driver.holder() is None
