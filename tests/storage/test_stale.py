"""A copy that was opened before bocli's latest writes, and saved after them."""

import shutil
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bocli.trial import Origin, Status, Trial
from tests.storage.sample_study import CONFIG, CSV, POINT, edit, rows, save, study

pytestmark = pytest.mark.usefixtures("sample")


def run(*statuses):
    """As one driver, which takes up any pending trial first."""
    live = study()
    for status in statuses:
        with live.editing() as history:
            number = next((trial.id for trial in history.having(Status.PENDING)), live.next_number(history))
            outputs = {"lift": 1.234, "drag": 1.0, "ratio": 1.234} if status == "done" else {}
            started = None if status == "pending" else datetime.now(UTC)
            history.put(Trial(number, Status(status), POINT, outputs, Origin.MODEL, started))


def statuses():
    return {trial.id: trial.status for trial in study().read() if trial.id > 4}


def blank(table, **cells):
    return dict.fromkeys(table[0], "") | {"x": "3", "naca": "0012", "flap": "true"} | cells


def as_excel(table):
    return [row | {"flap": row["flap"].upper(), "x": row["x"].replace(".", ",")} for row in reversed(table)]


EDITS = {
    "nothing": lambda table: table,
    "a column": lambda table: [row | {"mine": "seen"} for row in table],
    "a note": lambda table: [table[0] | {"note": "seen"}, *table[1:]],
    "a correction": lambda table: [table[0], table[1] | {"lift": "0.9"}, *table[2:]],
    "an earlier row deleted": lambda table: table[1:],
    "a bad row": lambda table: [*table, blank(table, x="oops")],
    "a new row": lambda table: [*table, blank(table)],
    "a new row with the next number": lambda table: [*table, blank(table, trial="5")],
    "a copied row with the next number": lambda table: [*table, table[2] | {"trial": "5", "x": "3"}],
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_of_a_stale_copy_stands_and_so_do_the_newer_trials(name, capsys):
    copy = EDITS[name](rows())
    save(copy)
    edited = list(study().read())
    CSV.write_bytes(CSV.with_name(".written.csv").read_bytes())
    run("done", "done")
    newer = list(study().read())[4:]
    save(as_excel(copy), ";")
    study().add(POINT, None)
    expected = [trial for trial in edited if trial.id < 5] + newer + [replace(each, id=7) for each in edited[4:]]
    assert list(study().read())[:-1] == expected
    assert "the latest of trial 5, 6," in capsys.readouterr().out


def test_a_stale_copy_may_be_saved_twice():
    copy = [*rows(), blank(rows())]
    run("done")
    for note in ("first", "second"):
        save([copy[0] | {"note": note}, *copy[1:]])
        run("done")
    assert (statuses(), rows()[0]["note"]) == ({5: "done", 6: "done", 7: "done"}, "second")


@pytest.mark.parametrize(("correction", "expected"), [({"lift": "0.5"}, (3, 0.5)), ({"x": "4"}, (4, 5))])
def test_a_typed_result_is_corrected_in_the_copy_that_is_still_open(correction, expected):
    copy, typed = rows(), blank(rows(), lift="5", drag="1")
    for row in (typed, typed | correction, typed | correction):
        save([*copy, row])
        run("done")
    typed_in = [trial for trial in study().read() if trial.id > 4 and trial.origin is Origin.USER]
    assert [(trial.id, trial.parameters["x"], trial.outputs["lift"]) for trial in typed_in] == [(5, *expected)]
    assert len(statuses()) == 4


def test_a_replicate_that_is_typed_below_it_is_another_trial():
    copy, typed = rows(), blank(rows(), lift="5", drag="1")
    for added in ([typed], [typed | {"lift": "6"}, typed]):
        save([*copy, *added])
        run("done")
    assert [trial.outputs["lift"] for trial in study().read() if trial.id > 4] == [5, 1.234, 6, 1.234]


def test_an_unedited_stale_copy_does_not_end_a_live_run():
    copy = rows()
    run("done", "running")
    save(copy)
    assert statuses() == {5: "done", 6: "running"}


@pytest.mark.parametrize("status", ["running", "done"])
def test_a_row_that_was_pending_in_the_copy_does_not_run_again(status):
    run("pending")
    copy = rows()
    run(status)
    save(EDITS["a column"](copy))
    assert statuses() == {5: status}


def test_a_result_told_since_the_copy_is_kept():
    copy = rows()
    study().tell(4, {"lift": 77, "drag": 1})
    save(EDITS["a note"](copy))
    assert study().read().get(4).outputs["lift"] == 77


def test_columns_newer_than_the_copy_are_kept():
    copy = rows()
    edit(CONFIG, "parameters:", "parameters:\n  z: {min: 0, max: 9, was: 1}")
    study().add(POINT | {"z": 8}, None)
    save(EDITS["a column"](copy))
    assert [trial.parameters["z"] for trial in study().read()] == [1, 1, 1, 1, 8]


@pytest.mark.parametrize("kept", [1, 4, 5])
def test_the_last_rows_are_restored_and_written_back_by_a_command_that_adds_nothing(kept, capsys):
    run("done", "done")
    before = CSV.read_bytes()
    save(as_excel(rows()[:kept]), ";")
    study().adopt_config()
    assert CSV.read_bytes() == before
    assert capsys.readouterr().out.count("set its status to dropped") == 1


def test_the_newest_trial_is_forgotten_by_dropping_it():
    study().add(POINT, {"lift": 1e9, "drag": 1})
    edit(CSV, "5,done", "5,dropped")
    run("done")
    assert (statuses(), study().best()[0].id) == ({5: "dropped", 6: "done"}, 1)


def test_setting_a_trial_to_pending_beside_other_edits_runs_it_again():
    run("done")
    save(EDITS["a column"]([*rows()[:4], rows()[4] | {"status": "pending"}]))
    assert statuses() == {5: "pending"}


def change(number, **fields):
    """As `reread` or `retry` does."""
    live = study()
    with live.editing() as history:
        trial = replace(history.get(number), **fields)
        history.put(replace(trial, outputs=live.config.problem.outputs_of(trial.parameters, trial.outputs, None)))


def lift(number):
    return study().read().get(number).outputs.get("lift")


def correct_by_hand():
    save([*rows()[:4], rows()[4] | {"lift": "8"}])
    run("done")


def retry():
    change(5, status=Status.PENDING, outputs={}, started=None)
    change(5, status=Status.RUNNING, started=datetime(2030, 1, 1, tzinfo=UTC))
    change(5, status=Status.DONE, outputs={"lift": 8, "drag": 2}, seconds=3)


LATER = {
    "retry": retry,
    "retry, not yet run": lambda: change(5, status=Status.PENDING, outputs={}, started=None),
    "reread": lambda: change(5, outputs={"lift": 8, "drag": 1}),
    "reread to a failure": lambda: change(5, status=Status.FAILED, outputs={}, note='no "lift",\nat all'),
    "a correction": correct_by_hand,
    "another setup": lambda: change(5, setup=2, shortcuts=("warm",), outputs={"lift": 8, "drag": 1}),
}


def respelt(table):
    dated = [row | {"started": row["started"] and "31.12.2026 10:00", "naca": row["naca"].lstrip("0")} for row in table]
    return [{name: cell.replace(".", ",") if name != "note" else cell for name, cell in row.items()} for row in dated]


def in_another_zone(table):
    def moved(cell):
        return datetime.fromisoformat(cell).astimezone(timezone(timedelta(hours=5.5))).isoformat("T", "milliseconds")

    return [row | {"started": row["started"] and moved(row["started"])} for row in table]


@pytest.mark.parametrize("spell", [list, respelt, in_another_zone])
@pytest.mark.parametrize("name", LATER)
def test_a_newer_result_is_restored_beside_an_edit_of_its_row(name, spell):
    run("done")
    copy = rows()
    LATER[name]()
    latest = list(study().read())
    for _ in range(2):
        save(spell(as_excel(EDITS["a column"](copy))), ";")
        study().adopt_config()
        assert list(study().read()) == latest
        assert [row["mine"] for row in rows()[:5]] == ["seen"] * 5


STEPS = st.tuples(st.sampled_from(["queue", "start", "end", "retry", "reread", "correct"]), st.integers(5, 7))


def take_step(step, number, clock):
    trial = study().read().get(number)
    if step == "queue" or trial is None:
        with (live := study()).editing() as history:
            history.put(Trial(live.next_number(history), Status.PENDING, POINT | {"x": clock / 4}))
    elif step == "retry":
        change(number, status=Status.PENDING, outputs={}, started=None, seconds=None)
    elif trial.status == "pending":
        change(number, status=Status.RUNNING, started=datetime(2030, 1, 1, 0, clock, tzinfo=UTC))
    elif step == "correct" and trial.status == "done":
        save([row | {"drag": str(clock + 2), "ratio": ""} if row["trial"] == str(number) else row for row in rows()])
        change(1, note=f"step {clock}")
    else:
        change(number, status=Status.DONE, outputs={"lift": clock % 3, "drag": 1}, seconds=trial.seconds or clock + 1)


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(STEPS, min_size=6, max_size=14))
@pytest.mark.slow
def test_a_copy_from_any_earlier_time_changes_nothing(steps):
    shutil.rmtree(CSV.parent)
    shutil.copytree(Path(__file__).with_name("sample") / CSV.parent, CSV.parent)
    copies = []
    for clock, (step, number) in enumerate(steps):
        copies.append(rows())
        take_step(step, number, clock)
    latest = list(study().read())
    for copy in copies:
        save(respelt(as_excel(copy)), ";")
        assert list(study().read()) == latest


