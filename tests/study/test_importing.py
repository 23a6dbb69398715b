import json
import re
import shutil
from pathlib import Path
from zipfile import ZipFile

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from bocli import Optimizer
from tests import needs
from tests.commands import bocli, configure, imported, trials

pytestmark = pytest.mark.usefixtures("configured")


def test_import_keeps_replicates_and_failures_and_adds_nothing_twice():
    text = "X;cost;State\n0,5;1;done\n0,5;1;done\n0,1;;FAIL\n0,2;0;PRUNED\n3;-1;done\n"
    said = imported(text, "--map", "cost=f")
    assert "3 done, 1 failed" in said and "(PRUNED), at line 5" in said and "outside" in said
    assert "Imported 0 rows" in imported(text, "--map", "cost=f")
    assert [trial.id for trial in Optimizer("c.yaml").best()] == [1]


def test_a_bad_row_imports_nothing():
    assert "old.csv:3: f: '2 kg' is not a number" in imported("x,f\n0.1,1\n0.2,2 kg\n", code=2)
    assert trials() == []


def test_import_finds_the_table_in_a_workbook():
    workbook = Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet("Runs")
    for row in (["Campaign 2"], [], ["x", "f"], [0.125, 1.234], [0.5, "#DIV/0!"]):
        sheet.append(row)
    workbook.save("old.xlsx")
    bocli("import", "old.xlsx")
    assert [(trial.status, trial.outputs) for trial in trials()] == [("done", {"f": 1.234}), ("failed", {})]


@pytest.mark.parametrize(("count", "origin"), [(2, "design"), (50, "model")])
def test_enough_imported_rows_replace_the_design(count, origin):
    imported("x,f\n" + "".join(f"{n / count},{(n / count - 0.31) ** 2}\n" for n in range(count)))
    assert Optimizer("c.yaml").ask().origin == origin


@pytest.mark.parametrize(
    ("file", "names", "objective", "goal", "count", "best"),
    [
        ("pvlab_perovskite.csv", "CsPbI FAPbI MAPbI", "Instability index", "minimize", 139, 23707),
        ("pvlab_crossed_barrel.csv", "n theta r t", "toughness", "maximize", 1800, 51.54260273),
        ("dakota_cantilever.dat", "w t L p E X Y", "mass", "minimize", 70, 0.678927827),
        ("optuna_half_pruned.csv", "batch_size gamma", "reward", "maximize", 15, 155.631429),
        ("optuna_pruned_running.csv", "batch_size gamma", "value", "maximize", 4, 0),
        ("ax_cifar10.csv", "layer1 learning_rate", "total_accuracy", "maximize", 50, 82.21),
    ],
)
def test_other_tools_files(file, names, objective, goal, count, best):
    parameters = {name: {"min": 0, "max": 1e9} for name in names.split()}
    configure(parameters=parameters, objectives={objective: goal}, search={"noise": 0})
    bocli("import", needs.outside_data(file))
    assert (len(trials()), json.loads(bocli("best", "--json"))[0]["outputs"][objective]) == (count, best)


def results():
    return [(trial.parameters["x"], trial.outputs.get("f", trial.note)) for trial in trials()]


