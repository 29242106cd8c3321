"""PD-MeshNet: attention on a graph of faces and a graph of edges, and pooling by merging faces."""