def test_a_stale_row_is_merged_cell_by_cell():
    copy = rows()
    change(2, outputs={"lift": 8, "drag": 0.03333333333333333})
    save([copy[0], copy[1] | {"drag": "4", "note": "checked"}, *copy[2:]])
    trial = study().read().get(2)
    assert (trial.outputs, trial.note) == ({"lift": 8, "drag": 4, "ratio": 2}, "checked")


def test_a_stale_copy_in_a_number_format_is_still_known():
    for value in (1.2345, 2.3456, 3.4567):
        study().add(POINT, {"lift": value, "drag": 1})
    copy = [row | {"lift": row["lift"] and f"{float(row['lift']):.1f}"} for row in rows()]
    for number in (5, 6, 7):
        change(number, outputs={"lift": number * 10, "drag": 1})
    save(copy)
    assert [lift(number) for number in (5, 6, 7)] == [50, 60, 70]


def test_an_edit_that_is_saved_again_is_not_applied_again():
    run("done")
    copy = [*rows()[:4], rows()[4] | {"status": "pending"}]
    save(copy)
    retry()
    save(copy)
    assert (statuses(), lift(5)) == ({5: "done"}, 8)


@pytest.mark.parametrize("number", ["5", "9"])
def test_a_numbered_row_of_the_users_is_saved_again_after_it_has_run(number):
    copy = [*rows(), blank(rows(), trial=number)]
    run("done")
    save(copy)
    change(6 if number == "5" else 9, status=Status.DONE, outputs={"lift": 8, "drag": 1})
    latest = list(study().read())
    save(copy)
    assert list(study().read()) == latest and len(latest) == 6


