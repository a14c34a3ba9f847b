"""Reading images, and the layouts of the rated faces."""

import base64
import zipfile

import numpy as np
import pytest

from evenodds.datasets import load_dataset
from evenodds.errors import InputError

Image = pytest.importorskip("PIL.Image")

from evenodds.sources import images  # noqa: E402
from tests.drawings import encoded  # noqa: E402


def halves(size=(64, 64)):
    """Dark grey above, light grey below."""
    image = Image.new("RGB", size, (200, 200, 200))
    image.paste((40, 40, 40), (0, 0, size[0], size[1] // 2))
    return image


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6  # a viewer turns it a quarter clockwise
    return encoded(halves((48, 80)).rotate(90, expand=True), "JPEG", exif=exif)


KINDS = {
    "greyscale": lambda: encoded(halves().convert("L")),
    "16-bit": lambda: encoded(Image.fromarray(np.asarray(halves().convert("L")).astype(np.uint16) * 257)),
    "palette": lambda: encoded(halves().quantize(2), "GIF"),
    "RGBA": lambda: encoded(halves().convert("RGBA")),
    "CMYK": lambda: encoded(halves().convert("CMYK"), "JPEG"),
    "turned by EXIF": turned,
    "narrow": lambda: encoded(halves((3, 501))),
    "large": lambda: encoded(halves((1601, 903)), "JPEG"),
    "WebP": lambda: encoded(halves(), "WEBP"),
    "TIFF": lambda: encoded(halves(), "TIFF"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_decodes_as_a_viewer_shows_it(kind):
    pixels = images.decode(KINDS[kind](), 32)
    assert (pixels.shape, pixels.dtype) == ((32, 32, 3), np.uint8)
    np.testing.assert_allclose(pixels[:14], 40, atol=4)
    np.testing.assert_allclose(pixels[18:], 200, atol=4)


def test_what_is_transparent_is_white_whatever_colour_hides_there():
    assert (images.decode(encoded(Image.new("RGBA", (5, 5), (9, 200, 9, 0))), 32) == 255).all()


def test_all_unreadable_images_are_listed_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 5000)
    whole = encoded(Image.effect_noise((64, 64), 50), "JPEG")
    files = {"good": whole, "cut": whole[:-900], "text": b"hello", "empty": b"", "vast": encoded(halves((99, 99)))}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError) as refusal:
        images.ingest_images([*files, "gone.png", None, "a\0b"], tmp_path, tmp_path / "out")
    first, *lines = str(refusal.value).splitlines()
    assert first.startswith("7 of 8 images")
    reasons = ["truncated", "formats", "formats", "99 × 99", "no such file", "no image", "no such file"]
    for row, (line, reason) in enumerate(zip(lines, reasons, strict=True), 2):
        assert f"row {row}" in line and reason in line


def test_a_request_holds_base64_and_never_a_path(tmp_path):
    content = encoded(halves())
    text = base64.encodebytes(content).decode()
    assert images.from_request([text, f"data:image/png;base64,{text}", content]) == [content] * 3
    (path := tmp_path / "a.png").write_bytes(content)
    with pytest.raises(InputError, match="row 1 is not base64"):
        images.from_request([str(path)])


@pytest.mark.parametrize("layout", ["publisher's folder", "publisher's zip", "repacked zip"])
def test_the_faces_load_from_each_layout(tmp_path, monkeypatch, layout):
    ratings = {"AF1.jpg": 3.0, "AM1.jpg": 3.02, "CF1.jpg": 4.5, "CM1.jpg": 1.5}
    if layout == "repacked zip":
        files = {f"images/{name}": encoded(halves(), "JPEG") for name in ratings}
        files["labels.csv"] = "\n".join(["image,rating", *(f"images/{n},{r}" for n, r in ratings.items())]).encode()
    else:
        files = {f"SCUT-FBP5500_v2/Images/{name}": encoded(halves(), "JPEG") for name in ratings}
        lines = "".join(f"{name} {rating}\r\n" for name, rating in ratings.items())
        files["SCUT-FBP5500_v2/train_test_files/All_labels.txt"] = lines.encode()
    with zipfile.ZipFile(archive := tmp_path / "SCUT-FBP5500_v2.1.zip", "w") as packed:
        for name, content in files.items():
            packed.writestr(name, content)
    if layout == "publisher's folder":
        with zipfile.ZipFile(archive) as packed:
            packed.extractall(tmp_path)
        archive.unlink()
    monkeypatch.setenv("EVENODDS_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    data = load_dataset("scut")
    assert data.cells.labels.tolist() == [0, 1, 1, 0]
    assert data.cells.groups.names[data.cells.groups.codes[2]] == "sex=Female, race=Caucasian"
    assert images.each_image(data.features["image"].tolist(), lambda _, content: content[:2]) == [b"\xff\xd8"] * 4


def test_missing_faces_say_where_to_get_them(tmp_path, monkeypatch):
    monkeypatch.setenv("EVENODDS_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(InputError, match="SCUT-FBP5500-Database-Release"):
        load_dataset("scut")
