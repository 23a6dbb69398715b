"""`reconcile` on its own, with no file and no store."""

from copy import deepcopy

import pytest

from bocli.config.load import load_config
from bocli.errors import InputError
from bocli.storage.reconcile import parse_table, reconcile
from bocli.storage.rows import Schema
from bocli.storage.stale import Journal, journal_entry

SCHEMA = Schema(load_config({"parameters": {"x": {"min": 0, "max": 10}}}).problem, {}, (), ())
HEADER = "trial,status,x,value,origin,started,seconds,note\n"
EARLIER = HEADER + "1,done,0.123456789,5,model,,,\n2,asked,2,,model,,,\n"
LATEST = HEADER + "1,done,0.123456789,5,model,,,\n2,done,2,6,model,,,\n3,done,3,7,model,,,\n"


def written():
    return parse_table(LATEST, "trials.csv", SCHEMA.names)[0]


def journal():
    return Journal(journal_entry(EARLIER.encode(), LATEST.encode(), LATEST.encode(), {}))


def results(found):
    return {trial.id: (trial.parameters["x"], trial.outputs.get("value")) for trial in found.history}


def test_a_respelt_file_means_what_was_written():
    found = reconcile(written(), LATEST.replace(",", ";").replace("0.123456789", "0,123457"), journal(), SCHEMA, 0)
    assert results(found) == {1: (0.123456789, 5), 2: (2, 6), 3: (3, 7)}
    assert not any((found.bad_rows, found.restored, found.respelt, found.lost, found.typed))


def test_a_stale_copy_is_caught_up_only_with_a_journal():
    saved = EARLIER.replace(",5,", ",4,")
    found = reconcile(written(), saved, journal(), SCHEMA, 0)
    assert results(found) == {1: (0.123456789, 4), 2: (2, 6), 3: (3, 7)}
    assert "the latest of trial 2, 3," in found.restored[0] and not found.lost
    assert reconcile(written(), saved, None, SCHEMA, 0).lost == "trial 3 and the result of trial 2"


def test_a_new_row_is_numbered_after_the_last_number_and_keeps_the_users_cells():
    found = reconcile(written(), LATEST.replace("note", "note,mine") + ",,9,,,,,,look\n", journal(), SCHEMA, 7)
    assert found.history.get(8).status == "pending"
    assert found.table.by_number[8].cells["mine"] == "look"
    assert found.typed == {8: {"x": "9", "mine": "look"}}


@pytest.mark.parametrize("typed", ["2,done,2,six,model,,,", '2,done,"2,6,model,,,', "2,done,2"])
def test_a_damaged_row_is_set_aside_as_typed_and_its_trial_stays(typed):
    found = reconcile(written(), LATEST.replace("2,done,2,6,model,,,", typed), journal(), SCHEMA, 0)
    assert [(bad.row.line, bad.text, bad.last_written.id) for bad in found.bad_rows] == [(3, typed, 2)]
    assert results(found)[2] == (2, 6)


def test_a_faulty_header_below_a_remark_is_no_broken_row():
    with pytest.raises(InputError, match=r"trials\.csv:2: there is no column 'status'"):
        reconcile(written(), "# a remark\n" + LATEST.replace("status", "state"), journal(), SCHEMA, 0)


def test_no_argument_is_changed_and_a_second_call_gives_the_same():
    table, past = written(), journal()
    rows, versions = deepcopy(table.rows), deepcopy(vars(past))
    saved = "trial;status;x;value\n2;asked;2;\n1;done;0,123457;5\n;;9;\n;;oops;\n"
    first, second = (reconcile(table, saved, past, SCHEMA, 0) for _ in range(2))
    assert (table.rows, vars(past)) == (rows, versions)
    assert (first.table, list(first.history), first.bad_rows) == (second.table, list(second.history), second.bad_rows)
    assert first.restored and first.bad_rows
