"""A calibration's answer against SciPy's least squares on the true model, and with each feature of a study."""

import numpy as np
import pytest
from scipy.optimize import curve_fit

from bocli.engine.analysis.advice import Recommendation, advise, has_converged
from bocli.engine.analysis.findings import Findings
from bocli.engine.surrogate.curves import components
from tests.calibrations import PARAMETERS, SD, TIMES, TRUTH, calibrate, cooling, noise, study_of

MEASURED = cooling(**TRUTH) + noise()


def oracle(measured=MEASURED, sd=SD):
    """The best values and their covariance."""
    sigma = sd and np.full(len(TIMES), sd)
    return curve_fit(lambda _, a, k: cooling(a, k), TIMES, measured, [2, 0.7], sigma, absolute_sigma=bool(sd))


def deviations(uncertainty):
    return [uncertainty.intervals[name].sd for name in TRUTH]


def assert_fits(best, uncertainty, rel=0.25):
    values, covariance = oracle()
    assert (np.abs([best.parameters[name] for name in TRUTH] - values) < np.sqrt(covariance.diagonal())).all()
    assert deviations(uncertainty) == pytest.approx(np.sqrt(covariance.diagonal()), rel=rel)


def said(uncertainty):
    return " ".join(uncertainty.remarks())


@pytest.mark.parametrize("shape", [(5, 400), (300, 400), (40, 3), (1, 7)])
def test_components_keep_each_length_and_while_few_each_distance(shape):
    rng = np.random.default_rng(0)
    table = rng.normal(size=shape) * 10 ** rng.uniform(0, 4, (shape[0], 1))
    scores = components(table)
    assert np.linalg.norm(scores, axis=1) == pytest.approx(np.linalg.norm(table, axis=1)) and scores.shape[1] <= 101
    if shape[0] < 100:
        assert np.linalg.norm(scores - scores[0], axis=1) == pytest.approx(np.linalg.norm(table - table[0], axis=1))


@pytest.mark.parametrize("sd", [SD, None])
def test_the_covariance_is_that_of_the_true_jacobian(sd):
    study = study_of(MEASURED, sd)
    best, uncertainty = calibrate(study, cooling, 13)
    covariance = oracle(sd=sd)[1]
    assert_fits(best, uncertainty)
    assert deviations(uncertainty) == pytest.approx(np.sqrt(covariance.diagonal()), rel=0.06)
    assert uncertainty.correlations["a"]["k"] == pytest.approx(
        covariance[0, 1] / np.sqrt(covariance.diagonal().prod()), abs=0.05
    )
    assert not said(uncertainty)
    assert advise(Findings(study.config, study.read(), 1)).recommendation is Recommendation.NO


@pytest.mark.parametrize(
    ("combine", "words"), [(lambda a, b: a * b, "the product a * b"), (lambda a, b: a + 0.5 * b, "the sum a + 0.5 * b")]
)
@pytest.mark.slow
def test_a_combination_that_alone_matters_is_named(combine, words):
    study = study_of(MEASURED, parameters=PARAMETERS | {"b": {"min": 0.3, "max": 2}})
    _, uncertainty = calibrate(study, lambda a, k, b: cooling(combine(a, b), k), 22)
    assert uncertainty.intervals["a"] is uncertainty.intervals["b"] is None
    assert f"data cannot fix a and b separately, but only {words}." in said(uncertainty)
    assert uncertainty.intervals["k"].sd == pytest.approx(np.sqrt(oracle()[1][1, 1]), rel=0.25)


def test_a_parameter_with_no_effect_is_not_fixed():
    study = study_of(MEASURED, parameters=PARAMETERS | {"b": {"min": 0, "max": 2}})
    best, uncertainty = calibrate(study, lambda a, k, b: cooling(a, k), 18)
    assert uncertainty.intervals["b"] is None and "cannot fix b within the bounds" in said(uncertainty)
    assert_fits(best, uncertainty)


