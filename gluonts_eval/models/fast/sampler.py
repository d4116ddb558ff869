"""Drawing DeepAR's paths for many series at once, without repeated work. Importing this module loads torch.

The stock loop encodes the context again for every 100 paths. At each step it copies every path's whole
history, multiplies features that all paths share, and builds and validates three distribution objects.

Here units run down and paths run across, series after series, so that each gate is one contiguous block.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from gluonts.torch.distributions import ImplicitQuantileNetworkOutput, NormalOutput, StudentTOutput
from gluonts.torch.model.deepar import DeepARLightningModule, DeepARModel
from torch import Tensor, nn

from gluonts_eval.models.fast.transforms import is_stock
from gluonts_eval.models.mixture import GaussianMixtureOutput
from gluonts_eval.models.randomness import isolated, set_seed

Inputs = dict[str, Tensor]
# Yields the columns that draw together, each time with torch's generator set to their stream.
Lanes = Callable[[], Iterable[slice]]
# For counts of paths up to each, the series in a group: enough to spread the cost of a call, and to stay in the cache.
GROUP_SIZES = {200: 20, 1000: 4}
_AGREES: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()


def applies(network: Any) -> bool:
    """Whether this is the stock network, untouched, and the sampler gives its draws on a made-up batch."""
    if type(network) is not DeepARLightningModule or type(model := network.model) is not DeepARModel:
        return False
    if type(model.rnn) is nn.LSTM and has_implicit_quantiles(model):
        # GluonTS gives all paths one level at the first step, so its draws are not the ones to agree with.
        return all(map(is_stock, network.modules()))
    if type(model.rnn) is not nn.LSTM or type(model.param_proj).__name__ != "PtArgProj":
        return False
    if any(type(layer) is not nn.Linear for layer in model.param_proj.proj) or not all(
        map(is_stock, network.modules())
    ):
        return False
    hooks = [layer._forward_hooks or layer._forward_pre_hooks for layer in network.modules()]
    if any([*hooks, nn.modules.module._global_forward_hooks, nn.modules.module._global_forward_pre_hooks]):
        return False
    weight, output = model.rnn.weight_ih_l0, model.distr_output
    is_autocast = (weight[:1] @ weight[:1].T).dtype != weight.dtype
    if weight.device.type not in ("cpu", "cuda") or is_autocast:
        return False
    if type(output) is StudentTOutput and not (is_stock(output) and is_stock(output.distr_cls)):
        return False
    if model not in _AGREES:
        _AGREES[model] = _agrees_with_stock(network.eval())
    return _AGREES[model]


def has_implicit_quantiles(model: Any) -> bool:
    return type(getattr(model, "distr_output", None)) is ImplicitQuantileNetworkOutput


def tolerates_rounding(model: Any) -> bool:
    """Whether a last digit of the parameters moves only a last digit of the draws. With counts, it does not."""
    return type(model.distr_output) in (StudentTOutput, NormalOutput, GaussianMixtureOutput)


def _agrees_with_stock(network: Any) -> bool:
    model, batched = network.model, tolerates_rounding(network.model)
    with isolated(), torch.no_grad():
        try:
            set_seed(0)
            blank = model.describe_inputs(2 if batched else 1).zeros()
            inputs = {name: value + 3 * torch.rand(value.shape) for name, value in blank.items()}
            inputs["feat_static_cat"] = blank["feat_static_cat"]
            inputs["past_observed_values"] = (inputs["past_observed_values"] > 0.3).float()
            inputs = {name: value.to(model.rnn.weight_ih_l0.device) for name, value in inputs.items()}
            set_seed(0)
            stock = network(**inputs, num_parallel_samples=4)
            set_seed(0)
            ours = in_stock_order(model, inputs, 4, 4) if batched else one_by_one(model, inputs, 4)
            return ours.shape == stock.shape and bool(torch.allclose(ours, stock, rtol=1e-3, atol=1e-3))
        except Exception:
            # Another release of GluonTS may lack any of the parts that the sampler calls.
            return False


class Streams:
    """A state of torch's generator for each series, so that no series' draws depend on another's."""

    def __init__(self, seeds: Sequence[int], device: torch.device) -> None:
        self.generator = (
            torch.default_generator if device.type == "cpu" else torch.cuda.default_generators[device.index]
        )
        self.states = [self.generator.manual_seed(seed).get_state() for seed in seeds]

    def turns(self, first: int, count: int) -> Iterator[int]:
        """Counts from 0, while `count` series from `first` on take turns at the generator."""
        for turn in range(count):
            self.generator.set_state(self.states[first + turn])
            yield turn
            self.states[first + turn] = self.generator.get_state()


