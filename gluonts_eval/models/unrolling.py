"""Drawing DeepAR's paths without repeated work. Importing this module loads torch.

The stock loop encodes the context again for every 100 paths. At each step it copies every path's whole
history, multiplies features that all paths share, and builds and validates three distribution objects.
"""

from collections.abc import Callable
from typing import Any

import torch
from gluonts.torch.distributions import StudentTOutput


@torch.inference_mode()
def deepar_paths(model: Any, inputs: dict[str, Any], count: int) -> torch.Tensor:
    """Exactly `count` paths (sample, step) for one series: the stock loop's own, given the same seed."""
    future, horizon, rnn = inputs["future_time_feat"], model.prediction_length, model.rnn
    _, scale, _, static, state = model.unroll_lagged_rnn(**inputs | {"future_time_feat": future[:, :1]})
    past, lags = (inputs["past_target"] / scale)[0], [lag + 1 for lag in model.lags_seq]
    layers = [(w_in, w_hidden, (b_in + b_hidden)[:, None]) for w_in, w_hidden, b_in, b_hidden in rnn.all_weights]

    # The first layer's input from the history and the features is the same on every path.
    times = torch.arange(horizon, device=past.device)[:, None] - torch.tensor(lags, device=past.device)
    known = torch.where(times < 0, past[times.clamp(max=-1)], 0)
    w_first, _, b_first = layers[0]
    shared = (torch.cat([known, static.expand(horizon, -1), future[0]], dim=1) @ w_first.T)[..., None] + b_first
    # Its input from a path's own draws is one weight for each step back, as far as the lags reach.
    reach = max((lag for lag in lags if lag < horizon), default=1)
    by_distance = past.new_zeros(len(w_first), reach)
    for column, lag in enumerate(lags):
        if lag < horizon:
            by_distance[:, reach - lag] += w_first[:, column] / scale[0]

    # Units run down and paths across, so that each gate is one contiguous block.
    hidden, cell = ([layer.T.repeat(1, count) for layer in part] for part in state)
    gates, paths, draw = (
        past.new_empty(len(w_first), count),
        past.new_zeros(reach + horizon, count),
        _drawer(model, scale),
    )
    admit, keep, candidate, emit = gates.chunk(4)
    admit_and_keep = gates[: 2 * len(admit)]
    for step in range(horizon):
        for layer, (w_in, w_hidden, bias) in enumerate(layers if step else ()):
            if layer:
                below = torch.dropout(hidden[layer - 1], rnn.dropout, True) if rnn.training else hidden[layer - 1]
                torch.addmm(bias, w_in, below, out=gates)
            else:
                torch.addmm(shared[step], by_distance, paths[step : step + reach], out=gates)
            gates.addmm_(w_hidden, hidden[layer])
            admit_and_keep.sigmoid_()
            cell[layer].mul_(keep).addcmul_(admit, candidate.tanh_())
            torch.tanh(cell[layer], out=hidden[layer]).mul_(emit.sigmoid_())
        paths[reach + step] = draw(hidden[-1])
    return model.post_process_samples(paths[reach:].T)


def _drawer(model: Any, scale: torch.Tensor) -> Callable[[torch.Tensor], torch.Tensor]:
    """From the last layer's output (unit, path) to one draw a path."""

    def any_output(output: torch.Tensor) -> torch.Tensor:
        return model.output_distribution(model.param_proj(output.T[:, None]), scale=scale).sample()[:, 0]

    if type(model.distr_output) is not StudentTOutput:
        return any_output
    weight, bias = (torch.cat([getattr(part, name) for part in model.param_proj.proj]) for name in ("weight", "bias"))

    def student_t(output: torch.Tensor) -> torch.Tensor:
        df, centre, spread = StudentTOutput.domain_map(*torch.addmm(bias[:, None], weight, output)[..., None])
        normal, half = torch.randn_like(centre), df / 2
        return centre.addcmul(spread, normal.mul_(half.div(torch._standard_gamma(half)).sqrt_())).mul_(scale[0])

    return student_t
