import base64
import io
import os

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from bocli.interface.report import images
from bocli.interface.report.images import pictures

SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9">{}</svg>'


def decoded(picture):
    return base64.b64decode(picture.uri.partition(",")[2])


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "trial").mkdir()
    return tmp_path / "trial"


def test_files_and_globs_in_the_trials_folder_and_its_cases(folder):
    for name in ("cp.png", "cruise/cp.png", "climb/cp.png", "post/b.jpg", "post/a.jpg", "cp[1].png", "other.png"):
        (folder / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (4, 4)).save(folder / name)
    found = pictures(folder, ["cp.png", "post/*.jpg", "cp[1].png", "absent.png", "./cp.png"], ["cruise", "climb"])
    names = ["cp.png", "cruise/cp.png", "climb/cp.png", "post/a.jpg", "post/b.jpg", "cp[1].png"]
    assert [each.name for each in found] == names and all(each.uri for each in found)


def test_only_a_bitmaps_pixels_are_embedded_and_a_large_one_is_scaled_down(folder):
    (notes := PngImagePlugin.PngInfo()).add_text("Comment", "<script>")
    Image.new("RGB", (4800, 2400), "red").save(folder / "a.png", pnginfo=notes)
    with (folder / "a.png").open("ab") as stream:
        stream.write(b"<script>")
    (picture,) = pictures(folder, ["a.png"], [])
    image = Image.open(io.BytesIO(decoded(picture)))
    assert (image.size, image.getpixel((9, 9))) == ((1200, 600), (255, 0, 0)) and b"<script>" not in decoded(picture)


def link_out(path):
    Image.new("RGB", (4, 4)).save(path.parent.parent / "private.png")
    path.symlink_to(path.parent.parent / "private.png")


def cut_short(path):
    Image.effect_noise((64, 64), 50).save(path)
    path.write_bytes(path.read_bytes()[:500])


def huge(path):
    with path.open("wb") as stream:
        stream.truncate(10**10)


@pytest.mark.parametrize(
    ("name", "make", "fault"),
    [
        ("a.png", link_out, "links out of the trial's folder"),
        ("a.png", lambda path: path.symlink_to(path), "no ordinary file"),
        ("a.png", os.mkfifo, "no ordinary file"),
        ("a.png", os.mkdir, "no ordinary file"),
        ("a.png", huge, "larger than 50 MB"),
        ("a.svg", huge, "larger than 2 MB"),
        ("a.png", lambda path: Image.new("1", (8000, 8000)).save(path), "over 40 million pixels"),
        ("a.png", cut_short, "no readable PNG"),
        ("a.png", lambda path: path.touch(), "no readable PNG"),
        ("a.png", lambda path: path.write_text("<html><script>alert(1)</script>"), "no readable PNG"),
        ("a.eps", lambda path: Image.new("RGB", (4, 4)).save(path), "no readable PNG"),
        ("a.svg", lambda path: path.write_text("<html/>"), "no readable PNG"),
        ("a.svg", lambda path: path.write_text(SVG[:-3]), "no readable PNG"),
        ("a.svg", lambda path: path.write_text(f'<!DOCTYPE s [<!ENTITY a "b">]>{SVG}', "utf-16"), "XML entities"),
    ],
)
def test_a_file_that_is_not_shown_says_why(folder, name, make, fault):
    make(folder / name)
    (picture,) = pictures(folder, [name], [])
    assert fault in picture.fault and not picture.uri


def test_a_linked_folder_is_not_followed_out_but_a_link_within_is(folder):
    Image.new("RGB", (4, 4)).save(folder.parent / "private.png")
    Image.new("RGB", (4, 4)).save(folder / "0040.png")
    (folder / "post").symlink_to(folder.parent)
    (folder / "last.png").symlink_to("0040.png")
    assert [bool(each.uri) for each in pictures(folder, ["post/*.png", "last.png"], [])] == [False, True]


def test_the_number_of_images_is_limited(folder):
    for number in range(images.MOST_PER_TRIAL + 3):
        (folder / f"{number}.svg").write_text(SVG)
    *shown, last = pictures(folder, ["*.svg"], [])
    assert len(shown) == images.MOST_PER_TRIAL and "only 12 are shown" in last.fault


def shown(folder, name):
    (picture,) = pictures(folder, [name], [])
    return np.asarray(Image.open(io.BytesIO(decoded(picture))).convert("L")).tolist()


@pytest.mark.parametrize(
    ("name", "values", "options", "greys"),
    [
        ("a.png", np.uint16([[0, 25700, 65535]]), {}, [0, 100, 255]),
        ("a.png", np.uint16([[0, 25700, 257]]), {"transparency": 0}, [255, 100, 1]),
        ("a.pgm", np.uint16([[0, 25700, 65535]]), {}, [0, 100, 255]),
        ("a.pfm", np.float32([[0, 0.2, 0.4]]), {}, [0, 51, 102]),
        ("a.pfm", np.float32([[-1000, 0, 4000, np.nan]]), {}, [0, 51, 255, 255]),
        ("a.pbm", np.array([[False, True]]), {}, [0, 255]),
    ],
)
def test_a_grey_image_of_any_depth_keeps_its_shades(folder, name, values, options, greys):
    Image.fromarray(values).save(folder / name, **options)
    assert shown(folder, name) == [greys]


@pytest.mark.parametrize(("magic", "channels"), [(b"P5", 1), (b"P6", 3)])
def test_a_netpbm_image_is_scaled_by_its_own_largest_value(folder, magic, channels):
    samples = np.repeat([0, 200, 1000], channels).astype(">u2")
    (folder / "a.pnm").write_bytes(magic + b" 3 1 1000\n" + samples.tobytes())
    assert shown(folder, "a.pnm") == [[0, 51, 255]]


def test_an_image_is_turned_as_its_orientation_says(folder):
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(np.uint8([[0, 255]])).save(folder / "a.png", exif=exif)
    assert shown(folder, "a.png") == [[0], [255]]
