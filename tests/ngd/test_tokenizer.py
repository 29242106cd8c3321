import torch

from mtut.ngd.tokenizer import Tokenizer, best_of_each_patch, up_pool_to_kept, up_pool_to_patch


def test_pooling_and_up_pooling_by_hand():
    patch = torch.tensor([1, 0, 1, 1, 3, 3])
    g = best_of_each_patch(torch.tensor([0.1, -5, 0.9, 0.5, 1, 2]), patch, patches=4, keep=2)
    assert g.tolist() == [[1, 2, -1, 5], [-1, 3, -1, 4]]
    z = torch.tensor([[1.0, 2, 99, 4], [99, 6, 99, 8]])[..., None]
    assert up_pool_to_kept(z, g, 6).ravel().tolist() == [0, 1, 2, 6, 8, 4]
    assert up_pool_to_patch(z, g, patch).ravel().tolist() == [4, 1, 4, 4, 6, 6]


def test_sag_scores_stay_within_their_patch():
    torch.manual_seed(0)
    tokenizer, h, patch = Tokenizer(3, 1), torch.randn(4, 3), torch.tensor([0, 0, 1, 1])
    path = torch.tensor([[0, 1, 1, 2, 2, 3], [1, 0, 2, 1, 3, 2]])
    before, after = (tokenizer.scores(x, path, patch) for x in (h, h + torch.eye(4)[2, :, None]))
    assert (before != after).tolist() == [False, False, True, True]