@torch.inference_mode()
def in_stock_order(model: Any, inputs: Inputs, count: int, block: int) -> Tensor:
    """Paths (series, sample, step) as GluonTS draws them: `block` at a time for the whole batch, step by step.

    The noise cannot be drawn ahead, because a gamma draw takes more or fewer numbers as its shape varies.
    """
    context = _encode(model, inputs)
    blocks = [_unroll(model, context, block, lambda: [slice(None)]) for _ in range(0, count, block)]
    return torch.cat(blocks, dim=1)[:, :count]


@torch.inference_mode()
def one_by_one(model: Any, inputs: Inputs, count: int) -> Tensor:
    """Each series in turn, as the stock network draws `count` paths of one series."""
    contexts = (_encode(model, _rows(inputs, [row])) for row in range(len(inputs["past_target"])))
    return torch.cat([_unroll(model, context, count, lambda: [slice(None)], alone=True) for context in contexts])


@torch.inference_mode()
def from_streams(model: Any, inputs: Inputs, count: int, streams: Streams) -> Tensor:
    """What `one_by_one` draws for each series from its own stream.

    Shapes decide the order of sums and which columns miss the vector instructions. So a group is always filled up
    to the same size, with whole vectors of columns, and then no digit depends on the other series.
    """
    size = next((size for most, size in GROUP_SIZES.items() if count <= most), 1)
    width, total = count + -count % 8, len(inputs["past_target"])

    def group(begin: int, real: int) -> Tensor:
        rows = [begin + min(turn, real - 1) for turn in range(size)]
        if model.rnn.training:
            # With dropout on, the encoder draws too.
            each = [_encode(model, _rows(inputs, [begin + turn])) for turn in streams.turns(begin, real)]
            context = Context(*map(torch.cat, zip(*(each[row - begin] for row in rows), strict=True)))
        else:
            context = _encode(model, _rows(inputs, rows))

        def lanes() -> Iterator[slice]:
            return (slice(turn * width, turn * width + count) for turn in streams.turns(begin, real))

        return _unroll(model, context, width, lanes)[:real, :count]

    return torch.cat([group(begin, min(size, total - begin)) for begin in range(0, total, size)])


class Context(NamedTuple):
    """What a series' paths share. The series run along the first axis of each."""

    scale: Tensor
    hidden: Tensor
    cell: Tensor
    # The first layer's gates (series, step, gate), as far as the history and the features set them.
    shared: Tensor


def _rows(inputs: Inputs, rows: list[int]) -> Inputs:
    return {name: value[rows] for name, value in inputs.items()}


def _encode(model: Any, inputs: Inputs) -> Context:
    future, horizon = inputs["future_time_feat"], model.prediction_length
    _, scale, _, static, (hidden, cell) = model.unroll_lagged_rnn(**inputs | {"future_time_feat": future[:, :1]})
    past = inputs["past_target"] / scale
    times = torch.arange(horizon, device=past.device)[:, None] - torch.tensor(model.lags_seq, device=past.device) - 1
    known = torch.where(times < 0, past[:, times.clamp(max=-1)], 0)
    features = torch.cat([known, static[:, None].expand(-1, horizon, -1), future], dim=-1)
    w_in, _, b_in, b_hidden = model.rnn.all_weights[0]
    shared = (features.flatten(0, 1) @ w_in.T).view(len(past), horizon, -1) + (b_in + b_hidden)
    return Context(scale, hidden.transpose(0, 1), cell.transpose(0, 1), shared)


