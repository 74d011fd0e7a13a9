"""What `spacefill.kernels` promises to those who call it directly."""

import inspect
import pickle

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import spacefill as sf
from spacefill import kernels
from spacefill.kernels import serial
from spacefill.kernels.runtime.jit import read_only

NAMES = [name for name in kernels.__all__ if hasattr(getattr(kernels, name), "py_func")]
every_kernel = pytest.mark.parametrize("name", NAMES)
# Where each kernel's outputs are among its arguments, if not just the last.
WRITTEN = {
    "backward": [5, 6, 7], "breed": [7, 8, 9], "draw_sets": [3, 4], "mutate": [0],
    "nearest": [2, 3], "nearest_other": [1, 2],
}  # fmt: skip


def arguments():
    """Valid arguments for every kernel, large enough to be split between threads."""
    rng, net = np.random.default_rng(0), sf.Network.random((3, 7, 2), rng=0)
    rows, pop, genes, sizes = 700, 20, len(net.params), np.array([5, 40])
    model, law = (net.params, net.topology.copy()), kernels.target_law(sf.Problem(), 2)
    lineage = kernels.new_lineage(pop, 3)
    lineage[:, 1:] = 0, pop

    def floats(*shape):
        return rng.standard_normal(shape, np.float32)

    def ints(count):
        return np.zeros(count, np.int64)

    x, y, population = floats(rows, 3), floats(rows, 2), floats(pop, genes)
    return {
        "backward": (*model, x, y, 1, floats(rows), floats(genes), floats(rows, 3)),
        "blend_pairs": (population, rng.random(pop), floats(genes)),
        "breed": (
            population, rng.random(pop), lineage, np.arange(pop + 1),
            kernels.Mating(1, 5, False, 0.6, 0.4), 1, 2,
            floats(pop, genes), np.zeros_like(lineage), ints(pop),
        ),
        "draw_sets": (law, 1, 2, floats(9, 40, 3), floats(9, 33, 2)),
        "fill_normal": (1, 2, floats(20_000)),
        "fill_uniform": (1, 2, floats(20_000)),
        "find_mates": (lineage, 4, 1, 7, ints(5)),
        "forward": (*model, x, floats(rows, 2)),
        "fresh_terms": (*model, law, sizes, 1, 1, 2, np.zeros((rows, 2))),
        "measure_shapes": (*model, True, 0.01, 1, kernels.new_shapes(model[1])),
        "mutate_pairs": (*model, floats(80), np.ones(2), 1, 2, floats(pop, genes)),
        "mutate": (
            floats(pop, genes), model[1], kernels.Mutation(False, 0.2, 0.9, 0.1, 0.3), 1.0,
            floats(genes), 1, 2,
        ),
        "nearest": (floats(50, 3), x, floats(rows), ints(rows)),
        "nearest_other": (x, floats(rows), ints(rows)),
        "pair_losses": (population, model[1], x, y, 1, np.zeros(pop)),
        "rank": (rng.permutation(pop), 1.953, 0.8, 3.0, np.zeros(pop)),
        "select": (rng.random(pop), -3.0, 0.2, 1, 2, ints(pop + 1)),
        "sf_losses": (population, model[1], floats(2, 40, 3), floats(2, 9, 2), 1, np.zeros(pop)),
        "shared_terms": (*model, law, sizes, 1, 33, 1, 2, np.zeros((pop, 2))),
    }  # fmt: skip


def arrays_in(args):
    return {place: arg for place, arg in enumerate(args) if isinstance(arg, np.ndarray)}


def written(name, args):
    return WRITTEN.get(name, [len(args) - 1])


def called(name, changes=None):
    """The arguments after a call, with those at some places replaced."""
    args = [(changes or {}).get(place, arg) for place, arg in enumerate(arguments()[name])]
    getattr(kernels, name)(*args)
    return args


def assert_same(first, second):
    for place, array in arrays_in(first).items():
        assert_array_equal(array, second[place])


@numba.njit
def call_each(
    backward, breed, draw_sets, fill_normal, fill_uniform, find_mates, forward, fresh_terms,
    mutate, nearest, nearest_other, pair_losses, rank, select, sf_losses, shared_terms,
    blend_pairs, measure_shapes, mutate_pairs,
):  # fmt: skip
    kernels.backward(*backward)
    kernels.blend_pairs(*blend_pairs)
    kernels.breed(*breed)
    kernels.measure_shapes(*measure_shapes)
    kernels.mutate_pairs(*mutate_pairs)
    kernels.draw_sets(*draw_sets)
    kernels.fill_normal(*fill_normal)
    kernels.fill_uniform(*fill_uniform)
    kernels.find_mates(*find_mates)
    kernels.forward(*forward)
    kernels.fresh_terms(*fresh_terms)
    kernels.mutate(*mutate)
    kernels.nearest(*nearest)
    kernels.nearest_other(*nearest_other)
    kernels.pair_losses(*pair_losses)
    kernels.rank(*rank)
    kernels.select(*select)
    kernels.sf_losses(*sf_losses)
    kernels.shared_terms(*shared_terms)


def test_every_kernel_runs_inside_a_users_njit_function():
    args = arguments()
    call_each(**args)
    for name in NAMES:
        assert_same(args[name], called(name))