OPTUNA = """\
,number,{value},duration,params_x,user_attrs_g,state
0,0,2.0,0 days 00:00:01.5,0.25,1.0,COMPLETE
1,1,,0 days 00:00:00.1,,,FAIL
2,2,1.0,0 days 00:00:00.1,0.75,,PRUNED
3,3,3.0,0 days 00:00:01.5,0.5,1.0,COMPLETE
"""


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (OPTUNA.format(value="value"), "failed before every parameter"),
        (OPTUNA.format(value="value_f"), "Read params_x as x, value_f as f"),
        (",value,params_x\n0,2,0.25\n1,,\n2,3,0.5\n", "an Optuna table"),
        (
            "trial_index,arm_name,trial_status,f,x\n0,0_0,COMPLETED,2,.25\n1,1_0,STALE,1,1\n2,2_0,COMPLETED,3,.5",
            "STALE",
        ),
        ("%eval_id interface   x   f \n1  NO_ID  0.25  2 \n2  NO_ID  5e-01  3 \n", "a Dakota table"),
        ("Number,State,x,f\n1,solid,0.25,2\n2,liquid,0.5,3\n", "not used: Number, State"),
        ("x;f\nm/s;[kg m^-2]\n0,25;2\n0,5;3\n", "units, at line 2"),
        ("run,x,f\n1,0.25,2\n2,0.5,3\n\nMean:,0.375,2.5\nMin,0.25,2\n", "2 rows: a summary of the others"),
        ("run,x,f\n1,0.25,2\n2,0.5,3\nMean,0.375,2.5\nStd. Dev.,0.1,0.5\n", "2 rows: a summary"),
        ("run,x,f\nA,0.25,2\nB,0.5,3\nMean,0.375,2.5\nSource: lab book,,\n", "1 row: a summary"),
        ("run,x,f\n1,0.25,2\nSubtotal,0.25,2\n2,0.5,3\nSubtotal,0.5,3\n", "2 rows: a summary"),
        ("x,f,\n0.25,2,\n0.5,3,\n0.375,2.5,mean\n", "1 row: a summary"),
        ('"run no" "x" "f"\n"a b" 0.25 2\n"c" 0.5 3\n', "2 done"),
        ("pool,x,f\nmax,0.25,2\nmean,0.5,3\n", "2 done"),
        ("run,x,f\n1,0.25,2\n2,0.5,3\n3,0.75,-\n4,,\n", "no value for f, at line 4, 5"),
        ("x,f\n0.25,2\n# 0.75,1\n0.5,3\n", "commented out, at line 3"),
        ('"Run\nno.",x,f\n1,0.25,2\n2,0.5,3\n', "2 done"),
    ],
)
def test_layouts_of_the_same_two_results(text, said):
    assert said in imported(text)
    assert results() == [(0.25, 2), (0.5, 3)]


def test_a_centre_point_after_a_blank_line_is_no_summary():
    configure(parameters={name: {"min": 0, "max": 4} for name in "ab"})
    imported("a,b,f\n0,0,2\n4,0,6\n0,4,10\n4,4,14\n\n2,2,8\n1,2,7\n")
    assert [trial.outputs["f"] for trial in trials()] == [2, 6, 10, 14, 8, 7]


TABLES = [
    "id,x,f\nP 0,0.25,2\n\nid,x,f,g\nP 1,0.5,3,9\n",
    "id,x,f,g\nP 0,0.25,2,9\n\nF,X\n3,0.5\n",
    "Monday\nx,f\nmm,N\n0.25,2\n\nTuesday\nf,x\nN,mm\n3,0.5\n",
    "id,x,f\nA,0.25,2\nTotal,0.25,2\nid,x,f\nB,0.5,3\nTotal,0.5,3\n",
    "x,f\n0.25,2\n\nx,f,state\n0.5,3,done\n",
    "id,x,f\nA,0.25,2\nSubtotal,0.25,2\nB,0.5,3\nSubtotal,0.5,3\n",
    "x,f\nFirst batch\n0.25,2\n0.5,3\n-----\nMean (n=2),2.5\nSource: lab book\n",
]


@pytest.mark.parametrize("form", ["csv", "semicolons", "xlsx"])
@pytest.mark.parametrize("text", TABLES)
def test_import_and_queue_read_the_same_rows_of_tables_below_each_other(text, form):
    name = "old.xlsx" if form == "xlsx" else "old.csv"
    if form == "xlsx":
        workbook = Workbook()
        for line in text.splitlines():
            workbook.active.append(line.split(","))
        workbook.save(name)
    else:
        Path(name).write_text(text if form == "csv" else text.replace(",", ";").replace(".", ","))
    bocli("import", name)
    assert results() == [(0.25, 2), (0.5, 3)]
    bocli("queue", name)
    assert [trial.parameters["x"] for trial in trials()[2:]] == [0.25, 0.5]


def test_two_dakota_tables_in_one_file():
    imported("%eval_id x f\n1 0.25 2\n\nRestart\n%eval_id f g x\n2 3 9 0.5\n")
    assert results() == [(0.25, 2), (0.5, 3)]


