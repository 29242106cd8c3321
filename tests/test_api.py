"""Every name in the docs of the release, commit ba46e42, stays importable."""

import pkgutil

import pytest

RELEASED = {
    "mtut": "MtutError",
    "mtut.cli": "MODEL_NAMES",
    "mtut.datasets": "load_dataset fetch NAMES Dataset Example",
    "mtut.experts": "AttWalk MeshCNN MeshFormer MeshNet MeshWalker PDMeshNet",
    "mtut.hmc": "HMC HMCLayer.merge HMCLayer.forward SameRankAttention CrossRankAttention.up CrossRankAttention.down "
    "NEIGHBOURHOODS Complex cell_features lift log_scaled",
    "mtut.hmc.attention": "attend SameRankAttention CrossRankAttention",
    "mtut.mesh": "Mesh.edges Mesh.face_edges Mesh.areas Mesh.centres Mesh.edge_lengths Mesh.components "
    "read load info repair normalise write_obj",
    "mtut.mesh.descriptors": "spectrum spin_images wave_kernel_signature vertex_areas vertex_normals",
    "mtut.mesh.geodesics": "geodesics farthest_points outermost_vertex voronoi",
    "mtut.mesh.remesh": "remesh watertight closest is_soup",
    "mtut.mesh.shapes": "tetrahedron icosphere torus subdivide",
    "mtut.mme": "Mixture WalkGate",
    "mtut.model": "Model.prepare Model.preparation Model.sample Model.calibrate Model.loss Model.embed Model.refine "
    "Task Standardise",
    "mtut.ngd": "NGDTransformer",
    "mtut.plot": "show panels",
    "mtut.training": "train cross_validate train_mixture experts_of gate_weights compare load_run retrieve "
    "score_retrieval descriptors prepare collate MODELS Recipe recipe_for choose_device "
    "Run.predict Run.logits Run.evaluate Run.resampled Run.save Run.classes Run.history Run.metrics",
    "mtut.training.recipes": "MODELS Recipe",
}


@pytest.mark.parametrize("module", RELEASED)
def test_released_names_are_importable(module):
    missing = []
    for name in RELEASED[module].split():
        try:
            pkgutil.resolve_name(f"{module}:{name}")
        except AttributeError:
            missing.append(name)
    assert missing == []
