import pickle
import random
import sys
import threading
from functools import cache

import numpy as np
import pytest
import torch
from torch_models import Assorted, Branches, Stateful, scattered, seeded

import streamplan
from streamplan.models.errors import InputError, StreamplanWarning
from streamplan.running.backend import SEQUENTIAL, RunError
from streamplan.running.planned import planned
from streamplan.running.pytorch.backend import TorchModel

KINDS = [Branches, Stateful, Assorted]


@cache
def model_of(kind):
    return TorchModel(*seeded(kind))


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def whole(model):
    ops = [op.name for op in model.graph().ops]
    (signature,) = model.signatures([ops])
    return model.kernel(ops, signature), [model.inputs()[name] for name in signature.inputs]


def on_copies(model, device_of):
    """Op by op. Each device gets its own copy of a tensor from another, taken when the tensor is made."""
    ops, held, outputs = list(device_of), {device: {} for device in device_of.values()}, {}
    for own in held.values():
        own.update(model.inputs())
    for op, signature in zip(ops, model.signatures([[op] for op in ops]), strict=True):
        own = held[device_of[op]]
        results = model.kernel([op], signature)([own[name] for name in signature.inputs])
        for name, tensor in zip(signature.outputs, results, strict=True):
            outputs[name] = tensor
            for other in held.values():
                other[name] = tensor if other is own else model.from_array(model.to_array(tensor))
    return {name: outputs[name] for name in model.output_names()}


@pytest.mark.parametrize("kind", KINDS)
def test_every_way_gives_the_plain_outputs_on_every_run(kind):
    model = model_of(kind)
    expected, baselines = model.reference(), model.baselines(2)
    assert list(baselines) == [SEQUENTIAL, "eager", "intra-op", "eager intra-op"]
    for way in [*baselines.values(), *(planned(model, scattered(model.graph(), seed)) for seed in range(4))]:
        with way() as run:
            torch.testing.assert_close([run(), run(), run()], [expected] * 3)


def test_the_reference_is_the_modules_own_result_and_the_callers_state_is_kept():
    module, inputs = seeded(Stateful)
    model, generator = TorchModel(module, inputs, seed=7), torch.get_rng_state()
    with planned(model, scattered(model.graph(), 0))() as run:
        outputs = run()
    model.reference(), model.profile(1)
    assert torch.equal(torch.get_rng_state(), generator)
    fresh, fresh_inputs = seeded(Stateful)
    torch.testing.assert_close((module.state_dict(), inputs), (fresh.state_dict(), fresh_inputs))
    torch.manual_seed(7)
    torch.testing.assert_close(list(outputs.values()), list(fresh(*fresh_inputs).values()))
    assert not any(tensor.requires_grad for tensor in outputs.values())


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_or_pickled_model_has_the_same_ops_and_outputs(kind, tmp_path):
    model = model_of(kind)
    model.save(path := tmp_path / "model.pt2")
    for other in TorchModel(path, device="cpu"), pickle.loads(pickle.dumps(model)):
        assert [op.name for op in other.graph().ops] == [op.name for op in streamplan.load_graph(path).ops]
        assert other.graph().edges == model.graph().edges
        torch.testing.assert_close(other.reference(), model.reference())


def test_a_program_without_in_place_ops_returns_only_the_users_outputs():
    module, inputs = seeded(Stateful)
    model = TorchModel(torch.export.export(module.eval(), inputs).run_decompositions())
    with planned(model, scattered(model.graph(), 1))() as run:
        torch.testing.assert_close(run(), model.reference())
    assert len(model.output_names()) == 5


def test_open_sizes_and_numbers_cross_segments_and_devices(tmp_path):
    module = Function(lambda x: x.reshape(x.shape[0] * 2, 2) / x.shape[0] + x.sum().item())
    torch.export.save(
        torch.export.export(module, (torch.ones(3, 4),), dynamic_shapes=[{0: torch.export.Dim("n")}]),
        path := tmp_path / "open.pt2",
    )
    model = TorchModel(path, x := torch.rand(5, 4), device="cpu")
    outputs = on_copies(model, {op.name: at % 2 for at, op in enumerate(model.graph().ops)})
    torch.testing.assert_close(list(outputs.values()), [module(x)])


def test_only_the_branch_is_left_to_python():
    with pytest.warns(StreamplanWarning, match='Assorted: "cond" cannot be scripted'):
        model_of(Assorted).profile(1)
    assert [piece.scripted for piece in whole(model_of(Assorted))[0].pieces] == [True, False, True]


def test_a_profile_measures_every_op():
    model = model_of(Branches)
    graph = model.profile(3)
    assert graph.edges == model.graph().edges
    assert all(op.timing == "measured" and op.duration_ns > 0 and op.demand == {"cpu": 1} for op in graph.ops)


def test_a_kernel_makes_no_python_call_for_each_op():
    def calls(depth):
        (kernel, inputs), seen = whole(TorchModel(Branches(depth=depth), torch.ones(1, 4, 3, 3))), []
        sys.setprofile(lambda _frame, event, _argument: seen.append(event))
        try:
            kernel(inputs)
        finally:
            sys.setprofile(None)
        return len(seen)

    assert calls(1) == calls(5)