def _unroll(model: Any, context: Context, width: int, lanes: Lanes, alone: bool = False) -> Tensor:
    """`width` paths of each series. `alone` keeps the very arithmetic that stored runs of counts were drawn with."""
    horizon, rnn, series = model.prediction_length, model.rnn, len(context.scale)
    layers = [(w_in, w_hidden, (b_in + b_hidden)[:, None]) for w_in, w_hidden, b_in, b_hidden in rnn.all_weights]
    scale = context.scale.repeat_interleave(width)
    hidden = list(context.hidden.permute(1, 2, 0).repeat_interleave(width, dim=2).contiguous())
    cell = list(context.cell.permute(1, 2, 0).repeat_interleave(width, dim=2).contiguous())
    shared = context.shared.permute(1, 2, 0)[..., None]

    # The first layer's input from a path's own draws is one weight for each step back, as far as the lags reach.
    near = [(column, lag + 1) for column, lag in enumerate(model.lags_seq) if lag + 1 < horizon]
    reach, w_first = max((lag for _, lag in near), default=1), layers[0][0]
    by_distance = scale.new_zeros(len(w_first), reach)
    for column, lag in near:
        by_distance[:, reach - lag] += w_first[:, column] / scale[0] if alone else w_first[:, column]

    gates, fed = scale.new_empty(len(w_first), len(scale)), scale.new_zeros(reach + horizon, len(scale))
    admit, keep, candidate, emit = gates.chunk(4)
    admit_and_keep, by_series = gates[: 2 * len(admit)], gates.view(-1, series, width)
    draw, tanh = _drawer(model, scale, lanes), torch.tanh if alone else _tanh_by_sigmoid
    paths = []
    for step in range(horizon):
        for layer, (w_in, w_hidden, bias) in enumerate(layers if step else ()):
            if layer:
                below = _dropped(hidden[layer - 1], rnn.dropout, lanes) if rnn.training else hidden[layer - 1]
                torch.addmm(bias, w_in, below, out=gates)
            else:
                by_series.copy_(shared[step])
                gates.addmm_(by_distance, fed[step : step + reach])
            gates.addmm_(w_hidden, hidden[layer])
            admit_and_keep.sigmoid_()
            cell[layer].mul_(keep).addcmul_(admit, tanh(candidate, out=candidate))
            tanh(cell[layer], out=hidden[layer]).mul_(emit.sigmoid_())
        paths.append(draw(hidden[-1]))
        fed[reach + step] = paths[-1] if alone else paths[-1] / scale
    return model.post_process_samples(torch.stack(paths, dim=1)).view(series, width, horizon)


def _tanh_by_sigmoid(values: Tensor, out: Tensor) -> Tensor:
    """On a CPU, torch's tanh takes three times as long as its sigmoid."""
    return torch.add(values, values, out=out).sigmoid_().add_(out).sub_(1)


def _dropped(hidden: Tensor, rate: float, lanes: Lanes) -> Tensor:
    result = hidden.clone()
    for lane in lanes():
        result[:, lane] = torch.dropout(hidden[:, lane].contiguous(), rate, True)
    return result


def _drawer(model: Any, scale: Tensor, lanes: Lanes) -> Callable[[Tensor], Tensor]:
    """From the last layer's output (unit, path) to one draw a path."""

    def any_output(output: Tensor) -> Tensor:
        draws = torch.zeros_like(scale)
        for lane in lanes():
            parameters = model.param_proj(output[:, lane].contiguous().T[:, None])
            draws[lane] = model.output_distribution(parameters, scale=scale[lane, None]).sample()[:, 0]
        return draws

    if type(model.distr_output) is not StudentTOutput:
        return any_output
    weight = torch.cat([layer.weight for layer in model.param_proj.proj])
    bias = torch.cat([layer.bias for layer in model.param_proj.proj])[:, None]

    def student_t(output: Tensor) -> Tensor:
        df, centre, spread = model.param_proj.domain_map(*torch.addmm(bias, weight, output)[..., None])
        half, normal, gamma = df / 2, torch.zeros_like(df), torch.ones_like(df)
        for lane in lanes():
            normal[lane].normal_()
            gamma[lane] = torch._standard_gamma(half[lane])
        return centre.addcmul(spread, normal.mul_(half.div_(gamma).sqrt_())).mul_(scale)

    return student_t
