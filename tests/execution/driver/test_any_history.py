"""Whatever is done to a study, a confirmed answer is what a cold run of today's config gives, and no result is lost.

BOCLI_TEST_HISTORIES sets how many random histories the slow test goes through.
"""

import json
import os
import random
import signal
import time

import pytest

from tests.bench import until

# It moves from its start to the target, of which a warm start leaves a share of the way undone. At its very end it
# gains a little more, so that a run which was ended early is never quite right.
SOLVER = """\
trap 'echo $now > state; exit 0' TERM
target=$(awk '{print $1 * {{re}} + OFFSET}' mesh)
now=$(cat start 2>/dev/null) || { now=40; cold=1; }
[ -f history ] || echo "n a b" > history
awk -v t=$target -v s=$now -v m=${cold:+0} -v OFMT=%.12g 'BEGIN {
    t += (m == "" ? MEMORY : 0) * (s - t)
    for (n = 1; n <= 48; n++) print n, a = t + (n < 48 ? (s - t) * 0.2^n + 1e-4 : 0), a + 1 }' |
while read -r row; do echo "$row" >> history; case $row in ?[048]\\ *) sleep 0.02 ;; esac; done &
wait
tail -1 history | cut -d' ' -f2 > state
"""


class World:
    """A study of stages, cases, levels, warm starts and watching, whose true answer is known."""

    def __init__(self, bench, chance):
        self.bench, self.chance = bench, chance
        self.cases, self.offset, self.scale, self.centre, self.column = {"low": 1}, 1, 1, 3, "a"
        self.memory, self.remarks, self.budget = chance.choice([0, 0.001, 0.3]), "", 3
        self.has_levels, self.is_warm, self.is_watched = (chance.random() < share for share in (0.3, 0.7, 0.6))
        self.results, self.copy = {}, None
        self.write()

    def truth(self, x):
        """The value of a cold run at the last level."""
        shape = (x - self.centre) ** 2
        return sum(self.scale * (shape * re + self.offset) + (self.column == "b") for re in self.cases.values())

    def write(self):
        solver = SOLVER.replace("OFFSET", str(self.offset)).replace("MEMORY", str(self.memory))
        self.bench.write("case/solve.sh", solver + self.remarks)
        self.bench.write("case/post.awk", f'END {{ print "a", {self.scale} * $2, "b", {self.scale} * $2 + 1 }}\n')
        parameters = {"x": {"min": 0, "max": 10}}
        derived = {"value": "sum(f)", "centre": self.centre}
        if self.has_levels:
            parameters["level"] = {"fidelity": [1, 2], "cost": [1, 2]}
        else:
            derived["level"] = 2
        solve = {"command": "bash solve.sh", "per_case": True, "outputs": {"flow": {"file": "history", "column": "a"}}}
        if self.is_warm:
            solve["warm_start"] = {"copy": {"state": "start", "history": "history"}}
        if self.is_watched:
            solve["watch"] = {"settle": {"flow": 0.01}, "last": 3}
        record = "echo {{trial}} {{x}} {{case}} >> {{config_dir}}/ledger"
        post = {
            "command": ["awk -v OFMT=%.12g -f post.awk history", record],
            "outputs": {"f": {"regex": self.column + r" (\S+)"}},
        }
        stages = {"mesh": {"command": "echo {{(x - centre) ** 2 - (level == 1)}} > mesh"}, "solve": solve, "post": post}
        cases = {name: {"re": re} for name, re in self.cases.items()}
        keys = {"parameters": parameters, "derived": derived, "cases": cases, "template": "case", "budget": self.budget}
        self.bench.configure(None, stages=stages, parallel=2, search={"design_size": 50, "noise": 0}, **keys)

    def edit(self):
        kind = self.chance.choice(
            ["offset", "scale", "centre", "remark", "case", "constant of a case", "column", "warm"]
        )
        if kind in ("offset", "scale", "centre"):
            setattr(self, kind, self.chance.randint(1, 4))
        elif kind == "remark":
            self.remarks += "# a remark\n"
        elif kind == "case":
            self.cases = {"low": self.cases["low"]} | ({} if "high" in self.cases else {"high": 2})
        elif kind == "constant of a case":
            self.cases["low"] = self.chance.randint(1, 3)
        elif kind == "column":
            self.column = "b" if self.column == "a" else "a"
        else:
            self.is_warm = not self.is_warm
        self.write()

    def run(self):
        self.budget += self.chance.randint(0, 1)
        self.write()
        self.bench.call("run")
        assert all(entry["confirmed"] for entry in self.bench.best())

    def kill(self):
        self.budget += 2
        self.write()
        before, driver = self.bench.rows(), self.bench.spawn()
        until(lambda: driver.poll() is not None or self.bench.rows() != before)
        time.sleep(self.chance.uniform(0, 0.6))
        if driver.poll() is None:
            os.killpg(driver.pid, signal.SIGKILL)
        driver.wait()
        if self.chance.random() < 0.3:
            self.bench.close()  # as a reboot would

    def retry(self):
        if done := [row["trial"] for row in self.bench.rows() if row["status"] == "done"]:
            number = self.chance.choice(done)
            self.bench.call("retry", number, "--stage", self.chance.choice(["solve", "post"]), code=(0, 2))
            self.results.pop(number, None)

    def reread(self):
        self.bench.call("reread")

    def queue(self):
        self.bench.call("queue", f"x={self.chance.uniform(0, 10):.3f}")

    def save_an_old_copy(self):
        table = self.bench.study / "trials.csv"
        earlier, self.copy = self.copy, table.read_text()
        if earlier:
            table.write_text(earlier)
            self.queue()

    def verify(self):
        for entry in self.bench.best():
            if entry["confirmed"]:
                assert entry["outputs"]["value"] == pytest.approx(self.truth(entry["parameters"]["x"]), rel=1e-5)
        rows = {row["trial"]: row for row in self.bench.rows()}
        for number, (x, flow) in self.results.items():
            is_being_completed = rows[number]["status"] in ("pending", "running")
            assert rows[number]["x"] == x and (is_being_completed or rows[number]["flow[low]"] == flow)
        self.results = {key: (row["x"], row["flow[low]"]) for key, row in rows.items() if row["status"] == "done"}


def live_through(bench, seed, length):
    chance = random.Random(seed)
    world = World(bench, chance)
    acts = [world.edit] * 4 + [world.run] * 2 + [world.save_an_old_copy] * 2
    acts += [world.kill, world.retry, world.retry, world.reread, world.queue]
    for act in (world.run, *chance.choices(acts, k=length)):
        print(act.__name__)
        act()
        world.verify()
    world.budget += sum(row["status"] == "pending" for row in bench.rows())
    world.run()
    world.verify()
    rows = {row["trial"]: row for row in bench.rows()}
    assert all((rows[number]["status"], rows[number]["x"]) == ("done", x) for number, x, _ in bench.ledger())
    (answer,) = bench.best()
    alone = bench.call("eval", "-o", str(bench.folder / "alone"))
    assert float(alone.split("value = ")[1].split()[0]) == pytest.approx(answer["outputs"]["value"], rel=1e-9)
    assert json.loads(bench.call("status", "--json"))["counts"]["running"] == 0


def test_a_short_history(bench):
    live_through(bench, seed=0, length=6)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 1 + int(os.environ.get("BOCLI_TEST_HISTORIES", 6))))
def test_a_long_history(bench, seed):
    live_through(bench, seed, length=16)