def test_a_table_above_one_with_more_outputs_is_not_taken_for_its_title():
    configure(constraints=["g <= 1"])
    text = "x,f\n0.25,2\n\nx,f,g\n0.5,3,0\n"
    assert "no value for g, at line 2" in imported(text)
    imported(text, "--partial")
    assert [(trial.status, trial.outputs["f"]) for trial in trials()] == [("done", 3), ("partial", 2)]


def test_an_inactive_parameter_outside_its_range_does_not_keep_a_row_from_being_best():
    configure(parameters={"on": {"choices": [True, False]}, "x": {"min": 1, "max": 2, "when": "on", "otherwise": 0}})
    assert "never best" not in imported("on,x,f\nfalse,,1\n")
    assert "1 row with x outside" in imported("on,x,f\nfalse,,2\ntrue,0,0\n")


def test_another_studys_setups_and_shortcuts_are_carried_over():
    said = imported(
        "trial,status,x,f,origin,bocli_setup,bocli_shortcuts\n"
        "4,done,0.4,4,check,3,\n1,done,0.1,1,start,1,\n2,done,0.2,2,model,3,settled warm\n"
        "3,done,0.3,3,import,0,\n5,running,0.5,,model,4,\n"
    )
    assert [(each.setup, each.shortcuts) for each in trials()] == [(1, ()), (0, ()), (1, ("settled", "warm")), (0, ())]
    assert "2 rows ran with another constant or setup" in said


def test_an_older_studys_shortcuts_are_known_by_its_other_cells():
    imported(
        "trial,status,x,f,settled[a],settled[b],origin,note\n1,done,0.1,1,false,false,start,\n"
        "2,done,0.2,2,false,TRUE,model,\n3,done,0.3,3,false,false,model,flow[a] started from trial 1\n"
    )
    assert [trial.shortcuts for trial in trials()] == [(), ("settled",), ("warm",)]


@pytest.mark.parametrize("saved", [b"<v></v>", b"<v>0</v>", b"<v>2</v>"])
def test_a_formula_that_was_never_calculated_is_no_zero(saved):
    workbook = Workbook()
    for row in (["x", "f"], [0.25, "=A2*8"]):
        workbook.active.append(row)
    workbook.save("blank.xlsx")
    with ZipFile("blank.xlsx") as blank, ZipFile("old.xlsx", "w") as old:
        for name in blank.namelist():
            old.writestr(name, re.sub(rb"<v ?/>|<v></v>", saved, blank.read(name)))
    if saved == b"<v>2</v>":
        bocli("import", "old.xlsx")
        assert results() == [(0.25, 2)]
    else:
        assert "old.xlsx:2: f: '=A2*8' is a formula with no saved result" in bocli("import", "old.xlsx", code=2)


def test_optunas_blank_is_the_choice_none():
    configure(parameters={"x": {"choices": ["l2", "None"]}})
    imported("number,value,params_x,state\n0,1,,COMPLETE\n1,2,l2,COMPLETE\n")
    assert results() == [("None", 1), ("l2", 2)]


def test_other_systems_words_for_no_number_fail_the_row():
    assert "0 done, 3 failed" in imported("x,f\n0.1,-nan(ind)\n0.2,1.#INF00\n0.3,#ЗНАЧ!\n")


def test_choices_that_a_spreadsheet_took_for_dates_times_and_percentages():
    configure(parameters={"x": {"choices": ["3/4", "1-2", "1:2", "1:20", "10%", "1%"]}})
    cells = ["03/04/26", "4-Mar", "2026-01-02 00:00:00", "01:02:00 AM", "01:20", "10,00%", "05/04/26"]
    imported("x;f\n" + "".join(f"{cell};1\n" for cell in cells))
    assert [x for x, _ in results()] == ["3/4", "3/4", "1-2", "1:2", "1:20", "10%", "05/04/26"]


def test_optunas_numbered_objectives_are_not_guessed():
    configure(parameters={"y": {"min": 0, "max": 1}}, objectives={"f": "minimize", "h": "minimize"})
    text = "number,values_0,values_1,params_x,state\n0,1,2,0.5,COMPLETE\n"
    assert "--map values_0=f --map values_1=h" in imported(text, "--map", "x=y", code=2)
    imported(text, "--map", "x=y", "--map", "values_0=h", "--map", "values_1=f")
    assert [(trial.parameters, trial.outputs) for trial in trials()] == [({"y": 0.5}, {"h": 1, "f": 2})]


