"""Contact sheets: rows of pictures at one height, for looking at results."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ovton_jax.labels import Picture

_GAP = 4
_CAPTION_HEIGHT = 20


def contact_sheet(rows: Sequence[Sequence[Picture]], height: int = 256, captions: Sequence[str] = ()) -> Picture:
    """Scales each picture to `height` without stretching, and centres it in its column, under that column's caption."""
    tiles = [[_scaled(picture, height) for picture in row] for row in rows]
    widths = [max(tile.width for tile in column if tile) for column in zip_longest(*tiles)]
    edges = np.cumsum([0, *(width + _GAP for width in widths)])
    centres = (edges[:-1] + edges[1:] - _GAP) // 2
    top = _CAPTION_HEIGHT if captions else 0
    sheet = Image.new("RGB", (int(edges[-1]) - _GAP, top + len(rows) * (height + _GAP) - _GAP), "white")
    font = ImageFont.load_default(_CAPTION_HEIGHT - 7)
    for centre, caption in zip(centres, captions, strict=False):
        ImageDraw.Draw(sheet).text((centre, top // 2), caption, fill="black", font=font, anchor="mm")
    for index, row in enumerate(tiles):
        for centre, tile in zip(centres, row, strict=False):
            sheet.paste(tile, (int(centre) - tile.width // 2, top + index * (height + _GAP)))
    return np.array(sheet)


def _scaled(picture: Picture, height: int) -> Image.Image:
    width = max(1, round(picture.shape[1] * height / picture.shape[0]))
    return Image.fromarray(picture).convert("RGB").resize((width, height), Image.Resampling.BICUBIC)
