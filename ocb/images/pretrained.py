"""Frozen features from a ResNet-18 that was trained on ImageNet."""

import os
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils import fuse_conv_bn_weights

from ocb._util.files import atomic_write
from ocb._util.fingerprint import fingerprint
from ocb._util.progress import progress
from ocb._util.validation import Floats
from ocb.images.labelled import Pixels
from ocb.images.networks import has_bfloat16

SIDE = 96  # ImageNet's pictures are larger still, but the cost grows with the area

_MEAN, _SD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of ImageNet's three colours
_BATCH, _IMAGES_PER_FILE = 25, 2000


class FrozenResNet:
    """ResNet-18 without its classifier, from ``weights`` under timm's and torchvision's names."""

    def __init__(self, weights: dict[str, Tensor], device: str | None = None) -> None:
        self.device = torch.device(device or "cpu")
        self.dtype = torch.bfloat16 if has_bfloat16(self.device) else torch.float32
        self.digest = fingerprint([weights[name].float().numpy() for name in sorted(weights)])
        self.layers = {
            name.removesuffix(".weight"): self._folded(weights, name.removesuffix(".weight"))
            for name, weight in weights.items()
            if weight.ndim == 4
        }

    def features(self, pixels: Pixels, cache: Path | None = None) -> Floats:
        """Return float32 features (n, 512). Parts are kept in the folder ``cache``, and reused."""
        parts = []
        with progress(len(pixels), "Computing features") as advance:
            for part in np.split(pixels, range(_IMAGES_PER_FILE, len(pixels), _IMAGES_PER_FILE)):
                parts.append(self._compute(part) if cache is None else self._cached(part, cache))
                advance(len(part))
        return np.concatenate(parts)

    def _cached(self, pixels: Pixels, cache: Path) -> Floats:
        file = cache / f"{fingerprint((self.digest, SIDE, pixels))[:16]}.npy"
        if not file.exists():
            cache.mkdir(parents=True, exist_ok=True)
            with atomic_write(file) as draft:
                np.save(draft, self._compute(pixels))
        try:
            return np.asarray(np.load(file))
        except ValueError, EOFError:
            raise ValueError(f"{file} is corrupt: delete it") from None

    @torch.no_grad()
    def _compute(self, pixels: Pixels) -> Floats:
        mean, sd = torch.tensor([_MEAN, _SD], device=self.device)
        images = (torch.tensor(pixels, device=self.device) / 255 - mean) / sd
        batches = images.permute(0, 3, 1, 2).split(_BATCH)
        return torch.cat([self._forward(batch) for batch in batches]).cpu().numpy()

    def _forward(self, images: Tensor) -> Tensor:
        maps = F.interpolate(images, SIDE, mode="bilinear").to(self.dtype)
        maps = F.max_pool2d(self._convolve("conv1", maps, 2), 3, stride=2, padding=1).relu_()
        for block in (f"layer{stage}.{number}" for stage in (1, 2, 3, 4) for number in (0, 1)):
            shrinks = f"{block}.downsample.0" in self.layers
            shortcut = self._convolve(f"{block}.downsample.0", maps, 2) if shrinks else maps
            maps = self._convolve(f"{block}.conv1", maps, 2 if shrinks else 1).relu_()
            maps = self._convolve(f"{block}.conv2", maps, 1).add_(shortcut).relu_()
        return maps.float().mean(dim=(2, 3))

    def _convolve(self, name: str, maps: Tensor, stride: int) -> Tensor:
        weight, bias = self.layers[name]
        return F.conv2d(maps, weight, bias, stride, padding=weight.shape[-1] // 2)

    def _folded(self, weights: dict[str, Tensor], name: str) -> tuple[Tensor, Tensor]:
        """Return the weight and bias of one convolution that also does its batch normalisation."""
        norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
        parts = "running_mean", "running_var", "weight", "bias"
        mean, variance, scale, shift = (weights[f"{norm}.{part}"] for part in parts)
        weight, bias = fuse_conv_bn_weights(
            weights[f"{name}.weight"], None, mean, variance, 1e-5, scale, shift
        )
        last = weight.contiguous(memory_format=torch.channels_last)  # which convolves faster
        return last.to(self.device, self.dtype), bias.to(self.device, self.dtype)


def load_resnet(source: str | os.PathLike[str], device: str | None = None) -> FrozenResNet:
    """Read ``model.safetensors`` from a folder, or else from the Hub's model of that name."""
    try:
        import huggingface_hub
        import safetensors.torch
    except ImportError as error:
        raise ValueError(
            f"pretrained features need ocb's extra 'pretrained' ({error}): "
            "pip install huggingface_hub safetensors"
        ) from None
    file = Path(source, "model.safetensors")
    if not Path(source).is_dir():
        try:
            file = Path(huggingface_hub.hf_hub_download(str(source), file.name))
        except Exception as error:  # its HTTP library, and so its errors, vary with its version
            cause = str(error).partition("\n")[0]
            raise OSError(
                f"{source} is not a folder, and could not be downloaded from the Hugging Face Hub "
                f"({cause}): try again, or give --weights a folder that holds {file.name}"
            ) from error
    try:
        weights = safetensors.torch.load_file(file)
    except safetensors.SafetensorError as error:
        raise ValueError(f"{file} is corrupt ({error}): fetch it again") from None
    # A deeper ResNet has all of these layers and more, so it would run, and give wrong features.
    if sum(weight.numel() for weight in weights.values() if weight.ndim == 4) != 11_166_912:
        raise ValueError(f"{file} does not hold a ResNet-18")
    try:
        return FrozenResNet(weights, device)
    except KeyError as error:
        raise ValueError(f"{file} does not hold timm's ResNet-18: it lacks {error}") from None
