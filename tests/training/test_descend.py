import numpy as np
import pytest

import spacefill as sf

SQUARED = sf.Problem(power=2)
PLAIN = {"optimizer": "sgd", "momentum": 0, "schedule": "constant"}
T = np.linspace(0, 1, 64)[:, None]
SPIRAL = 4 * T - 2, 0.9 * T * np.hstack([np.cos(4 * np.pi * T), np.sin(4 * np.pi * T)])


def spiral_run(seed=0, steps=300, **options):
    start = sf.Network.random((1, 32, 2), rng=seed)
    return sf.descend(start, pairs=SPIRAL, steps=steps, holdout=0, validation=0, **options)


def spiral_loss(result):
    return np.mean((result.network(SPIRAL[0]) - SPIRAL[1]) ** 2)


@pytest.mark.parametrize(
    ("layers", "activation", "most"),
    [
        ((1, 10, 2), "tanh", 0.0090),
        ((1, 32, 32, 2), "tanh", 0.0072),
        ((1, 32, 32, 2), "sine", 0.0068),
        ((2, 64, 64, 8), "tanh", 0.318),
        ((5, 10, 25), "tanh", 1.822),
        ((5, 64, 64, 25), "tanh", 1.744),
    ],
)
def test_defaults_come_close_to_the_bound_and_never_pass_it(layers, activation, most):
    result = sf.descend(layers, SQUARED, activation=activation, rng=0)
    assert result.success
    assert sf.lower_bound(layers[-1], SQUARED) - 4 * result.sf.stderr < result.sf.value < most


@pytest.mark.parametrize("activation", ["tanh", "sine", "relu", "leaky_relu"])
def test_deep_networks_train(activation):
    result = sf.descend((2, *[16] * 20, 3), activation=activation, steps=600, rng=0)
    assert result.sf.value < 1.08 * sf.lower_bound(3)


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("objective", ["sf", "stretch"])
@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adadelta", "lipschitz", "soap"])
def test_every_optimizer_lowers_sf(optimizer, objective, power):
    problem, start = sf.Problem(power=power), sf.Network.random((5, 10, 25), rng=0)
    steps = 500 if objective == "sf" else 8000
    result = sf.descend(
        start, problem, objective=objective, optimizer=optimizer, steps=steps, rng=0
    )
    assert result.success
    assert result.sf.value < 0.95 * sf.estimate_sf(start, problem, rng=0).value


@pytest.mark.parametrize(
    ("layers", "low", "high"), [((1, 10, 2), 0.151, 0.168), ((5, 10, 25), 2.12, 2.17)]
)
def test_original_preset_lands_in_the_original_range(layers, low, high):
    runs = [sf.descend(layers, preset="original", rng=seed) for seed in range(9)]
    assert low < np.median([run.sf.value for run in runs]) < high


@pytest.mark.parametrize("name", ["sgd", "adam", "adadelta"])
def test_updates_follow_their_definitions(name):
    x, y = np.array([[1.0, -2.0], [0.5, 3.0]]), np.array([[0.3], [-1.0]])
    start, inputs = sf.Network((2, 1), [0.2, -0.1, 0.4], "identity"), np.column_stack([x, [1, 1]])
    p, first, second = start.params.astype(float), 0, 0
    for step in range(1, 21):
        g = inputs.T @ (inputs @ p - y[:, 0]) / 2
        if name == "sgd":
            move = first = 0.9 * first + g
        elif name == "adam":
            first, second = 0.9 * first + 0.1 * g, 0.99 * second + 0.01 * g * g
            move = first / (1 - 0.9**step) / np.sqrt(second / (1 - 0.99**step))
        else:
            second = 0.9 * second + 0.1 * g * g
            move = g * np.sqrt((first + 1e-6) / (second + 1e-6))
            first = 0.9 * first + 0.1 * move**2
        p = p * [0.99, 0.99, 0.95] - 0.05 * move
    result = sf.descend(
        start, pairs=(x, y), optimizer=name, steps=20, rate=0.05, schedule="constant",
        layer_rates="equal", weight_decay=0.01, bias_decay=0.05,
    )  # fmt: skip
    np.testing.assert_allclose(result.network.params, p, atol=2e-6)
    assert result.sf is None


