"""MeshCNN: convolution on edges, and pooling by edge collapse."""

from mtut.experts.meshcnn.network import MeshCNN
