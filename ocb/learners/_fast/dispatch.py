"""Choosing how each member trains, on evidence that the result will be the plain loop's."""

import copy
import logging
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ocb._util.fingerprint import fingerprint
from ocb._util.inspection import parts, reachable
from ocb.learners._fast import kernel
from ocb.learners._fast.compiled import step_work, train_compiled
from ocb.learners._fast.purity import call_if_pure
from ocb.learners._fast.recording import record, slopes_of
from ocb.learners._fast.stacked import Stack
from ocb.learners._fast.tape import Unsupported
from ocb.learners._fast.threads import Advance, run_in_threads
from ocb.learners.member import Member
from ocb.learners.recipe import Recipe
from ocb.models.networks import MLP, Model, seeded_torch
from ocb.objectives.base import Batch, Objective
from ocb.objectives.basic import importance_weighted

Plan = Callable[[Advance], None]

# With fewer multiply-adds than this for each member, threads would only queue for Python.
_MIN_WORK_PER_THREAD = 1e7
_MAX_OUTPUTS = 100_000  # past this, a program is slow to record and leaves the cache
# What one step of a stack may allocate, and how much data it may copy.
_STACK_BYTES = {"cpu": 1e8, "other": 2e9}
_STACK_DATA_BYTES = 5e8

logger = logging.getLogger("ocb")


def train_fast(
    members: Sequence[Member], objective: Objective, recipe: Recipe, model: Model, advance: Advance
) -> list[Member]:
    """Train the members that can safely leave the plain loop, and return the others."""
    by_kind = defaultdict(list)
    for member in members:
        by_kind[_kind(member, model) if len(members) > 1 else None].append(member)
    planners = {"kernel": _plan_kernel} if type(model) is MLP else {}
    planners["stack"], left = _plan_stacks, []
    for alike in by_kind.values():
        for name, planner in planners.items():
            try:
                plan = planner(alike, objective, recipe, model)
            except Exception as error:  # if the code is simply wrong, the plain loop says how
                logger.info("%s: no %s, because %s", objective.name, name, error)
            else:
                plan(advance)
                break
        else:
            left += alike
    return left


def try_out(*, with_kernel: bool) -> None:
    """Raise if the fast path does not work with these versions of Numba and torch."""
    fields = {"actions": torch.tensor([1]), "rewards": _ramp(1), "propensities": _ramp(1)}
    outputs = _ramp(1, 2)
    call_if_pure(
        partial(slopes_of, importance_weighted, outputs, Batch(fields)), importance_weighted
    )
    if with_kernel:
        kernel.take_steps()
        record(importance_weighted, outputs, fields, 1)


def _kind(member: Member, model: Model) -> Any:
    """Members of one kind differ only in the values of their data, parameters and buffers."""
    if type(model) is MLP or isinstance(model, torch.nn.Module):
        return member.shape
    stacked = set(map(id, (*member.network.parameters(), *member.network.buffers())))
    attributes = (item for layer in member.network.modules() for item in vars(layer).items())
    hooks = {id(table) for name, table in attributes if name.endswith("_hooks")}

    def without_values(thing: Any) -> list[Any]:
        if id(thing) in stacked:
            return [str(thing.dtype), tuple(thing.shape), thing.requires_grad]
        return list(thing.values()) if id(thing) in hooks else parts(thing)  # keys only count up

    return member.shape, fingerprint(member.network, without_values)


def _batch_sizes(member: Member, recipe: Recipe) -> tuple[int, int]:
    """Return the sizes of a full batch and of an epoch's last."""
    size = recipe.rows_per_step(len(member.log))
    return size, len(member.log) % size or size


def _fields_read(batches: Sequence[Batch], members: Sequence[Member]) -> list[str]:
    names = sorted({name for batch in batches for name in batch.fields_read()} - {"epoch"})
    if any(member.column(name) is None for member in members for name in names):
        raise Unsupported("some logs lack a field that it reads")
    return names


def _ramp(*shape: int) -> Tensor:
    """Outputs to probe with: uneven, so that a wrong program has no symmetry to hide behind."""
    return torch.arange(1, 1 + math.prod(shape), dtype=torch.float32).sin().view(shape)


def _plan_kernel(
    members: Sequence[Member], objective: Objective, recipe: Recipe, model: Model
) -> Plan:
    first = members[0]
    (n_rows, dim, n_actions), sizes = first.shape, _batch_sizes(first, recipe)
    if not (isinstance(model, MLP) and next(first.network.parameters()).is_cpu):
        raise Unsupported("it runs only on the CPU")
    work = step_work(model, dim, n_actions, sizes[0])
    n_units, n_outputs = sizes[0] * model.width * model.depth, sizes[0] * n_actions
    if n_outputs > _MAX_OUTPUTS or not _kernel_is_faster(len(members), work, n_units):
        raise Unsupported("torch is faster on steps as large as these")

    batches = {size: first.first_rows(size) for size in sizes}
    for size, batch in batches.items():
        call_if_pure(partial(slopes_of, objective, _ramp(size, n_actions), batch), objective)
    names = _fields_read(list(batches.values()), members)
    columns = {name: first.tensor(name, slice(2 * sizes[0])) for name in names}
    recorded = {n: record(objective, _ramp(n, n_actions), columns, recipe.epochs) for n in batches}
    settings = objective, recipe, model, [recorded[size] for size in sizes], names
    jobs = [partial(train_compiled, member, *settings) for member in members]
    is_long = work * recipe.epochs * n_rows / sizes[0] >= _MIN_WORK_PER_THREAD
    return partial(run_in_threads, jobs, min(torch.get_num_threads(), len(jobs)) if is_long else 1)


