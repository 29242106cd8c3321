import shutil

import pytest
import trimesh

from mtut.datasets import load_dataset
from mtut.training import train


@pytest.fixture
def parts(tmp_path):
    data = load_dataset("toy-parts")
    for example in data.train[::6] + data.test[::2]:
        (folder := tmp_path / "parts" / example.path.parent.name).mkdir(parents=True, exist_ok=True)
        for file in (example.path, example.label_file):
            shutil.copy(file, folder)
    return tmp_path / "parts"


def correct(prediction):
    file = prediction.with_suffix(".faces.txt")
    first, *rest = file.read_text().splitlines()
    file.write_text("\n".join(["head" if first != "head" else "tail", *rest]))


@pytest.mark.parametrize("out", ["test", "train", ".", "predictions"])
def test_predicted_parts_in_the_data_folder_change_nothing(segmenter, parts, out):
    before = load_dataset(parts)
    segmenter.predict([next(parts.glob("test/*.obj"))], out=parts / out)
    assert load_dataset(parts) == before


@pytest.mark.parametrize("out", ["ball", "predictions"])
def test_predicted_classes_in_the_data_folder_change_nothing(classifier, folder, tmp_path, out):
    before = load_dataset(folder)
    classifier.predict([folder / "ring/0.obj", shutil.copy(folder / "ring/1.obj", tmp_path / "new.obj")], folder / out)
    assert load_dataset(folder) == before


def test_predictions_beside_their_scans_train_and_only_corrected_ones_are_scored(segmenter, parts, tmp_path):
    (scans := tmp_path / "scans").mkdir()
    for file in parts.glob("train/*.obj"):
        shutil.copy(file, scans)
    segmenter.predict([scans], out=scans)
    assert train("hmc", scans, epochs=1).metrics is None
    corrected = sorted(scans.glob("*.ply"))[:2]
    for prediction in corrected:
        correct(prediction)
    data = load_dataset(scans)
    assert len(data.train) == 3 and data.test[0].path in corrected
    assert train("hmc", scans, epochs=1).metrics["meshes"] == 1


def test_an_input_is_not_skipped_for_its_name(classifier, folder):
    (folder := folder / "few").mkdir()
    shutil.copy(folder / "../ball/0.obj", folder / "crown_predicted.obj")
    for _ in range(2):  # the second time, the first's output is there too
        assert [r["file"] for r in classifier.predict([folder], folder, overwrite=True)] == [
            str(folder / "crown_predicted.obj")
        ]


@pytest.mark.parametrize("out", [".", "labelled"])
def test_a_corrected_prediction_takes_the_place_of_its_source(segmenter, parts, out):
    folder = parts / "train"
    first, second, *rest = sorted(folder.glob("*.obj"))
    trimesh.load_mesh(next(parts.glob("test/*.obj"))).export(folder / "new.ply")
    segmenter.predict([first, second, folder / "new.ply"], out=folder / out)
    correct(corrected := folder / out / f"{first.stem}_predicted.ply")
    expected = {corrected: False, folder / out / "new_predicted.ply": True} | dict.fromkeys([second, *rest], False)
    assert {example.path: example.predicted for example in load_dataset(folder).examples} == expected