def test_lipschitz_beats_the_best_fixed_rate_tenfold_on_the_spiral():
    ratios = []
    for seed in range(5):
        fixed = [spiral_run(seed, 2000, rate=rate, **PLAIN) for rate in (0.1, 0.2, 0.4, 0.8, 1.6)]
        ratios.append(
            spiral_loss(spiral_run(seed, 2000, optimizer="lipschitz"))
            / min(map(spiral_loss, fixed))
        )
    assert np.median(ratios) < 0.1


def test_lipschitz_measures_the_curvature_of_a_quadratic():
    net = sf.Network.from_arrays([[[1.0]]], None, "identity")
    result = sf.descend(net, pairs=([3.0], [0.0]), optimizer="lipschitz", steps=10, momentum=0)
    np.testing.assert_allclose(result.history["lipschitz"][2:], 9, rtol=1e-3)
    np.testing.assert_allclose(result.history["rate"][3:], 1 / 18, rtol=1e-3)


@pytest.mark.parametrize("power", [1, 2])
def test_lipschitz_rests_at_a_zero_gradient(power):
    net = sf.Network((1, 2, 1))
    result = sf.descend(net, sf.Problem(power=power), pairs=([1.0], [0.0]), optimizer="lipschitz")
    assert result.success
    assert not result.network.params.any()


def test_backtracking_never_keeps_a_step_longer_than_one_over_l():
    free, checked = (spiral_run(optimizer="lipschitz", backtrack=b).history for b in (False, True))
    assert (checked["rate"] * checked["lipschitz"]).max() <= 1 + 1e-5
    assert (free["rate"] * free["lipschitz"]).max() > 1


def test_the_squared_loss_keeps_l_bounded_at_a_kink():
    def largest(smooth):
        net, problem = sf.Network.from_arrays([[[1.0]]], None, "identity"), sf.Problem(power=1)
        options = {"optimizer": "lipschitz", "smooth_secant": smooth, "steps": 100}
        return sf.descend(net, problem, pairs=([1.0], [0.3]), **options).history["lipschitz"].max()

    assert largest(True) < 1.1
    assert largest(False) > 100


def test_folding_the_rate_gives_the_same_update():
    plain, folded = (spiral_run(rate=0.3, fold_rate=fold, **PLAIN) for fold in (False, True))
    np.testing.assert_allclose(folded.network.params, plain.network.params, atol=1e-5)


def test_fan_out_divides_a_layers_rate_by_the_units_it_feeds():
    start = sf.Network.random((1, 32, 2), rng=0)
    equal, divided = (
        start.split(
            spiral_run(steps=1, rate=1, layer_rates=how, **PLAIN).network.params - start.params
        )
        for how in ("equal", "fan_out")
    )
    np.testing.assert_allclose(divided[0][0], equal[0][0] / 2, atol=3e-7)
    np.testing.assert_array_equal(divided[1][0], equal[1][0])


@pytest.mark.parametrize("optimizer", ["adam", "lipschitz"])
def test_sign_flips_are_counted_or_forbidden(optimizer):
    start = sf.Network.random((1, 32, 2), rng=0).params
    free, held = (spiral_run(optimizer=optimizer, forbid_flips=f) for f in (False, True))
    assert free.history["flips"].sum() >= np.sum(free.network.params * start < 0) > 0
    assert held.history["flips"].sum() == np.sum(held.network.params * start < 0) == 0


@pytest.mark.parametrize("batch", [1, 20])
def test_minibatches_fit_sorted_pairs(batch):
    assert spiral_loss(spiral_run(steps=20_000, batch=batch, rng=0)) < 0.3 * np.mean(SPIRAL[1] ** 2)