def test_an_interval_at_a_bound_is_one_sided():
    study = study_of(MEASURED, parameters=PARAMETERS | {"a": {"min": 0.5, "max": 1.99}})
    best, uncertainty = calibrate(study, cooling, 12)
    interval = uncertainty.intervals["a"]
    assert (interval.high, interval.bound) == (pytest.approx(1.99), "max") and 1.9 < interval.low < best.parameters["a"]


def test_residuals_beyond_sd_widen_the_intervals_to_those_of_the_true_noise():
    _, uncertainty = calibrate(study_of(MEASURED, SD / 4, budget=14), cooling, 14)
    assert "does not explain the data, since the residuals are 3." in said(uncertainty)
    assert deviations(uncertainty) == pytest.approx(np.sqrt(oracle(sd=None)[1].diagonal()), rel=0.1)


@pytest.mark.parametrize("sd", [SD, None])
@pytest.mark.slow
def test_correlated_residuals_widen_the_intervals(sd):
    measured = MEASURED + 0.06 * np.sin(2 * TIMES)
    _, uncertainty = calibrate(study_of(measured, sd, budget=16), cooling, 16)
    assert "does not explain the data, since the residuals of y are correlated" in said(uncertainty)
    assert (deviations(uncertainty) > 1.5 * np.sqrt(oracle(measured, None)[1].diagonal())).all()


def test_exact_measurements_keep_the_stated_sd():
    _, uncertainty = calibrate(study_of(cooling(**TRUTH)), cooling, 12)
    assert deviations(uncertainty) == pytest.approx(np.sqrt(oracle()[1].diagonal()), rel=0.1) and not said(uncertainty)


@pytest.mark.parametrize("runs", [1, 2, 3, 4, 5])
def test_an_unfinished_fit_claims_no_more_than_it_knows(runs):
    _, uncertainty = calibrate(study_of(MEASURED), cooling, runs)
    for name, interval in uncertainty.intervals.items() if uncertainty else ():
        assert interval is None or interval.low <= TRUTH[name] <= interval.high
    assert runs == 1 or ("not finished" in said(uncertainty) and "not explain" not in said(uncertainty))


@pytest.mark.slow
def test_a_fit_on_fine_steps_is_finished_at_the_best_step():
    study = study_of(MEASURED, parameters=PARAMETERS | {"a": {"min": 0.5, "max": 5, "step": 0.05}})
    best, uncertainty = calibrate(study, cooling, 16)
    assert best.parameters["a"] == 2 and not said(uncertainty)
    assert deviations(uncertainty) == pytest.approx(np.sqrt(oracle()[1].diagonal()), rel=0.25)


@pytest.mark.slow
def test_a_study_converges_where_its_probes_would_be_rounded_onto_trials():
    parameters = {"a": {"min": 1, "max": 6, "type": "int"}, "k": {"min": 0.1, "max": 2, "step": 0.01}}
    study = study_of(MEASURED, parameters=parameters)
    calibrate(study, cooling, 18)
    assert has_converged(Findings(study.config, study.read(), 1))


def test_one_degree_of_freedom_gives_students_interval():
    rows = [0, 8, 20]
    model = lambda a, k: cooling(a, k)[rows]  # noqa: E731
    _, uncertainty = calibrate(study_of(MEASURED[rows], None), model, 18)
    _, covariance = curve_fit(lambda _, a, k: model(a, k), rows, MEASURED[rows], [2, 0.7])
    interval = uncertainty.intervals["a"]
    assert interval.high - interval.low == pytest.approx(2 * 12.7 * np.sqrt(covariance[0, 0]), rel=0.25)


def test_a_large_offset_leaves_the_estimated_sd_alone():
    _, uncertainty = calibrate(study_of(1e7 + MEASURED, None), lambda a, k: 1e7 + cooling(a, k), 13)
    assert deviations(uncertainty) == pytest.approx(np.sqrt(oracle(sd=None)[1].diagonal()), rel=0.1)