def test_a_failed_row_keeps_its_reason_whatever_its_results_say():
    imported('trial_index,arm_name,trial_status,status_reason,f,x\n0,0_0,FAILED,"mesh, bad",see log,0.5\n')
    assert results() == [(0.5, "mesh, bad")]


def test_a_second_import_fills_in_what_a_new_constraint_needs():
    text = "x,f,g\n0.25,2,9\n0.25,2,8\n0.5,3,0\n"
    imported(text)
    configure(constraints=["g <= 1"], search={"noise": 0})
    assert "Filled in new results for 3 rows" in imported(text)
    assert [trial.outputs["g"] for trial in trials()] == [9, 8, 0]
    assert "Left 3 rows: already" in imported(text)
    assert "Imported 1 row" in imported("x,f,g\n0.5,3,0.5\n")


def test_rows_that_break_a_constraint_on_parameters_are_named():
    configure(constraints=["x <= 0.3"], search={"noise": 0})
    assert "1 row outside the constraint 'x <= 0.3'" in imported("x,f\n0.25,2\n0.5,1\n")
    assert [trial.id for trial in Optimizer("c.yaml").best()] == [1]


def test_the_decimal_option_settles_text_but_never_a_workbooks_numbers():
    assert "--decimal" in imported("x;f\n1;1.234\n", code=2)
    imported("x;f\n1;1.234\n", "--decimal", ",")
    workbook = Workbook()
    for row in (["x", "f"], ["0,5", 1.234]):
        workbook.active.append(row)
    workbook.save("old.xlsx")
    bocli("import", "old.xlsx", "--decimal", ",")
    assert results() == [(1, 1234), (0.5, 1.234)]


ROWS = st.lists(st.tuples(st.sampled_from([0.1, 1 / 3]), st.sampled_from(["1", "2e-3", "nan"])), max_size=6)


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(ROWS, ROWS)
def test_a_file_that_has_grown_adds_only_its_new_rows(first, later):
    shutil.rmtree("c.study", ignore_errors=True)
    for rows in (first, first + later, first):
        imported("x,f\n" + "".join(f"{x},{f}\n" for x, f in rows))
    assert sorted(map(str, results())) == sorted(
        str((x, "f is not a number" if f == "nan" else float(f))) for x, f in first + later
    )


def test_a_stray_mark_beside_a_workbooks_table_is_passed_over():
    workbook = Workbook()
    for row in (["x", "f"], [0.125, 1], [0.25, 2, None, "?"], [None, None, None, None, "x"], [0.5, 4]):
        workbook.active.append(row)
    workbook.active.append([0.5, 4, None, "max"])
    workbook.save("old.xlsx")
    assert "a summary of the others, at line 6" in bocli("import", "old.xlsx")
    assert [trial.outputs["f"] for trial in trials()] == [1, 2, 4]


@pytest.mark.parametrize("text", ["  0.25   1.5e+00\n  0.5   2.5e+00\n", "0.25,1\n0.5,2\n", "0,25;1\n0,5;2\n"])
def test_a_table_without_a_header_is_asked_for_one(text):
    assert "old.csv:1: the table has no header" in imported(text, code=2)


def test_optunas_named_constraints():
    configure(constraints=["g <= 0"])
    imported("number,value,params_x,system_attrs_constraints:g,state\n0,2,0.25,-0.5,COMPLETE\n")
    assert trials()[0].outputs == {"f": 2, "g": -0.5}


@pytest.mark.parametrize(
    ("parameter", "said"),
    [
        ({"choices": [20, 40, 60]}, "not among today's choices (20, 40, 60), such as 40.3"),
        ({"min": 20, "max": 60, "step": 20}, "between today's steps"),
        ({"min": 20, "max": 40}, "outside today's range"),
    ],
)
def test_a_value_that_is_not_allowed_is_told_why(parameter, said):
    configure(parameters={"x": parameter})
    assert said in imported("x,f\n40.3,1\n")


def test_only_an_ambiguous_number_gets_advice_about_the_decimal_mark():
    assert "--decimal" in imported("x;f\n1;1,234\n", code=2)
    assert "--decimal" not in imported("x;f\n1;for the fraction\n", code=2)
