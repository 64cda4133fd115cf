import pytest
import torch

from surefoot.learners.network.winograd import WITH_AVX2, Conv2d, winograd


@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
@pytest.mark.parametrize(("samples", "height", "width"), [(70, 4, 4), (37, 8, 8), (9, 7, 15)])
def test_outputs_and_gradients_equal_a_direct_float64_convolution(layout, samples, height, width):
    torch.manual_seed(0)
    layer = Conv2d(64, 80, 3, padding=1, bias=False).to(memory_format=layout)
    images = torch.randn(samples, 64, height, width).to(memory_format=layout).requires_grad_()
    upstream = torch.randn(samples, 80, height, width).to(memory_format=layout)
    with winograd(WITH_AVX2):
        fast = layer(images)
    direct = torch.nn.functional.conv2d(images.double(), layer.weight.double(), padding=1).float()
    assert "_Convolution" in fast.grad_fn.name()
    assert "_Convolution" not in layer(images).grad_fn.name()
    found, right = (
        (output, *torch.autograd.grad(output, (images, layer.weight), upstream))
        for output in (fast, direct)
    )
    for one, other in zip(found, right, strict=True):
        assert (one - other).abs().max() < 2e-5 * other.abs().max()
