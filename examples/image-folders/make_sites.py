"""Deals some of the bundled pictures out into sites/SITE/CLASS/, to stand in for each site's own."""

from pathlib import Path

from PIL import Image

from lowtide.tasks.images import BUNDLED
from lowtide.tasks.images.reading import read_images

LABELS = {"bag": 8, "coat": 4, "sandal": 5, "trouser": 1}
COUNTS = {
    "harbour": {"bag": 200, "coat": 150, "sandal": 100, "trouser": 150},
    "market": {"bag": 120, "sandal": 120, "trouser": 40},
    "station": {"bag": 20, "coat": 90, "trouser": 40},
}

pixels, labels = read_images(BUNDLED).train
unused = {name: iter(pixels[labels == label]) for name, label in LABELS.items()}
for site, counts in COUNTS.items():
    for name, count in counts.items():
        (folder := Path(__file__).parent / "sites" / site / name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            Image.fromarray(next(unused[name])[..., 0]).save(folder / f"{number}.png")