@pytest.mark.slow
def test_two_entries_without_sd_are_weighed_by_their_own_noise():
    match = {"y": {"value": MEASURED}, "z": {"value": 1000 * (cooling(**TRUTH) + 20 * noise(1))}}
    study = study_of(None, match=match)
    best, uncertainty = calibrate(study, lambda a, k: {"y": cooling(a, k), "z": 1000 * cooling(a, k)}, 14)
    assert_fits(best, uncertainty)
    assert list(map(uncertainty.estimated_sd, study.config.problem.match.measurements)) == pytest.approx(
        [SD, 400], rel=0.3
    )


@pytest.mark.slow
def test_single_values_are_matched_too():
    match = {f"y{index}": {"value": value, "sd": SD} for index, value in enumerate(MEASURED)}
    model = lambda a, k: dict(zip(match, cooling(a, k).tolist(), strict=True))  # noqa: E731
    assert_fits(*calibrate(study_of(None, match=match), model, 13))


@pytest.mark.slow
class TestWithOtherFeatures:
    def test_workers(self):
        assert_fits(*calibrate(study_of(MEASURED), cooling, 24, workers=4))

    def test_crashes(self):
        study = study_of(MEASURED)
        assert_fits(*calibrate(study, lambda a, k: None if a > 2.4 or k > 1.2 else cooling(a, k), 25))
        assert study.standing().failures

    def test_a_run_that_blows_up(self):
        assert_fits(
            *calibrate(study_of(MEASURED), lambda a, k: cooling(a, k) * (1e25 if a > 3.3 or k > 1.1 else 1), 30)
        )

    def test_jitter(self):
        rng = np.random.default_rng(0)
        assert_fits(*calibrate(study_of(MEASURED), lambda a, k: cooling(a, k) + rng.normal(0, SD / 30, 30), 25))

    def test_an_integer_and_a_choice(self):
        laws = {
            "linear": lambda k, n: 1 / (1 + k * TIMES) ** n,
            "exponential": lambda k, n: np.exp(-k * TIMES ** (n / 3)),
            "bell": lambda k, n: np.exp(-k * TIMES**2 / n),
        }
        parameters = PARAMETERS | {"n": {"min": 1, "max": 8, "type": "int"}, "law": {"choices": list(laws)}}
        best, uncertainty = calibrate(
            study_of(MEASURED, parameters=parameters), lambda a, k, n, law: a * laws[law](k, n), 45
        )
        assert (best.parameters["n"], best.parameters["law"]) == (3, "exponential")
        assert_fits(best, uncertainty)

    def test_levels(self):
        study = study_of(MEASURED, parameters=PARAMETERS | {"mesh": {"fidelity": [1, 2], "cost": [1, 10]}}, budget=10)
        while study.standing(as_observed=True).spent < 9.5:
            best, uncertainty = calibrate(study, lambda a, k, mesh: cooling(a, k * (1.05 if mesh == 1 else 1)), 1)
        assert best.parameters["mesh"] == 2 and sum(each.parameters["mesh"] == 1 for each in study.read()) > 5
        assert_fits(best, uncertainty, rel=0.5)

    @pytest.mark.parametrize("repeats", [1, 10])
    def test_a_limit_on_the_curve(self, repeats):
        """The longer curve has its peak modelled as a whole."""
        study = study_of(np.repeat(MEASURED, repeats), constraints="max(y) <= 1.7")
        best, _ = calibrate(study, lambda a, k: np.repeat(cooling(a, k), repeats), 22)
        (k,), _ = curve_fit(lambda _, k: 1.7 * np.exp(-k * (TIMES - 0.1)), TIMES, MEASURED, [0.7])
        assert best.parameters == pytest.approx({"a": 1.7 * np.exp(0.1 * k), "k": k}, rel=0.01)

    def test_an_equality_of_parameters(self):
        study = study_of(MEASURED, parameters=PARAMETERS | {"b": {"min": 0, "max": 5}}, constraints="a + b == 5")
        best, uncertainty = calibrate(study, lambda a, k, b: cooling(a, k), 18)
        assert_fits(best, uncertainty)
        assert uncertainty.correlations["a"]["b"] == pytest.approx(-1)

    def test_a_constrained_misfit(self):
        keys = {"objectives": {"k": "maximize"}, "constraints": "misfit <= 120"}
        best, uncertainty = calibrate(study_of(MEASURED, **keys), cooling, 30)
        values, covariance = oracle()
        least = np.sum(((cooling(*values) - MEASURED) / SD) ** 2)
        assert best.parameters["k"] == pytest.approx(values[1] + np.sqrt((120 - least) * covariance[1, 1]), rel=0.02)
        assert uncertainty is None

    def test_a_front(self):
        study = study_of(MEASURED, objectives={"misfit": "minimize", "a": "minimize"})
        calibrate(study, cooling, 30)
        misfits = [each.outputs["misfit"] for each in study.best()]
        assert len(misfits) >= 8 and min(misfits) < 300

    def test_a_second_valley(self):
        wave = lambda a, k: a * np.sin(1.5 * k * TIMES)  # noqa: E731
        best, _ = calibrate(study_of(wave(2, 2.2) + noise(), start=[{"a": 0.6, "k": 0.3}]), wave, 60)
        assert best.parameters == pytest.approx({"a": 2, "k": 2.2}, rel=0.01)

    def test_a_better_valley_beside_the_first_is_found_before_the_study_converges(self):
        """The data fix how far a is from 0.2, and only just its side. The descent comes from the wrong one."""
        model = lambda a, b, c: 100 * np.array([np.hypot(a - 0.2, 0.02), 0.2 * a, b, c])  # noqa: E731
        parameters, start = {name: {"min": 0, "max": 1} for name in "abc"}, {"a": 0.7, "b": 0.5, "c": 0.5}
        study = study_of(model(0.14, 0.3, 0.6), 1, parameters=parameters, start=[start])
        best, _ = calibrate(study, model, 8)
        while not has_converged(Findings(study.config, study.read(), 1)):
            best, _ = calibrate(study, model, 1)
            assert len(study.read()) < 40
        assert best.parameters["a"] == pytest.approx(0.14, abs=0.01)

    def test_two_fits_that_are_as_good(self):
        parameters = PARAMETERS | {"a": {"min": -2, "max": 2.5}}
        _, uncertainty = calibrate(study_of(MEASURED, parameters=parameters), lambda a, k: cooling(a * a, k), 45)
        assert "Other values of a fit about as well" in said(uncertainty)
        assert uncertainty.intervals["a"].low < -1.4 and uncertainty.intervals["a"].high > 1.4

    def test_an_interval_ends_where_the_misfit_of_a_worse_valley_meets_the_rise_limit(self):
        model = lambda a, b: np.array([abs(a - 0.5) / 0.03, a / 0.32, b / 0.03])  # noqa: E731
        measured, parameters = model(0.25, 0.6), {name: {"min": 0, "max": 1} for name in "ab"}
        study = study_of(measured, 1, parameters=parameters, start=[{"a": a, "b": 0.6} for a in (0.746, 0.25)])
        interval = calibrate(study, model, 16)[1].intervals["a"]
        within = [a for a in np.linspace(0, 1, 2001) if np.sum((model(a, 0.6) - measured) ** 2) <= 1.96**2]
        assert within[-1] > 0.77 and (interval.low, interval.high) == pytest.approx((within[0], within[-1]), abs=0.008)

    def test_a_valley_that_curves(self):
        """The misfit is (b / 0.1)² along a parabola. A linear interval sees only the 0.01 across that."""
        study = study_of([0, 0], 1, parameters={name: {"min": -1, "max": 1.3} for name in "ab"})
        _, uncertainty = calibrate(study, lambda a, b: np.array([(a - 2 * b * b) / 0.01, b / 0.1]), 22)
        interval = uncertainty.intervals["a"]
        assert 2 * 0.196**2 * 0.7 < interval.high < 2 * 0.196**2 * 1.3 and interval.low > -0.03
