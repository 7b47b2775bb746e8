"""Convolutional networks that take flattened 32 × 32 colour images."""

from contextlib import nullcontext

import torch
from torch import Tensor, nn

from ocb.images.labelled import SHAPE

_PADDING = 4


class ChannelsFirst(nn.Module):
    """View (n, H, W, 3) as (n, 3, H, W). Memory stays channels-last, which convolves faster."""

    def forward(self, images: Tensor) -> Tensor:
        return images.permute(0, 3, 1, 2)


class CropAndFlip(nn.Module):
    """In training, reflect-pad each image (n, H, W, 3), crop it at random, and mirror half."""

    def forward(self, images: Tensor) -> Tensor:
        if not self.training:
            return images
        n, height, width, _ = images.shape
        device = images.device
        rows, columns = self._window(n, height, device), self._window(n, width, device)
        columns = torch.where(torch.rand(n, 1, device=device) < 0.5, columns.flip(1), columns)
        each = torch.arange(n, device=device)
        return images[each[:, None, None], rows[:, :, None], columns[:, None, :]]

    def _window(self, n: int, size: int, device: torch.device) -> Tensor:
        """Return (n, size) shifted positions, reflected at both edges."""
        shifts = torch.randint(-_PADDING, _PADDING + 1, (n, 1), device=device)
        positions = (torch.arange(size, device=device) + shifts).abs()
        return torch.minimum(positions, 2 * (size - 1) - positions)


def has_bfloat16(device: torch.device) -> bool:
    """Return whether ``device`` has bfloat16 arithmetic. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


class MixedPrecision(nn.Module):
    """Run ``body`` in bfloat16 on one type of device, if it can. That needs no loss scaling."""

    def __init__(self, body: nn.Module, device_type: str = "cuda") -> None:
        super().__init__()
        self.body = body
        self.device_type = device_type

    def forward(self, inputs: Tensor) -> Tensor:
        here = inputs.device
        enabled = here.type == self.device_type and has_bfloat16(here)
        with torch.autocast(here.type, torch.bfloat16) if enabled else nullcontext():
            outputs: Tensor = self.body(inputs)
        return outputs.to(inputs.dtype)


class ResidualBlock(nn.Module):
    """Two 3 × 3 convolutions added to their input, which is projected if its shape changes."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *_normalized_convolution(inputs, outputs, 3, stride),
            nn.ReLU(inplace=True),
            *_normalized_convolution(outputs, outputs, 3, 1),
        )
        reshapes = stride != 1 or inputs != outputs
        self.shortcut = nn.Sequential(
            *(_normalized_convolution(inputs, outputs, 1, stride) if reshapes else ())
        )

    def forward(self, maps: Tensor) -> Tensor:
        return torch.relu(self.branch(maps) + self.shortcut(maps))


def plain_cnn(dim: int, n_actions: int) -> nn.Module:
    """Build two convolutions and a hidden layer, from states (n, 3072) to scores (n, K).

    As in a ResNet, each is normalised before its ReLU, and nothing is added for any one learner.
    Pass it as a learner's ``model``, which calls it with ``dim``, 3072, and ``n_actions``, K.
    """
    return _two_convolutions([nn.BatchNorm1d(256), nn.ReLU(inplace=True)], n_actions)


def small_cnn(dim: int, n_actions: int) -> nn.Module:
    """Build a variant of :func:`plain_cnn` that suits policy-based learners and slows regression.

    Its hidden layer is normalised after the ReLU, and its last layer starts at zero.
    ``dim`` and ``n_actions`` are as there.
    """
    # With uncentred features, a policy may give up whole classes in its first epochs, for good.
    network = _two_convolutions(
        [nn.ReLU(inplace=True), nn.BatchNorm1d(256, affine=False)], n_actions
    )
    for parameter in network[-1].parameters():
        nn.init.zeros_(parameter)  # start from the uniform policy, with no noise to unlearn
    return network


def resnet18(dim: int, n_actions: int) -> nn.Module:
    """Build ResNet-18 for small images. ``dim`` and ``n_actions`` are as for :func:`plain_cnn`.

    The first convolution is 3 × 3 and no max-pool follows it. In training mode the network crops
    and flips its own inputs, on their device. On a GPU that has bfloat16 arithmetic, all but its
    last layer use it.
    """
    layers = [*_normalized_convolution(3, 64, 3, 1), nn.ReLU(inplace=True)]
    for inputs, outputs, stride in (64, 64, 1), (64, 128, 2), (128, 256, 2), (256, 512, 2):
        layers += [ResidualBlock(inputs, outputs, stride), ResidualBlock(outputs, outputs, 1)]
    network = nn.Sequential(
        nn.Unflatten(1, SHAPE),
        CropAndFlip(),
        ChannelsFirst(),
        MixedPrecision(nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())),
        nn.Linear(512, n_actions),
    )
    return _channels_last(network)


def _two_convolutions(activation: list[nn.Module], n_actions: int) -> nn.Sequential:
    network = nn.Sequential(
        nn.Unflatten(1, SHAPE),
        ChannelsFirst(),
        nn.Conv2d(3, 32, 4, stride=2, padding=1, bias=False),
        nn.MaxPool2d(2),  # pooling first leaves a quarter as much to normalise
        nn.BatchNorm2d(32),
        nn.ReLU(inplace=True),
        nn.Conv2d(32, 64, 3, padding=1, bias=False),
        nn.MaxPool2d(2),
        nn.BatchNorm2d(64),
        nn.ReLU(inplace=True),
        nn.Flatten(),
        nn.Linear(64 * 4 * 4, 256),
        *activation,
        nn.Linear(256, n_actions),
    )
    return _channels_last(network)


def _normalized_convolution(inputs: int, outputs: int, size: int, stride: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    nn.init.kaiming_normal_(convolution.weight, mode="fan_out", nonlinearity="relu")
    return [convolution, nn.BatchNorm2d(outputs)]


def _channels_last(network: nn.Sequential) -> nn.Sequential:
    network.to(memory_format=torch.channels_last)
    return network
