"""Every file that a command leads to is part of the setup, and none that its runs write."""

import pytest

from tests.execution.driver.test_setups import best

SOLVE = "awk 'BEGIN {print ARGV[1] + OFFSET}' $1\n"
IN_TEMPLATE = {"template": "case"}

# The config's keys, and the files. The one with OFFSET in it is edited.
LAYOUTS = {
    "a program with a suffix": ({"command": "./solver.x {{x}}"}, {"solver.x": SOLVE}),
    "three scripts deep": (
        {"command": "sh a.sh {{x}}"},
        {"a.sh": "sh b.sh $1", "b.sh": "# use: > c.sh X\nsh c.sh $1", "c.sh": SOLVE},
    ),
    "beside its caller": (
        {"command": "sh {{config_dir}}/tools/a.sh {{x}}", **IN_TEMPLATE},
        {"tools/a.sh": 'sh "$(dirname "$0")/b.sh" $1', "tools/b.sh": SOLVE, "case/mesh": ""},
    ),
    "after cd": ({"command": "cd sim && sh b.sh {{x}}"}, {"sim/b.sh": SOLVE}),
    "through env": ({"command": "sh $SOLVER {{x}}", "env": {"SOLVER": "./b.sh"}}, {"b.sh": SOLVE}),
    "on the PATH of env": (
        {"command": "solver {{x}}", "env": {"PATH": "{{config_dir}}/bin:$PATH"}, **IN_TEMPLATE},
        {"bin/solver": SOLVE, "case/mesh": ""},
    ),
    "from the template": (
        {"command": "sh Allrun {{x}}", **IN_TEMPLATE},
        {"case/Allrun": "sh {{config_dir}}/b.sh $1", "b.sh": SOLVE},
    ),
    "above the trial's folder": (
        {"command": "sh ../../../b.sh {{x}}", **IN_TEMPLATE},
        {"b.sh": SOLVE, "case/mesh": ""},
    ),
    "a Python module": (
        {"command": "python3 -BS sim.py {{x}}"},
        {
            "sim.py": "import sys\nfrom model import loads\nprint(float(sys.argv[1]) + loads.offset)",
            "model/loads.py": "offset = OFFSET",
        },
    ),
    "a data file": (
        {"command": "awk '{print $1 + {{x}}}' {{config_dir}}/loads.dat", **IN_TEMPLATE},
        {"loads.dat": "OFFSET\n", "case/mesh": ""},
    ),
    "an input that is named like a log": (
        {"command": "awk '{print $1 + {{x}}}' well.log", **IN_TEMPLATE},
        {"case/well.log": "OFFSET\n"},
    ),
}


def write(bench, files, offset):
    for name, text in files.items():
        bench.write(name, text.replace("OFFSET", str(offset))).chmod(0o644 if name.endswith(".dat") else 0o755)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_edit_is_seen(bench, layout):
    keys, files = LAYOUTS[layout]
    bench.configure(points=[1], **keys)
    write(bench, files, 0)
    bench.call("run")
    assert best(bench) == (1, 1, True)
    write(bench, {name: text for name, text in files.items() if "OFFSET" in text}, 5)
    assert best(bench) == (1, 1, False)


def test_a_script_that_a_choice_selects(bench):
    parameters = {"x": {"min": 0, "max": 9}, "m": {"choices": ["a.sh", "b.sh"]}}
    bench.configure("sh {{m}} {{x}}", parameters=parameters, start=[{"x": 1, "m": "b.sh"}], budget=1)
    write(bench, {"a.sh": SOLVE, "b.sh": SOLVE}, 0)
    bench.call("run")
    write(bench, {"b.sh": SOLVE}, 5)
    bench.call("run")
    assert best(bench) == (2, 6, True)


def test_a_link_within_the_template(bench):
    write(bench, {"case/coarse/b.sh": SOLVE}, 0)
    write(bench, {"case/fine/b.sh": SOLVE}, 5)
    bench.configure("sh mesh/b.sh {{x}}", [1], **IN_TEMPLATE)
    for target in ("coarse", "fine"):
        (bench.folder / "case/mesh").unlink(missing_ok=True)
        (bench.folder / "case/mesh").symlink_to(target)
        bench.call("run")
    assert best(bench) == (2, 6, True)


def test_a_file_that_each_run_changes_counts_only_when_the_user_does(bench):
    script = bench.write("params.sh", "X=0\nOFFSET=0\n")
    bench.configure("sed -i 's/^X=.*/X={{x:g}}/' params.sh && . ./params.sh && echo $((X + OFFSET))", [3, 1, 2])
    bench.call("run")
    bench.call("eval", "x=7", "-o", str(bench.folder / "alone"))
    assert best(bench) == (2, 1, True) and len(bench.rows()) == 3
    script.write_text(script.read_text().replace("OFFSET=0", "OFFSET=5"))
    bench.call("run")
    assert best(bench) == (4, 6, True) and len(bench.rows()) == 4


def test_a_helper_that_is_edited_during_the_last_trial(bench):
    write(bench, {"b.sh": SOLVE}, 0)
    write(bench, {"edited": SOLVE, "a.sh": "[ $1 = 2 ] && cp edited b.sh; sh b.sh $1"}, 5)
    bench.configure("sh a.sh {{x}}", [3, 1, 2])
    bench.call("run")
    assert best(bench)[1:] == (6, True)


def test_an_edit_during_a_trial_that_is_undone_later(bench):
    write(bench, {"b.sh": SOLVE, "case/mesh": ""}, 0)
    write(bench, {"edited": SOLVE}, -5)
    edit = "[ {{trial}} = 2 ] && (cd {{config_dir}}; cp edited b.sh)"
    bench.configure(f"{edit}; sh {{{{config_dir}}}}/b.sh {{{{x}}}}", [1, 2], **IN_TEMPLATE)
    bench.call("run")
    write(bench, {"b.sh": SOLVE}, 0)
    bench.call("run")
    assert best(bench)[1:] == (1, True)


def test_a_template_that_is_the_configs_folder_gains_inputs_but_not_results(bench):
    bench.write("solve.sh", "[ -f loads.txt ] && . ./loads.txt; echo $(($1 + ${OFFSET:-0})) | tee f")
    keep = "mkdir -p {{config_dir}}/kept; cp f {{config_dir}}/kept/{{trial}}.dat; echo 1 >> {{config_dir}}/count.dat"
    bench.configure(["sh solve.sh {{x}}", keep], [3, 1, 2], template=".")
    bench.call("run")
    bench.write("notes.md", "fine so far")
    assert best(bench) == (2, 1, True) and len(bench.rows()) == 3
    bench.write("loads.txt", "OFFSET=5")
    bench.call("run")
    assert best(bench) == (4, 6, True) and len(bench.rows()) == 4
