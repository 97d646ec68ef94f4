"""Image files and folders as people save them."""

import os
import re
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import stripes, write_folder
from PIL import ExifTags, Image

from svmtune.data.image_sets import read_training
from svmtune.data.table import ReadOptions
from svmtune.images.encoding import ImageEncoding

DOWN, ACROSS = np.indices((24, 32))
PIXELS = (30 + 3 * DOWN + 2 * ACROSS + 40 * np.sin(ACROSS / 4) * (DOWN / 24)).astype(np.uint8)
PICTURE = Image.fromarray(PIXELS)
DEEP = Image.fromarray(PIXELS.astype(np.uint16) * 257)
ENCODING = ImageEncoding(PIXELS.shape)


def read(folder):
    return read_training(str(folder), ReadOptions(), gabor=False)


@pytest.mark.parametrize(
    ("name", "picture", "error"),
    [
        *((f"a.{end}", PICTURE, 0) for end in ("png", "PNG", "bmp", "gif", "tif", "pgm", "jp2")),
        *((f"{mode}.png", PICTURE.convert(mode), 0) for mode in ("RGB", "RGBA", "LA", "P")),
        *((f"{mode}.JPG", PICTURE.convert(mode), 4) for mode in ("L", "RGB", "CMYK")),
        *((f"deep.{end}", DEEP, 0) for end in ("png", "tiff", "pgm")),
        ("a.webp", PICTURE, 8),
        ("fractions.tif", Image.fromarray(PIXELS / np.float32(255)), 1e-4),
        ("large.jpeg", PICTURE.resize((1280, 960), Image.Resampling.BICUBIC), 2),
        ("stretched.png", PICTURE.resize((90, 200), Image.Resampling.BICUBIC), 2),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_way_of_saving_gives_the_same_pixels(tmp_path, name, picture, error):
    picture.save(tmp_path / name)
    assert np.abs(ENCODING.pixels(tmp_path / name)[0] - PIXELS).max() <= error


@pytest.mark.parametrize("ending", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize(
    ("orientation", "stored"), [(3, np.rot90(PIXELS, 2)), (6, np.rot90(PIXELS)), (5, PIXELS.T)]
)
def test_a_photograph_is_turned_as_its_camera_says(tmp_path, ending, orientation, stored):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(stored).save(tmp_path / f"a.{ending}", exif=exif)
    assert np.abs(ENCODING.pixels(tmp_path)[0] - PIXELS).max() <= 6


def test_what_is_transparent_is_white(tmp_path):
    ink = np.zeros((*PIXELS.shape, 4), np.uint8)
    ink[..., 3] = 255 - PIXELS
    Image.fromarray(ink).save(tmp_path / "ink.png")
    Image.new("P", (32, 24)).save(tmp_path / "palette.png", transparency=0)
    drawing, blank = ENCODING.pixels(tmp_path)
    assert np.array_equal(drawing, PIXELS)
    assert (blank == 255).all()


def test_paths_arrays_and_pillow_images_may_be_mixed(tmp_path):
    PICTURE.save(file := tmp_path / "a.png")
    mixed = [file, str(file), PICTURE.convert("P"), PIXELS, np.dstack([PIXELS.repeat(2, 0)] * 3)]
    assert np.abs(ENCODING.pixels(mixed) - PIXELS).max() < 1
    assert np.array_equal(ENCODING.pixels(np.array([str(file)])), [PIXELS])
    with pytest.raises(ValueError, match="an image or a path to one; got NoneType"):
        ENCODING.pixels([file, None])


@pytest.mark.filterwarnings("ignore:::PIL")
@given(st.sampled_from(["png", "jpg", "gif", "webp"]), st.floats(0, 0.999), st.integers(0, 255))
def test_a_damaged_file_is_named_or_read(tmp_path_factory, ending, share, byte):
    PICTURE.save(file := tmp_path_factory.getbasetemp() / f"damaged.{ending}")
    content = file.read_bytes()
    place = int(share * len(content))
    for damaged in (content[:place], content[:place] + bytes([byte]) + content[place + 1 :]):
        file.write_bytes(damaged)
        try:
            outcome = str(ENCODING.pixels(file).shape)
        except ValueError as error:
            outcome = str(error).partition(": this is not a valid image file")[0]
        assert outcome in ("(1, 24, 32)", str(file))


def test_litter_is_passed_over_and_other_strays_are_reported(tmp_path):
    X, y = stripes(6)
    write_folder(tmp_path, X, y)
    for name in (".DS_Store", "lying/._000.png", "lying/Thumbs.db", "__MACOSX/a.png", ".git/a.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("litter")
    (tmp_path / "lying/again").symlink_to(tmp_path)
    data = read(tmp_path)
    assert np.array_equal(data.X, np.concatenate([X[::2], X[1::2]]))
    assert data.y.tolist() == sorted(y)

    (tmp_path / "lying/notes.txt").touch()
    (tmp_path / "unused").mkdir()
    PICTURE.save(tmp_path / "cover.png")
    with pytest.warns(UserWarning, match="ignored") as caught:
        assert np.array_equal(read(tmp_path).X, data.X)
    for name, warning in zip(("notes.txt", "cover.png", "unused"), caught, strict=True):
        assert name in str(warning.message)


def test_names_of_classes_stay_text(tmp_path):
    names = ["007", "NA", "chat\N{NO-BREAK SPACE}noir", "猫", os.fsdecode(b"caf\xe9")]
    write_folder(tmp_path, stripes(5)[0], names)
    assert set(read(tmp_path).y) == {*names[:4], "caf\\xe9"}


def test_a_folder_of_splits_gets_a_warning(tmp_path):
    for split in ("train", "test"):
        write_folder(tmp_path / split, *stripes(2))
    with pytest.warns(UserWarning, match='classes are taken to be "test", "train"'):
        read(tmp_path)


@pytest.mark.parametrize(
    ("shapes", "expected"),
    [
        ([(28, 28)] * 3, (28, 28)),
        ([(20, 30), (22, 33), (900, 900)], (22, 33)),
        ([(200, 800), (100, 400), (300, 1200)], (32, 128)),
    ],
)
def test_images_are_brought_to_one_modest_size(tmp_path, shapes, expected):
    write_folder(tmp_path, [np.zeros(shape, np.uint8) for shape in shapes], "aab")
    assert read(tmp_path).X.shape == (3, *expected)


@pytest.mark.parametrize("name", ["empty.png", "phone.HEIC"])
def test_an_unreadable_image_is_named(tmp_path, name):
    write_folder(tmp_path, *stripes(4))
    (file := tmp_path / "standing" / name).touch()
    with pytest.raises(ValueError, match=f"^{re.escape(str(file))}: .*none of PNG, JPEG"):
        read(tmp_path)


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    write_folder(tmp_path, *stripes(2))
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    with pytest.raises(ValueError, match="pip install pillow"):
        read(tmp_path)