def test_a_point_that_was_changed_in_the_copy_does_not_get_the_old_points_result():
    run("pending")
    copy = rows()
    run("done")
    save([*copy[:4], copy[4] | {"x": "6"}])
    assert [(trial.status, trial.parameters["x"]) for trial in study().read()][4:] == [("done", 1), ("pending", 6)]


def test_an_earlier_value_stands_in_a_file_that_shows_a_later_write():
    copy = rows()
    change(2, outputs={"lift": 8, "drag": 1})
    run("done")
    save([*copy, rows()[4]])
    assert lift(2) == 0.7


def test_an_earlier_value_stands_with_an_exclamation_mark(capsys):
    change(2, status=Status.DROPPED)
    edit(CSV, "2,dropped", "2,done")
    assert study().read().get(2).status == "dropped"
    assert "type ! after it" in capsys.readouterr().out
    edit(CSV, "2,done", "2,done!")
    run("done")
    assert rows()[1]["status"] == "done"


def test_a_note_and_a_column_that_were_taken_in_can_be_removed():
    before = rows()
    save(EDITS["a column"](EDITS["a note"](before)))
    run("done")
    save([*before, {name: cell for name, cell in rows()[4].items() if name != "mine"}])
    run("done")
    assert rows()[:4] == before


def test_a_backup_is_taken_as_it_stands_without_the_hidden_copy():
    change(2, setup=2)
    backup, before = CSV.read_bytes(), list(study().read())
    change(2, outputs={"lift": 8, "drag": 1})
    run("done")
    CSV.write_bytes(backup)
    CSV.with_name(".written.csv").unlink()
    assert list(study().read()) == before


