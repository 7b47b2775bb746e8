"""Training a learner's members: on the fast path where that is safe, or else in the plain loop."""

import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, nullcontext
from functools import cache, partial
from itertools import islice

import torch
from torch import Tensor, nn

from ocb._util.progress import progress
from ocb.learners import loop
from ocb.learners.checkpoint import Checkpoint
from ocb.learners.divergence import require_bounded, require_finite
from ocb.learners.isolation import own_copy, rehearsal, untouched
from ocb.learners.member import Member, epoch_orders
from ocb.learners.recipe import Recipe
from ocb.models.networks import MLP, Model, seeded_torch
from ocb.objectives.base import Batch, Objective

_FLOATS_PER_PIECE = 2**20
_MIN_ROWS_PER_PIECE = 1024


def fit_members(
    members: Sequence[Member],
    objective: Objective,
    recipe: Recipe,
    model: Model,
    checkpoint: Checkpoint | None,
    independently: bool,
) -> None:
    """Train the members in place; ``independently`` keeps an objective's state from spreading."""
    total_rows = recipe.epochs * sum(len(member.log) for member in members)
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        progress(total_rows, "Training") as advance,
    ):
        left = members
        could_gain = not checkpoint and (type(model) is MLP or len(members) > 1)
        if could_gain and (train_fast := _fast_path(with_kernel=type(model) is MLP)):
            left = train_fast(members, objective, recipe, model, advance)
        for member in left:
            own = own_copy(objective, model) if independently else nullcontext(objective)
            with untouched(model), own as loss:
                train_alone(member, loss, recipe, model, advance, checkpoint)
        for member in members:
            require_bounded(member, recipe)


@cache
def _fast_path(*, with_kernel: bool) -> Callable[..., list[Member]] | None:
    try:
        from ocb.learners._fast.dispatch import train_fast, try_out

        try_out(with_kernel=with_kernel)
    except Exception as error:  # a new Numba or torch could break it in any way
        warnings.warn(
            "ocb's fast path cannot load, so training gives the same results but is up to 300 "
            f"times slower. The cause is {error!r:.300}",
            RuntimeWarning,
            stacklevel=5,
        )
        return None
    return train_fast


def train_alone(
    member: Member,
    objective: Objective,
    recipe: Recipe,
    model: Model,
    advance: Callable[[int], None],
    checkpoint: Checkpoint | None = None,
) -> None:
    """Train one member in the plain loop, and report the rows of each step to ``advance``."""
    network, n_rows, make_batch = member.network, len(member.log), member.batch_maker()
    parameters = [p for p in network.parameters() if p.requires_grad]
    optimizer, device = recipe.build_optimizer(parameters), parameters[0].device
    done = checkpoint.restore(member, optimizer, recipe.epochs) if checkpoint else 0
    advance(done * n_rows)

    def record(epoch: int) -> None:
        if member.watched is not None:
            with seeded_torch(0, device), rehearsal(objective, model) as stand_in:
                member.record(epoch, stand_in)

    def batches(order: Tensor, epoch: Tensor) -> Iterator[Batch]:
        for rows in order.split(recipe.rows_per_step(n_rows)):
            yield make_batch(rows, epoch)
            advance(len(rows))

    def epochs() -> Generator[tuple[int, Iterator[Batch]]]:
        orders = islice(epoch_orders(member.order_seed, n_rows), done, recipe.epochs)
        for epoch, order in enumerate(orders, done + 1):
            network.train()
            with seeded_torch(member.noise_seed(epoch), device):
                yield epoch, batches(*(torch.tensor(x, device=device) for x in (order, epoch)))
            require_finite(parameters, epoch)
            record(epoch)
            if checkpoint:
                checkpoint.save(member, optimizer, epoch)

    if not done:
        record(0)
    # Another module may mix the rows of a batch, as batch normalisation does.
    forward = partial(_in_pieces, network, model.width) if type(model) is MLP else network
    with closing(epochs()) as schedule:
        loop.train(forward, _checked(objective), optimizer, recipe, schedule)
    optimizer.zero_grad()


def _checked(objective: Objective) -> Objective:
    def loss(prediction: Tensor, batch: Batch) -> Tensor:
        if not (found := objective(prediction, batch)).requires_grad:
            raise ValueError(f"objective {objective.name} does not depend on the prediction")
        return found

    return Objective(loss, objective.output)


def _in_pieces(network: nn.Module, width: int, states: Tensor) -> Tensor:
    """Run a large batch in pieces, which stay in cache and let Ctrl-C in between them."""
    size = max(_MIN_ROWS_PER_PIECE, _FLOATS_PER_PIECE // (states.shape[1] + width))
    if len(states) <= size or not states.is_cpu:
        return torch.as_tensor(network(states))
    pieces = [network(piece) for piece in states.split(size)]
    for piece in pieces:
        piece.register_hook(lambda _: None)  # signals wait for Python, which a backward pass lacks
    return torch.cat(pieces)