def test_kernels_have_one_thread_and_the_callers_number_comes_back():
    seen, before = [], torch.get_num_threads()

    @torch.library.custom_op("streamplan_tests::threads", mutates_args=())
    def note(x: torch.Tensor) -> torch.Tensor:
        seen.append(torch.get_num_threads())
        return x.clone()

    note.register_fake(torch.empty_like)
    model = TorchModel(Function(lambda x: note(x) + note(x + 1)), torch.ones(2))
    with pytest.warns(StreamplanWarning, match="priced as element-wise"):
        graph = model.graph()
    torch.set_num_threads(3)
    try:
        with planned(model, scattered(graph, 0, streams=4, in_turn=True))() as run:
            run()
        with model.baselines(2)["intra-op"]() as run:
            run()
        later = threading.Thread(target=lambda: seen.append(torch.get_num_threads()))
        later.start(), later.join()
        assert [*seen, torch.get_num_threads()] == [1, 1, 2, 2, 3, 3]
    finally:
        torch.set_num_threads(before)


def test_a_failing_op_is_named_with_its_cause():
    model = TorchModel(Function(lambda x: torch.ones(6).split(3)[1].sin()[x].cos()), torch.tensor([9]))
    with pytest.raises(RunError, match=r'^op "index" failed \(.*index 9 is out of bounds[^\n]*\)$'):
        kernel, inputs = whole(model)
        kernel(inputs)
    with pytest.raises(RunError, match=r"the plain model failed \(IndexError"):
        model.reference()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn, torch.float16, torch.bool, torch.complex64])
def test_an_array_keeps_the_type_and_the_values_through_pickle(dtype):
    model, tensor = model_of(Branches), torch.tensor([[0, 1.5], [-2, 8]]).to(dtype).T
    array = pickle.loads(pickle.dumps(model.to_array(tensor), 5))
    back = model.from_array(array)
    assert back.dtype == dtype
    assert back.tolist() == tensor.tolist() == np.asarray(array).astype(complex).tolist()


def test_a_view_of_a_received_tensor_has_the_strides_that_it_needs():
    model = model_of(Assorted)
    outputs = on_copies(model, {op.name: at % 2 for at, op in enumerate(model.graph().ops)})
    torch.testing.assert_close(outputs, model.reference())


def _aliased(x):
    a = x + 1
    row, early = a[0], a * 2
    row.mul_(5)
    b = a.sin().relu_()
    return early + row, b.add_(a), a


def test_a_split_is_refused_exactly_when_copies_would_change_the_outputs():
    model, verdicts = TorchModel(Function(_aliased), torch.full((2, 2), -0.7)), set()
    ops, expected, chance = [op.name for op in model.graph().ops], model.reference(), random.Random(0)
    for _ in range(60):
        device_of = {op: int(chance.random() < 0.25) for op in ops}
        outputs = on_copies(model, device_of)
        verdicts.add(is_same := all(torch.equal(outputs[name], expected[name]) for name in expected))
        by_device = {device: [op for op in ops if device_of[op] == device] for device in (0, 1)}
        if is_same:
            model.require_separable(by_device)
        else:
            with pytest.raises(InputError, match='op "mul_" writes in place'):
                model.require_separable(by_device)
    assert verdicts == {True, False}


def test_random_ops_stay_on_one_device():
    ops = [op.name for op in model_of(Stateful).graph().ops]
    with pytest.raises(InputError, match='"dropout" and "rand_like" draw from one random generator'):
        model_of(Stateful).require_separable({0: ops[:-2], 1: ops[-2:]})


def test_attention_with_dropout_is_a_random_op(tmp_path):
    attend = torch.nn.functional.scaled_dot_product_attention
    model = TorchModel(Function(lambda x: attend(x, x, x, dropout_p=0.5) + torch.rand(3)), torch.rand(1, 2, 3, 3))
    model.save(path := tmp_path / "model.pt2")
    for graph in model.graph(), streamplan.load_graph(path):
        assert ("scaled_dot_product_attention", "rand") in {(edge.source, edge.target) for edge in graph.edges}


def test_two_processes_give_the_outputs_of_one():
    model = model_of(Branches)
    ops = [op.name for op in model.graph().ops]
    plan = streamplan.Plan(
        (streamplan.Stream(ops[:3]), streamplan.Stream(ops[3:], 1)),
        transfers=(streamplan.Transfer(0, 1, ((ops[1], ops[4]), (ops[2], ops[3]))),),
    )
    with planned(model, plan)() as run:
        torch.testing.assert_close([run(), run()], [model.reference()] * 2)


def test_a_kernel_goes_on_while_another_thread_holds_the_gil():
    class Counting(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(3)))

        def forward(self, x, flags):
            flags[0].fill_(1)
            flags[1].copy_(self.layers(x + 1).abs().sum() + 1)
            return flags

    model = TorchModel(Counting(), (torch.ones(512, 512), torch.zeros(2)))
    kernel, inputs = whole(model)
    flags, interval = torch.zeros(2), sys.getswitchinterval()
    model._runnable.state.fresh = lambda: {"flags": flags}
    seen, thread = memoryview(flags.numpy()), threading.Thread(target=kernel, args=(inputs,))
    sys.setswitchinterval(1000)
    try:
        thread.start()
        while not seen[0] and thread.is_alive():
            thread.join(0.0001)
        assert any(seen[1] for _ in range(200_000_000))
    finally:
        sys.setswitchinterval(interval)
        thread.join()
