"""One bad row is skipped and kept. Only a file that cannot be read as a whole is an error."""

import pytest

from bocli.storage.files import UnreadableStudyError
from tests.storage.sample_study import CONFIG, CSV, POINT, edit, rows, save, study

pytestmark = pytest.mark.usefixtures("sample")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("2,done", "2,dnoe", "Did you mean 'done'"),
        ("2,done", "1,done", "also on line 2"),
        ("2,done", "3,done", "also on line 4"),
        ("2,done", "2o,done", "not a trial's number"),
        (",0.7,", ",much,", "not a number"),
        (",0.7,", ",0,7,0,", "cells"),
        (",0.7,", ',"0.7,', "quotes"),
        ("7,2412", "7,2413", "one of 0012, 2412"),
        (",21,", ",50,", "is derived"),
        (",21,import,,,", "", "cut short"),
        (",0.7,0.03333333333333333,21,import,,", ",,,,import,,3", "has no result"),
        ("2,done,7,2412,false,0.7,0.03333333333333333,21,import,,,", "\0\0\0", "not a trial's number"),
    ],
)
def test_a_damaged_trial_counts_as_it_was_and_its_row_stays_until_it_is_corrected(old, new, words, capsys):
    before, intact = list(study().read()), CSV.read_text().splitlines()[2]
    edit(CSV, old, new)
    typed, live = CSV.read_text().splitlines()[2], study()
    live.add(POINT, None)
    live.add(POINT, None)
    (warning,) = capsys.readouterr().out.splitlines()
    assert "trials.csv:3: " in warning and words in warning
    assert study().add(POINT, None).id == 7
    assert list(study().read())[:4] == before
    assert CSV.read_text().splitlines()[2] == typed
    assert len(list(CSV.with_name("backups").glob("*"))) <= 1
    edit(CSV, typed, intact.replace(",0.7,", ",0.9,"))
    assert study().read().get(2).outputs["lift"] == 0.9


@pytest.mark.parametrize(
    ("typed", "next_number"),
    [(",,9.9,0012,true", 5), (",,1o,0012,true", 5), (",,3", 5), ("2,,3,0012,true", 5), ("8,pendng,3,0012,true", 9)],
)
def test_a_bad_new_row_is_no_trial_and_stays(typed, next_number, capsys):
    edit(CONFIG, "search:", "constraints: [x <= 9.5]\nsearch:")
    study().adopt_config()
    before = list(study().read())
    CSV.write_text(f"{CSV.read_text()}{typed}\n")
    assert list(study().read()) == before
    assert "trials.csv:6: " in capsys.readouterr().out
    assert study().add(POINT, None).id == next_number
    assert (len(study().read()), CSV.read_text().splitlines()[-1]) == (5, typed)


def test_a_damaged_pending_row_is_never_run():
    CSV.write_text(CSV.read_text() + ",,4.803,0012,true\n")
    study().add(POINT, None)
    edit(CSV, "4.803,0012,true,,,,user,,,", "4.8,0012,true")
    assert study().add(POINT, None).id == 7
    assert study().read().get(5) is None


def test_a_result_is_recorded_beside_its_damaged_row():
    edit(CSV, "4,asked", "4,askd")
    study().tell(4, {"lift": 3, "drag": 2})
    assert [(row["trial"], row["status"]) for row in rows()[3:]] == [("4", "done"), ("4", "askd")]
    assert study().read().get(4).outputs["ratio"] == 1.5


def test_a_deletion_beside_a_bad_row_works():
    save([*rows()[1:], dict.fromkeys(rows()[0], "") | {"x": "oops"}])
    assert [trial.id for trial in study().read()] == [2, 3, 4]


@pytest.mark.parametrize("cell", ["much", "1.234"])
def test_a_bad_row_between_semicolons_does_not_turn_valid_between_commas(cell):
    table = [{name: text.replace(".", ",") for name, text in row.items()} for row in rows()]
    save([*table, dict.fromkeys(table[0], "") | {"x": cell, "naca": "0012", "flap": "true"}], ";")
    assert study().add(POINT, None).id == 5
    assert len(study().read()) == 5
    assert cell in CSV.read_text().splitlines()[-1]


def test_a_file_that_breaks_off_loses_no_trial():
    before, text = list(study().read()), CSV.read_text()
    CSV.write_text(text[: text.index("2412,false")])
    study().add(POINT, None)
    assert list(study().read())[:4] == before


@pytest.mark.parametrize("text", ["", "\n", "x,naca\n1,0012\n", "trial,status,x,x\n", "trial,status\n1,done\n"])
def test_a_file_that_is_unreadable_as_a_whole_is_an_error_and_stays(text):
    CSV.write_text(text)
    with pytest.raises(UnreadableStudyError, match=r"trials\.csv:1"):
        study().add(POINT, None)
    assert CSV.read_text() == text


def test_rows_that_the_config_cannot_read_are_an_error_and_not_skipped():
    edit(CONFIG, "flap: {choices: [true, false]}", "flap: {min: 0, max: 1}")
    with pytest.raises(UnreadableStudyError, match="not a number"):
        study().read()
    edit(CSV, ",2.5,", ",2.6,")
    with pytest.raises(UnreadableStudyError, match="not a number"):
        study().read()


def test_a_slip_in_every_row_stops_nothing():
    before = list(study().read())
    save([row | {"x": f"{row['x']} mm"} for row in rows()])
    study().add(POINT, None)
    assert list(study().read())[:4] == before
