"""The network that users hold: an MLP with names and units, and its ways in and out of files."""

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
_NO_INVERSE = (
    "this network has no {}: a plain MLP can map several rows to one output. Only the one-to-one "
    "map that gaussianize trains by default has one"
)


class Network(MLP):
    """Layers of act(W x + b). `params` holds W0 as (out, in), b0, W1, b1 and so on.

    `activation` is one name for all hidden layers, or a list with a name for each. The last layer
    applies `output_activation`, which defaults to `activation` after tanh or sine, and else to
    identity. Without `params`, all are zero. With `bias=False`, training leaves the biases at zero.

    `columns` and `output_columns` name the inputs and outputs. In float64, `input_offset` is
    subtracted from inputs, and outputs are multiplied by `output_scale` and then get
    `output_offset`. That keeps columns such as timestamps accurate. Training sets these three only
    where weights and biases cannot do their work.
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
        self._rows_per_call = rows_per_call(len(self._params) + 100 * self._layers[0])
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
        """A network from an initialiser: original, xavier, kaiming, normal, spread or smooth.

        The last two scale their outputs to suit `problem`. `bias` is "zero", "random", or "none"
        or False, and defaults to the initialiser's own choice.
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
        """A network from (out, in) weight matrices and bias vectors. A missing bias is zero."""
        vectors = [None] * len(weights) if biases is None else list(biases)
        bias = any(vector is not None for vector in vectors)
        return cls(*flatten(weights, vectors), activation, output_activation, bias=bias)

    def redrawn(self: Self, init: str, bias: Any, problem: Problem | None, rng: Any) -> Self:
        """A network like this one, with parameters as `random` draws them."""
        params = starting_params(self._layers, self._activations, init, bias, problem, rng)
        twin = self.with_params(params)
        twin.bias = starting_biases(bias) != "none"
        return twin

    def __call__(self, x: Any, rng: Any = None) -> np.ndarray:
        """Outputs (..., outputs) for inputs (..., inputs), or for a data frame's `columns`.

        A one-input network also takes a flat list of samples. NaN in a row gives NaN out. Outputs
        are float32 unless scaled or offset. Only a one-to-one Gaussianizer uses `rng`.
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
        """Outputs for `count` inputs drawn from N(0, I)."""
        count = checks.whole("count", count)
        checks.fits_in_memory(f"{count:,} samples", 4 * count * (self.inputs + self.outputs))
        return self(normal_draws(key(seed_from(rng), "sample"), count, self.inputs))

    def inverse(self, z: Any) -> np.ndarray:
        """The rows that map to `z`. Only a one-to-one Gaussianizer has this."""
        raise ValueError(_NO_INVERSE.format("inverse"))

    def log_density(self, rows: Any) -> np.ndarray:
        """Each row's log-density, in its own units. Only a one-to-one Gaussianizer has this."""
        raise ValueError(_NO_INVERSE.format("log_density"))

    def own_arrays(self) -> dict[str, np.ndarray]:
        """All that a subclass holds beyond a plain network."""
        return {}

    @classmethod
    def rebuild(cls, plain: "Network", arrays: Mapping[str, np.ndarray]) -> "Network":
        """A network of this class, from its layers and its `own_arrays`."""
        return plain

    def _extras(self) -> dict[str, np.ndarray]:
        units = {name: array for name in UNITS if (array := getattr(self, name)) is not None}
        return units | {f"{self.kind}_{name}": array for name, array in self.own_arrays().items()}

    def arrays(self) -> dict[str, np.ndarray]:
        """All of this network's numbers, under the names that files give them."""
        checks.finite_array("params", self._params)  # Or they could not be loaded again.
        return state_dicts.named(self.split(self._params)) | self._extras()

    def description(self) -> dict[str, Any]:
        """What a file records beside `arrays`."""
        names = "layers", "activation", "output_activation", "bias", "columns", "output_columns"
        return {name: getattr(self, name) for name in names} | {"extras": list(self._extras())}

    def save(self, path: PathLike, *, overwrite: bool = True) -> None:
        """Write an .npz file, or a .safetensors file if `path` ends so, atomically."""
        arrays = self.state_dict(tensors=False) if tensor_file.is_named(path) else self.arrays()
        archive.write(path, self.description(), arrays, overwrite, private=False)

    def state_dict(self, *, tensors: bool | None = None) -> dict[str, Any]:
        """A copy of the parameters, which `to_torch(net)` or a like `nn.Sequential` can load.

        The values are tensors if torch is installed, and else arrays; `tensors` forces either.
        A network without biases has no entries for them.
        """
        biased = self.bias or any(biases.any() for biases in self.biases)
        kept = {k: a for k, a in self.arrays().items() if biased or not k.endswith(".bias")}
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
        """A network from the tensors or arrays of a chain of linear layers, under any names.

        A state dict does not record activations, so both are required. A model that ends in a
        linear layer has output_activation="identity". `order` lists the layers' names from input
        to output, for when neither their numbers nor their shapes tell it.
        """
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
    draws = np.empty(shape, np.float32)
    kernels.fill_normal(seed, 0, draws.reshape(-1))
    return draws


def rows_per_call(work: float, least: int = 4 * LANES) -> int:
    """How many items of `work` multiply-adds make a kernel call short enough for Ctrl-C."""
    return max(least, int(4e9 / (work + 100)) // least * least)