def test_a_wrong_dtype_inside_njit_names_the_argument():
    @numba.njit
    def draw(out):
        kernels.fill_normal(0, 0, out)

    with pytest.raises((TypeError, numba.TypingError), match="fill_normal: out must be"):
        draw(np.empty(4))


@every_kernel
def test_only_the_outputs_change(name):
    before, after = arguments()[name], called(name)
    changed = [p for p, array in arrays_in(before).items() if not np.array_equal(array, after[p])]
    assert changed == written(name, before)


@every_kernel
def test_read_only_inputs_compile_nothing_new(name, compilations):
    expected, args = called(name), arguments()[name]
    frozen = {p: read_only(a) for p, a in arrays_in(args).items() if p not in written(name, args)}
    before = compilations()
    assert_same(called(name, frozen), expected)
    assert compilations() == before


@every_kernel
def test_a_wrong_dtype_order_or_flag_names_the_argument(name, compilations):
    args, code = called(name), getattr(kernels, name).py_func.__code__
    before = compilations()
    for place, array in arrays_in(args).items():
        other = np.float64 if array.dtype == np.float32 else np.float32
        wrong = [array.astype(other), array.repeat(2, axis=-1)[..., ::2], array[None]]
        wrong += [read_only(array)] * (place in written(name, args))
        for value in wrong:
            with pytest.raises(TypeError, match=f"{name}: {code.co_varnames[place]} must be"):
                called(name, {place: value})
    assert compilations() == before


# For each kernel, the (argument, axis) pairs whose length is tied to another argument.
TIED = {
    "backward": [(0, 0), (2, 0), (2, 1), (3, 0), (3, 1), (5, 0), (6, 0), (7, 0), (7, 1)],
    "breed": [(0, 0), (0, 1), (1, 0), (2, 0), (2, 1), (3, 0), (7, 0), (7, 1), (8, 2), (9, 0)],
    "draw_sets": [(3, 0), (4, 0)],
    "find_mates": [(0, 2)],
    "forward": [(0, 0), (2, 0), (2, 1), (3, 0), (3, 1)],
    "fresh_terms": [(0, 0), (3, 0), (7, 1)],
    "mutate": [(0, 1), (4, 0)],
    "nearest": [(0, 1), (1, 0), (1, 1), (2, 0), (3, 0)],
    "nearest_other": [(0, 0), (1, 0), (2, 0)],
    "pair_losses": [(0, 0), (0, 1), (2, 0), (2, 1), (3, 0), (3, 1), (5, 0)],
    "rank": [(0, 0), (4, 0)],
    "select": [(0, 0), (5, 0)],
    "sf_losses": [(0, 0), (0, 1), (2, 0), (2, 2), (3, 0), (3, 2), (5, 0)],
    "shared_terms": [(0, 0), (3, 0), (8, 1)],
}


@pytest.mark.parametrize("name", TIED)
def test_shapes_that_disagree_are_refused(name):
    for place, axis in TIED[name]:
        shorter = np.ascontiguousarray(np.delete(arguments()[name][place], 0, axis))
        with pytest.raises(ValueError, match=f"{name}: "):
            called(name, {place: shorter})


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("rank", {0: np.arange(1, 21)}),
        ("find_mates", {1: 20}),
        ("find_mates", {1: -1}),
        ("breed", {3: np.arange(21)[::-1].copy()}),
        ("nearest", {0: np.empty((0, 3), np.float32)}),
        ("shared_terms", {5: 0}),
        ("shared_terms", {2: kernels.target_law(sf.Problem(), 3, 32)}),
        ("fresh_terms", {2: kernels.target_law(sf.Problem(), 2, 32)}),
        ("draw_sets", {0: kernels.target_law(sf.Problem(data=np.eye(3)), 3)}),
    ],
)
def test_indices_and_laws_that_do_not_fit_are_refused(name, changes):
    with pytest.raises(ValueError, match=f"{name}: "):
        called(name, changes)


@pytest.mark.parametrize("name", ["fresh_terms", "shared_terms"])
def test_sizes_that_do_not_rise_are_refused(name):
    """The last size sets how many inputs are drawn, so an earlier, larger one leaves the buffer."""
    with pytest.raises(ValueError, match=f"{name}: "):
        called(name, {3: np.array([8, 5])})


@every_kernel
def test_one_and_two_threads_give_the_same_bits(name, idle_machine):
    sf.set_threads(1)
    alone = called(name)
    sf.set_threads(2)
    assert_same(called(name), alone)


def test_every_name_has_a_serial_twin_with_its_signature_and_help():
    assert serial.__all__ == kernels.__all__
    for name in kernels.__all__:
        twin, usual = getattr(serial, name), getattr(kernels, name)
        assert (twin.__name__, twin.__doc__) == (name, usual.__doc__)
        assert inspect.signature(twin) == inspect.signature(usual)


@pytest.mark.parametrize("name", ["breed", "fill_normal", "forward", "mutate", "sf_losses"])
def test_a_serial_twin_gives_the_same_bits(name):
    args = arguments()[name]
    getattr(serial, name)(*args)
    assert_same(args, called(name))


@every_kernel
def test_a_kernel_unpickles_as_itself(name):
    for kernel in getattr(kernels, name), getattr(serial, name):
        assert pickle.loads(pickle.dumps(kernel)) is kernel