@pytest.mark.parametrize("optimizer", ["adam", "lipschitz", "sgd"])
@pytest.mark.parametrize(
    ("scale", "offset", "height"), [(1, 0, 1), (20, 2000, 500), (9, 2e9, 1e-3)]
)
def test_pairs_in_any_units_are_fitted(scale, offset, height, optimizer):
    t = np.linspace(-1, 1, 200)
    x, y = offset + scale * t, height * (2 + np.sin(3 * t))
    result = sf.descend((1, 16, 1), pairs=(x[::2], y[::2]), optimizer=optimizer, rng=0)
    assert np.mean((result.network(x)[:, 0] - y) ** 2) < 0.01 * y.var()


@pytest.mark.parametrize("activation", ["identity", "tanh"])
def test_divergence_is_reported_with_a_finite_network(activation):
    result = sf.descend(
        (2, 8, 3), SQUARED, activation=activation, rate=1e4, steps=200, rng=0, **PLAIN
    )
    assert not result.success
    assert "lower the rate" in result.message
    assert np.isfinite(result.network.params).all()


@pytest.mark.parametrize("train", [sf.descend, sf.evolve])
def test_more_steps_never_spoil_a_trained_network(train):
    trained = sf.descend((1, 10, 2), steps=10_000, rng=0)
    harsh = {"steps": 100, "rate": 0.3} if train is sf.descend else {"generations": 10, "pop": 2}
    more = train(trained.network, rng=0, **harsh)
    assert more.sf.value < 1.01 * trained.sf.value
    assert more.success and not more.gained and trained.gained
    assert trained.start_sf == pytest.approx(trained.watch["sf"][0], rel=0.05)


@pytest.mark.parametrize("count", [20, 200])
def test_more_steps_never_spoil_a_close_fit(count):
    x = np.linspace(-2, 2, count)
    trained = sf.descend((1, 16, 1), pairs=(x, np.sin(x)), rng=0).network
    more = sf.descend(trained, pairs=(x, np.sin(x)), steps=20, rng=0)
    assert more.success and "kept the start" in more.message
    assert np.array_equal(more.network.params, trained.params)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1000, 5000), (1e-4, 0)])
@pytest.mark.parametrize("train", [sf.descend, sf.evolve])
def test_data_of_any_size_is_covered(train, scale, offset):
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 2000)
    problem = sf.Problem(
        data=offset + 3 * scale * np.column_stack([np.cos(angles), np.sin(angles)])
    )
    options = {"steps": 1500} if train is sf.descend else {"pop": 60, "generations": 300, "sets": 2}
    # Untrained starts score 0.14 to 0.33 of a constant.
    assert train((2, 16, 2), problem, rng=0, **options).sf.value < 0.13 * sf.collapsed_sf(
        2, problem
    )


def test_data_out_of_a_networks_reach_is_refused():
    with pytest.raises(ValueError, match="tanh output cannot reach"):
        sf.descend(sf.Network((1, 4, 1)), sf.Problem(data=[0.0, 5.0]))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"pairs": ([1, 2], [[1, 2]])}, "equally long"),
        ({"pairs": ([1], [[1, 2, 3]])}, r"y must have shape \(rows, 2\)"),
        ({"pairs": ([np.nan], [[0, 0]])}, r"x\[0\] is nan"),
        ({"pairs": SPIRAL, "objective": "sf"}, "proxy objective"),
        ({"optimizer": "lipschitz", "rate": 0.1}, "rate"),
        ({"backtrack": True}, "backtrack"),
        ({"steps": 10**15}, "GiB"),
    ],
)
def test_bad_settings_are_named(options, words):
    with pytest.raises(ValueError, match=words):
        sf.descend((1, 4, 2), **options)


def test_the_original_preset_fits_every_pair(rng):
    x, y = rng.uniform(-0.9, 0.9, (2, 200, 1))
    start = sf.Network.random((1, 4, 1), rng=rng)
    result = sf.descend(start, pairs=(x, y), preset="original", steps=2, rng=0)
    everything = sf.descend(
        start, pairs=(x, y), preset="original", steps=2, holdout=0, validation=0, rng=1
    )
    np.testing.assert_allclose(result.history["loss"], everything.history["loss"], rtol=1e-5)
