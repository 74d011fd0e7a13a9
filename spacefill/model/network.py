"""The network that users hold: an MLP with names and units, and its ways in and out of files."""

import importlib
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from spacefill import kernels
from spacefill.base import checks
from spacefill.base.files import PathLike
from spacefill.base.seeds import key, seed_from
from spacefill.formats import archive, state_dicts, tensor_file
from spacefill.kernels.vector.simd import LANES
from spacefill.spec.activations import Names
from spacefill.spec.initializers import starting_biases
from spacefill.spec.problem import Problem

from .columns import PerColumn, column_names, column_numbers, rows_by_name
from .initializers import starting_params
from .mlp import MLP, flatten

Self = TypeVar("Self", bound="Network")
UNITS = ("input_offset", "output_scale", "output_offset")
# In multiply-adds: a kernel call that is over in well under a second, and the cost of checking and
# copying even the smallest item.
WORK_PER_CALL, ITEM_OVERHEAD = 4e9, 100
_NO_INVERSE = (
    "this network has no {}: a plain MLP can map several rows to one output. Only the one-to-one "
    "map that gaussianize trains by default has one"
)


class Network(MLP):
    """A multilayer perceptron: layers of act(W x + b), on one flat float32 array.

    Parameters
    ----------
    layers : sequence of int
        The widths, from inputs to outputs.
    params : array_like, optional
        W0 as (out, in), b0, W1, b1 and so on, end to end. By default all are zero.
    activation : str or sequence of str
        One name for all hidden layers, or a name for each.
    output_activation : str, optional
        The last layer's. By default it is `activation` after tanh or sine, and else identity.
    bias : bool
        If False, training leaves the biases at zero.
    columns, output_columns : sequence of str, optional
        The names of the inputs and of the outputs.
    input_offset, output_scale, output_offset : array_like, optional
        The network gives `layers(x - input_offset) * output_scale + output_offset`, with these
        three applied in float64. That keeps columns such as timestamps accurate. Training sets
        them only where weights and biases cannot do their work.

    Examples
    --------
    >>> net = sf.Network((2, 1), [3, 4, 0.5], "identity")
    >>> net([[1, 1], [0, 2]]).tolist()
    [[7.5], [8.5]]
    """

    # A subclass that sets `kind` is saved with its `own_arrays`, and comes back by `rebuild`.
    kind: ClassVar[str] = ""
    _kinds: ClassVar[dict[str, type["Network"]]] = {}

    columns = PerColumn("inputs", column_names)
    output_columns = PerColumn("outputs", column_names)
    input_offset = PerColumn("inputs", column_numbers)
    output_scale = PerColumn("outputs", column_numbers)
    output_offset = PerColumn("outputs", column_numbers)

    def __init__(
        self,
        layers: Sequence[int],
        params: ArrayLike | None = None,
        activation: Names = "tanh",
        output_activation: str | None = None,
        *,
        bias: bool | str = True,
        columns: Sequence[str] | None = None,
        output_columns: Sequence[str] | None = None,
        input_offset: ArrayLike | None = None,
        output_scale: ArrayLike | None = None,
        output_offset: ArrayLike | None = None,
    ) -> None:
        super().__init__(layers, params, activation, output_activation)
        self._rows_per_call = rows_per_call(len(self._params) + ITEM_OVERHEAD * self.inputs)
        self.bias = starting_biases(bias) != "none"
        self.columns, self.output_columns = columns, output_columns
        self.input_offset = input_offset
        self.output_scale, self.output_offset = output_scale, output_offset

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            cls._kinds[cls.kind] = cls

    @classmethod
    def random(
        cls,
        layers: Sequence[int],
        activation: Names = "tanh",
        output_activation: str | None = None,
        *,
        init: str = "original",
        bias: bool | str | None = None,
        problem: Problem | None = None,
        rng: Any = None,
    ) -> "Network":
        """A network with random parameters.

        Parameters
        ----------
        layers, activation, output_activation
            As for `Network`.
        init : {"original", "xavier", "kaiming", "normal", "spread", "smooth"}
            The initialiser. The last two scale each layer, so that the outputs suit `problem`.
        bias : {"zero", "random", "none"} or bool, optional
            The starting biases, which the initialiser chooses by default. With "none" or False,
            they stay zero in training too.
        problem : Problem, optional
        rng : int or numpy.random.Generator, optional

        Returns
        -------
        Network

        Examples
        --------
        >>> sf.Network.random((1, 10, 2), init="spread", rng=0)
        Network((1, 10, 2), activation='tanh', output_activation='tanh')
        """
        return cls(layers, None, activation, output_activation).redrawn(init, bias, problem, rng)

    @classmethod
    def from_arrays(
        cls,
        weights: Sequence[ArrayLike],
        biases: Sequence[ArrayLike | None] | None = None,
        activation: Names = "tanh",
        output_activation: str | None = None,
    ) -> "Network":
        """A network with a copy of each layer's weights and biases.

        Parameters
        ----------
        weights : sequence of array_like, each of shape (out, in)
        biases : sequence of array_like or None, optional
            A missing bias is zero. If all are missing, they stay zero in training too.
        activation, output_activation
            As for `Network`.

        Returns
        -------
        Network

        Examples
        --------
        >>> sf.Network.from_arrays([np.ones((8, 2)), np.ones((3, 8))]).layers
        (2, 8, 3)
        """
        vectors = [None] * len(weights) if biases is None else list(biases)
        bias = any(vector is not None for vector in vectors)
        return cls(*flatten(weights, vectors), activation, output_activation, bias=bias)

    def redrawn(self: Self, init: str, bias: Any, problem: Problem | None, rng: Any) -> Self:
        """A network like this one, with new random parameters.

        Parameters
        ----------
        init, bias, problem, rng
            As for `Network.random`.

        Returns
        -------
        Network
        """
        params = starting_params(self._layers, self._activations, init, bias, problem, rng)
        twin = self.with_params(params)
        twin.bias = starting_biases(bias) != "none"
        return twin

    def __call__(self, x: Any, rng: Any = None) -> np.ndarray:
        """Map rows of inputs to rows of outputs. NaN in a row gives NaN out.

        Parameters
        ----------
        x : array_like (..., inputs), or data frame
            A frame's columns are picked by the names in `columns`. A network with one input also
            takes a flat list of samples.
        rng : optional
            Only a `Flow` uses it.

        Returns
        -------
        ndarray, shape (..., outputs)
            float32, or float64 if the network has an output scale or offset.
        """
        given = rows_by_name("x", x, self.inputs, self.columns)
        rows = given if given.ndim == 2 else given.reshape(-1, self.inputs)
        if len(rows) <= self._rows_per_call:
            out = self._map(rows, np.empty((len(rows), self._layers[-1]), np.float32))
        else:
            checks.fits_in_memory(f"mapping {len(rows):,} rows", 4 * len(rows) * self.outputs)
            out = np.empty((len(rows), self.outputs), np.float32)
            for start in range(0, len(rows), self._rows_per_call):
                part = slice(start, start + self._rows_per_call)
                self._map(rows[part], out[part])
        if self.output_scale is not None:
            out = out * self.output_scale
        if self.output_offset is not None:
            out = out + self.output_offset
        return out if given.ndim == 2 else out.reshape(*given.shape[:-1], -1)

    def _map(self, rows: np.ndarray, out: np.ndarray) -> np.ndarray:
        if self.input_offset is not None:
            rows = rows - self.input_offset
        return self._run(checks.as_float32("x", rows), out)

    def sample(self, count: int, rng: Any = None) -> np.ndarray:
        """Outputs for inputs drawn from N(0, I).

        Parameters
        ----------
        count : int
        rng : int or numpy.random.Generator, optional

        Returns
        -------
        ndarray, shape (count, outputs)

        Examples
        --------
        >>> sf.Network.random((1, 10, 2)).sample(500, rng=0).shape
        (500, 2)
        """
        count = checks.whole("count", count)
        checks.fits_in_memory(f"{count:,} samples", 4 * count * (self.inputs + self.outputs))
        return self(normal_draws(key(seed_from(rng), "sample"), count, self.inputs))

    def inverse(self, z: Any) -> np.ndarray:
        """The rows that map to `z`. Only a `Flow` has them: a plain MLP raises ValueError."""
        raise ValueError(_NO_INVERSE.format("inverse"))

    def log_density(self, rows: Any) -> np.ndarray:
        """Each row's log-density. Only a `Flow` has one: a plain MLP raises ValueError."""
        raise ValueError(_NO_INVERSE.format("log_density"))

    def own_arrays(self) -> dict[str, np.ndarray]:
        """For subclasses: the arrays to save beyond those of a plain network, by name."""
        return {}

    @classmethod
    def rebuild(cls, plain: "Network", arrays: Mapping[str, np.ndarray]) -> "Network":
        """For subclasses: a network of this class, from a plain one and its `own_arrays`."""
        return plain

    def _extras(self) -> dict[str, np.ndarray]:
        units = {name: array for name in UNITS if (array := getattr(self, name)) is not None}
        return units | {f"{self.kind}_{name}": array for name, array in self.own_arrays().items()}

    def arrays(self) -> dict[str, np.ndarray]:
        """All of this network's numbers, under the names that files give them."""
        checks.finite_array("params", self._params)  # Or they could not be loaded again.
        return state_dicts.named(self.split(self._params)) | self._extras()

    def description(self) -> dict[str, Any]:
        """What a file records beside `arrays`: the layers, activations and column names."""
        names = "layers", "activation", "output_activation", "bias", "columns", "output_columns"
        return {name: getattr(self, name) for name in names} | {"extras": list(self._extras())}

    def save(self, path: PathLike, *, overwrite: bool = True) -> None:
        """Write the network to a file that `load` reads. A crash never leaves half a file.

        Parameters
        ----------
        path : path-like
            A name that ends in .safetensors gets that format, and any other gets .npz. A suffix
            that promises something else, such as .csv or .pt, is refused.
        overwrite : bool
            If False, an existing file raises FileExistsError.
        """
        arrays = self.state_dict(tensors=False) if tensor_file.is_named(path) else self.arrays()
        archive.write(path, self.description(), arrays, overwrite, private=False)

    def state_dict(self, *, tensors: bool | None = None) -> dict[str, Any]:
        """A copy of the parameters, for `to_torch(net)` or an `nn.Sequential` like it to load.

        Parameters
        ----------
        tensors : bool, optional
            Whether to give tensors or arrays. By default, tensors if torch is installed.

        Returns
        -------
        dict
            A network without biases has no entries for them.

        Examples
        --------
        >>> list(sf.Network.random((1, 10, 2)).state_dict(tensors=False))
        ['0.weight', '0.bias', '2.weight', '2.bias']
        """
        kept = self.arrays()
        if not self.bias and not any(biases.any() for biases in self.biases):
            kept = {name: array for name, array in kept.items() if not name.endswith(".bias")}
        keys = state_dicts.in_sequence(kept)
        return state_dicts.copied(dict(zip(keys, kept.values(), strict=True)), tensors)

    @staticmethod
    def from_state_dict(
        state: Mapping[str, Any],
        activation: Names,
        output_activation: str,
        *,
        order: Sequence[str] | None = None,
    ) -> "Network":
        """A network from the state dict of a chain of linear layers.

        Parameters
        ----------
        state : mapping of str to tensor or array
            The layers may have any names.
        activation, output_activation : str
            Both are required, since a state dict does not record them. A model that ends in a
            linear layer has `output_activation="identity"`.
        order : sequence of str, optional
            The layers' names from input to output, if neither their numbers nor shapes tell it.

        Returns
        -------
        Network

        Examples
        --------
        >>> state = {"head.weight": np.ones((3, 8)), "body.weight": np.ones((8, 2))}
        >>> sf.from_state_dict(state, "relu", "identity").layers
        (2, 8, 3)
        """
        if any(state_dicts.FLOW in str(name) for name in state):
            importlib.import_module("spacefill.flow.network")  # Importing it registers its class.
        kinds = {f"{kind}_": cls for kind, cls in Network._kinds.items()}
        weights, biases, extras = state_dicts.chain(
            state, order, lambda name: name in UNITS or name.startswith(tuple(kinds))
        )
        net = Network.from_arrays(weights, biases, activation, output_activation)
        for name in UNITS:
            setattr(net, name, extras.get(name))
        for prefix, cls in kinds.items():
            own = {k.removeprefix(prefix): a for k, a in extras.items() if k.startswith(prefix)}
            if own:
                return _rebuilt(cls, net, own)
        return net


def _rebuilt(cls: type[Network], plain: Network, own: Mapping[str, np.ndarray]) -> Network:
    try:
        net = cls.rebuild(plain, own)
    except KeyError as error:
        raise ValueError(f"the entry {cls.kind}_{error.args[0]} is missing") from None
    if net.activations != plain.activations:
        raise ValueError(f"this network's activations are {', '.join(net.activations)}")
    return net


def normal_draws(seed: int, *shape: int) -> np.ndarray:
    """A float32 array of N(0, 1) draws, from the kernels' own generator."""
    draws = np.empty(shape, np.float32)
    kernels.fill_normal(seed, 0, draws.reshape(-1))
    return draws


def rows_per_call(work: float, least: int = 4 * LANES) -> int:
    """How many items of `work` multiply-adds make a kernel call short enough for Ctrl-C.

    The answer is a multiple of `least`.
    """
    affordable = int(WORK_PER_CALL / (work + ITEM_OVERHEAD))
    return max(affordable // least, 1) * least
