"""Reading a container's writable layer from the host."""

import pytest

from support.files import write_tree
from swe_eval.sandbox.providers.docker_layer import WritableLayer


def layer_at(folder, driver="fuse-overlayfs", mounts=()):
    storage = {"Name": driver, "Data": {"UpperDir": str(folder)}}
    mounts = [{"Destination": mount} for mount in mounts]
    return WritableLayer.of({"GraphDriver": storage, "Mounts": mounts})


def test_it_lists_written_folders_and_follows_no_link(tmp_path):
    layer = write_tree(tmp_path / "layer", {"app/web/deps/a/b/file": "123", "app/src/x": "45"})
    host = write_tree(tmp_path / "host", {"deps/inner/file": "of the host"})
    for name in ("app/linked", "app/web/deps/linked"):
        (layer / name).symlink_to(host)
    (layer / "app/src/same").hardlink_to(layer / "app/src/x")
    tops = ["web/deps", "untouched", "linked", "linked/deps"]
    found = layer_at(layer, mounts=["/application"]).written_folders("/app", tops)
    assert found == ["web/deps", "web/deps/a", "web/deps/a/b"]
    assert layer_at(layer).size() == 5


@pytest.mark.parametrize("mount", ["/srv", "/srv/app", "/srv/app/deps/cache"])
def test_it_cannot_tell_what_is_written_to_a_volume(tmp_path, mount):
    assert layer_at(tmp_path, mounts=[mount]).written_folders("/srv/app", ["deps"]) is None


def test_a_layer_that_is_out_of_sight_is_not_taken_for_empty(tmp_path):
    layer = layer_at(tmp_path / "elsewhere")
    assert (layer.written_folders("/app", ["deps"]), layer.size()) == (None, None)


def test_other_drivers_are_not_read(tmp_path):
    assert layer_at(tmp_path, "overlay2") is None
    assert WritableLayer.of({"GraphDriver": None}) is None
