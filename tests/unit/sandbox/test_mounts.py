"""Where moving a folder of the image is known to copy its files."""

import pytest

from swe_eval.sandbox.mounts import moves_are_copies

OTHERS = "proc /proc proc rw 0 0\n/dev/sda /srv/application ext4 rw 0 0\n"


def says(root_mount, default="N", more=""):
    return moves_are_copies(f"/srv/app\n{default}\nx / {root_mount} 0 0\n{OTHERS}{more}".encode())


@pytest.mark.parametrize(
    ("root_mount", "default", "expected"),
    [
        ("fuse.fuse-overlayfs rw", "", True),
        ("overlay rw,lowerdir=a:b", "N", True),
        ("overlay rw,lowerdir=a:b", "Y", False),
        ("overlay rw,lowerdir=a:b", "", False),
        ("overlay rw,redirect_dir=on", "N", False),
        ("overlay rw,redirect_dir=off", "Y", True),
        ("overlay rw,userxattr", "", True),
        ("btrfs rw", "N", False),
    ],
)
def test_only_an_overlay_that_does_not_redirect_copies(root_mount, default, expected):
    assert says(root_mount, default) is expected


@pytest.mark.parametrize("place", ["/srv", "/srv/app", "/srv/app/deps"])
def test_a_volume_does_not(place):
    assert not says("overlay rw", more=f"/dev/sda {place} ext4 rw 0 0\n")


@pytest.mark.parametrize("output", [b"", b"/app\nN\n", b"/app\nN\nodd\n"])
def test_nor_does_what_is_not_understood(output):
    assert not moves_are_copies(output)
