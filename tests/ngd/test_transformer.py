import itertools

import pytest
import torch

from mtut.ngd.transformer import GraphTransformerLayer


@pytest.mark.parametrize("last", [False, True])
def test_the_batched_layer_equals_the_equations_token_by_token(last):
    torch.manual_seed(0)
    layer = GraphTransformerLayer(2, 6, heads=3, last=last, skip=False)
    for parameter in layer.parameters():
        parameter.data.normal_()
    h, e, present = torch.randn(2, 2, 4, 6), torch.rand(2, 2, 4, 4), torch.ones(2, 2, 4, dtype=bool)
    present[1, 0, 2] = False
    result = layer(h, e, present)
    for s, b, i in itertools.product(range(2), range(2), range(4)):
        q, k, v = (h[s, b] @ layer.w_qkv[s]).chunk(3, dim=1)
        q, k, v = (x.view(4, 3, -1) for x in (q + layer.b_q[s, 0], k, v + layer.b_v[s, 0]))
        heads, others = [], present[s, b].nonzero().ravel()
        for c in range(3):
            scores = [q[i, c] @ (k[j, c] + layer.w_e[s, 0, c, :, 0] * e[s, b, i, j]) for j in others]
            heads.append((torch.stack(scores) / q.shape[-1] ** 0.5).softmax(0) @ v[others, c])
        expected = torch.stack(heads).mean(0) if last else torch.cat(heads)
        if not last:
            normal = (expected - expected.mean()) / (expected.var(correction=0) + 1e-5).sqrt()
            expected = (normal * layer.gain[s, 0, 0] + layer.shift[s, 0, 0]).relu() + expected
        torch.testing.assert_close(result[s, b, i], expected, atol=1e-4, rtol=1e-4)
