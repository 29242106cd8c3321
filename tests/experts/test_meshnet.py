import torch

from mtut.experts.meshnet import KernelCorrelation


def test_kernel_correlation_equals_its_definition():
    layer, neighbours = KernelCorrelation(3), torch.randint(7, (7, 3))
    normal = torch.nn.functional.normalize(torch.randn(7, 3))
    polar, azimuth = layer.polar.view(4, 3), layer.azimuth.view(4, 3)
    m = torch.stack([polar.sin() * azimuth.cos(), polar.sin() * azimuth.sin(), polar.cos()], dim=2)
    n = torch.cat([normal[:, None], normal[neighbours]], dim=1)
    expected = torch.exp(-(n[:, :, None, None] - m).square().sum(dim=4) / 0.08).mean(dim=(1, 2))
    torch.testing.assert_close(layer(normal, neighbours), expected)