def _kernel_is_faster(n_members: int, work: int, n_units: int) -> bool:
    """As measured, torch wins on huge steps, and sooner if it has cores that we would leave idle.

    The limits also keep a step short, for Ctrl-C, and each thread's hidden units within 100 MB.
    """
    return n_units <= 2.5e7 and work <= (1e9 if n_members >= torch.get_num_threads() else 1e8)


def _plan_stacks(
    members: Sequence[Member], objective: Objective, recipe: Recipe, model: Model
) -> Plan:
    first, sizes = members[0], _batch_sizes(members[0], recipe)
    originals = {id(one) for one in reachable(model) if isinstance(one, torch.nn.Parameter)}
    if originals & set(map(id, reachable(objective))):
        raise Unsupported("it uses the module given as model")
    most = _most_in_a_stack(first, objective, sizes[0]) if len(members) > 1 else 1
    if most < 2:
        raise Unsupported("there is one network, or its steps are too large to gain")

    names = _fields_read([_probe(first, objective, size)[1] for size in {*sizes}], members)
    count = math.ceil(len(members) / most)
    trained = list(_plain_gradient(first, objective, sizes[0]))
    stacks = (Stack(members[start::count], objective, names, trained) for start in range(count))
    ready = [next(stacks)]
    for size in {*sizes}:
        _require_same_gradient(ready[0], objective, size)

    def run(advance: Advance) -> None:
        ready.pop().train(recipe, advance)  # one stack at a time is in memory
        for _ in range(1, count):
            next(stacks).train(recipe, advance)

    return run


def _most_in_a_stack(member: Member, objective: Objective, batch_size: int) -> int:
    """Judge by a few rows, so that a step too large to stack is never taken just to see that."""
    parameters, few = list(member.network.parameters()), min(batch_size, 64)
    weights = sum(p.nbytes for p in parameters)
    activations = max(0, _probe(member, objective, few)[0] - weights) * batch_size / few
    budget = _STACK_BYTES["cpu" if parameters[0].is_cpu else "other"]
    if 3 * weights + activations > budget / 10:  # the arithmetic already outweighs the overhead
        return 1
    data = 4 * len(member.log) * sum(member.shape[1:])
    return int(min(budget / (3 * weights + activations), _STACK_DATA_BYTES / data))


def _differentiator(member: Member, objective: Objective) -> tuple[Any, Callable[[Batch], Any]]:
    """Return a copy of the network, and a function from a batch to the plain loop's gradient."""
    network = copy.deepcopy(member.network).train()
    trained = {name: p for name, p in network.named_parameters() if p.requires_grad}

    def gradient(batch: Batch) -> Any:
        loss = objective(objective.prediction(network(batch.states)), batch)
        found = torch.autograd.grad(loss, list(trained.values()), allow_unused=True)
        return {name: one for name, one in zip(trained, found, strict=True) if one is not None}

    return network, gradient


def _probe(member: Member, objective: Objective, size: int) -> tuple[int, Batch]:
    """Return the bytes that a pure step makes, and its batch."""
    network, gradient = _differentiator(member, objective)
    batch, code = member.first_rows(size), (objective, network)
    with seeded_torch(0, batch.epoch.device):
        return call_if_pure(lambda: gradient(batch), code, network.buffers(), may_draw=True), batch


def _plain_gradient(member: Member, objective: Objective, size: int) -> dict[str, Tensor]:
    """Return the gradient on the first rows in epoch 1, for the parameters that the loss uses."""
    batch = member.first_rows(size)
    with seeded_torch(member.noise_seed(1), batch.epoch.device):
        return dict(_differentiator(member, objective)[1](batch))


def _require_same_gradient(stack: Stack, objective: Objective, size: int) -> None:
    """The last of a stack must get the plain loop's gradient: some faults spare the first."""
    found = [one[-1] for one in stack.rehearse(size)]
    wanted = _plain_gradient(stack.members[-1], objective, size).values()
    flat = [torch.cat([part.flatten() for part in one]) for one in (found, wanted)]
    if not (flat[0] - flat[1]).norm() <= 1e-3 * flat[1].norm():
        raise Unsupported("its gradient under vmap is not the plain loop's")