def test_a_write_that_the_hidden_copy_missed_is_no_stale_copy():
    run("pending")
    run("done")
    hidden = CSV.with_name(".written.csv").read_bytes()
    change(5, status=Status.PENDING, outputs={}, started=None)
    CSV.with_name(".written.csv").write_bytes(hidden)
    assert statuses() == {5: "pending"}


@pytest.mark.parametrize("journal", [b"", b'\n[]\n{"was": {"x": 1}}\n{"new": [{}]}\n\xff{"was'])
def test_a_running_row_is_known_to_be_stale_without_a_sound_journal(journal):
    run("running")
    copy = rows()
    change(5, status=Status.DONE, outputs={"lift": 8, "drag": 1})
    CSV.with_name(".replaced.jsonl").write_bytes(journal)
    save(copy)
    assert (statuses(), lift(5)) == ({5: "done"}, 8)


def test_a_write_adds_only_its_changes_to_the_journal():
    run(*["done"] * 30)
    size = (journal := CSV.with_name(".replaced.jsonl")).stat().st_size
    change(9, note="looked at")
    assert journal.stat().st_size - size < 100


def provenance():
    return [(trial.setup, trial.shortcuts) for trial in study().read() if trial.status.ended]


@pytest.mark.parametrize("cells", [{}, {"bocli_setup": "oops", "bocli_shortcuts": ""}])
def test_provenance_is_boclis_own(cells):
    change(2, setup=2, shortcuts=("settled", "warm"))
    before, table = provenance(), rows()
    save([{name: cell for name, cell in row.items() if not name.startswith("bocli_")} | cells for row in table])
    study().adopt_config()
    assert (provenance(), rows()) == (before, table)


def test_a_copied_row_has_no_provenance_and_one_that_is_put_back_has_its_own():
    change(1, setup=3, shortcuts=("settled",))
    change(2, setup=2, shortcuts=("warm",))
    table = rows()
    save([table[0], *table[2:], table[1] | {"trial": "", "x": "3"}])
    run("failed")
    save([*rows(), table[1]])
    assert provenance() == [(3, ("settled",)), (2, ("warm",)), (1, ()), (1, ()), (1, ())]


def test_a_process_with_an_older_config_does_not_turn_a_stale_copy_into_a_deletion():
    copy, old = rows(), study()
    old.add(POINT, None)
    old.ask(Status.RUNNING)
    edit(CONFIG, "parameters:", "parameters:\n  z: {min: 0, max: 9, was: 1}")
    study().adopt_config()
    save(copy)
    with old.editing() as history:
        history.put(replace(history.get(6), status=Status.FAILED))
    assert statuses() == {5: "failed", 6: "failed"}
