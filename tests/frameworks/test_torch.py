"""PyTorch's `cuda` device, on its CPU build."""

import copy

import numpy as np
import pytest

import bittrue

pytestmark = pytest.mark.long


@pytest.fixture
def torch():
    with bittrue.virtual_gpu("sm_86"):
        import torch

        yield torch


def test_a_tensor_and_what_is_made_of_it_are_on_the_gpu(torch):
    x, host = torch.ones(2, 3, device="cuda"), torch.ones(2, 3)
    made = [x + 1, x.T, x.half(), x.new_zeros(2), torch.empty_like(x), x.max(1).indices]
    made += [
        host.type_as(x),
        host.cuda(),
        host.to(x),
        host.to(0),
        host.to(device="cuda:0", dtype=torch.int8),
    ]
    made += [torch.as_tensor(host, device="cuda"), copy.deepcopy(x), torch.nn.Parameter(x)]
    assert {each.device for each in made} == {torch.device("cuda", 0)}
    back = [host, x.cpu(), x.to("cpu"), host.copy_(x), torch.zeros_like(x, device="cpu")]
    assert not any(each.is_cuda for each in back)


def test_moving_a_tensor_copies_it(torch):
    array = np.zeros(2, np.float32)
    host = torch.from_numpy(array)
    moved = [host.cuda(), host.to("cuda"), torch.as_tensor(array, device="cuda")]
    for each in moved:
        each += 1
        each.cpu().add_(1)
        assert each.cuda() is each
    assert [each.tolist() for each in moved] == [[1, 1]] * 3
    assert not array.any()


def test_an_empty_tensor_holds_junk(torch):
    assert torch.empty(3, dtype=torch.uint8, device="cuda").tolist() == [0xCD] * 3


def test_a_default_device(torch):
    with torch.device("cuda"):
        assert torch.arange(3).is_cuda
    assert not torch.arange(3).is_cuda


def test_autocast_applies_to_the_gpus_tensors(torch):
    x, host = torch.ones(2, 2, device="cuda"), torch.ones(2, 2)
    with torch.autocast("cuda"):
        results = x @ x, (x @ x).softmax(0), host @ host
    assert [each.dtype for each in results] == [torch.float16, torch.float32, torch.float32]


def test_loading_and_checkpointing(torch, tmp_path):
    from torch.utils.checkpoint import checkpoint

    torch.save(torch.zeros(2), tmp_path / "x.pt")
    x = torch.load(tmp_path / "x.pt", map_location="cuda").requires_grad_()
    checkpoint(torch.sin, x, use_reentrant=False).sum().backward()
    assert x.grad.is_cuda
    assert x.grad.tolist() == [1, 1]


def test_a_model_trains(torch):
    generator = torch.Generator(device="cuda").manual_seed(1)
    x = torch.randn(8, 3, device="cuda", generator=generator)
    model = torch.nn.Linear(3, 1).to("cuda")
    optimizer, losses = torch.optim.AdamW(model.parameters(), 0.1), []
    for _ in range(5):
        optimizer.zero_grad()
        (loss := model(x).square().mean()).backward()
        optimizer.step()
        losses.append(loss.item())
    assert model.weight.grad.is_cuda
    assert losses[-1] < losses[0]


def test_the_gpu_describes_itself(torch):
    assert torch.cuda.is_available()
    assert torch.cuda.get_device_capability() == (8, 6)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    with torch.cuda.device(0), torch.cuda.stream(torch.cuda.Stream()):
        start.record()
        end.record()
    assert start.elapsed_time(end) >= 0
    with pytest.raises(bittrue.InputError, match="there is no cuda:1"):
        torch.zeros(1, device="cuda:1")


def test_pytorch_is_left_as_it_was():
    import torch

    before = torch.cuda.is_available, torch.version.hip
    with bittrue.virtual_gpu("gfx1100"):
        assert torch.version.hip
        x = torch.ones(1, device="cuda")
    assert (torch.cuda.is_available, torch.version.hip) == before
    assert not x.is_cuda
