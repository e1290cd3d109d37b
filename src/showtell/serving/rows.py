"""What the server answers for each photo."""

from dataclasses import dataclass

from PIL import Image

from showtell.decoding.answers import answer
from showtell.decoding.caption_rows import Fields
from showtell.decoding.generator import Caption
from showtell.decoding.options import Options
from showtell.decoding.photos import PhotoCaptioner
from showtell.errors import ShowtellError
from showtell.figures.collage import collage
from showtell.figures.gallery import PHOTO_SIDE, words_with_shades
from showtell.figures.html import picture
from showtell.serving.uploads import Upload
from showtell.vision.photos import load_photo


@dataclass
class Answerer:
    captioner: PhotoCaptioner
    sentence: bool = False

    def warm_up(self) -> None:
        """Load the extractors, so that a model that cannot read photos fails at the start."""
        list(self.captioner.each([Image.new("RGB", (64, 64))] * 2, Options(), ()))

    def rows(self, uploads: list[Upload], options: Options) -> list[Fields]:
        rows = []
        outcomes = self.captioner.each(uploads, options, ())
        for upload, outcome in zip(uploads, outcomes, strict=True):
            if isinstance(outcome, ShowtellError):
                rows.append({"image": upload.name, "error": str(outcome)})
                continue
            row = answer(upload.name, outcome, self.sentence, alternatives=options.top > 1)
            if options.attention:
                row |= self._pictures(upload, outcome, row["caption"])
            rows.append(row)
        return rows

    def _pictures(self, upload: Upload, caption: Caption, text: str) -> Fields:
        """The photo comes back too, since a browser cannot show a TIFF, a HEIC or a scan."""
        photo = collage([load_photo(upload, self.captioner.folder.card.window)], PHOTO_SIDE)
        words = []
        if caption.attention is not None and caption.boxes is not None:
            arrays = {"attention": caption.attention, "boxes": caption.boxes}
            style = self.captioner.generator.style
            for word in words_with_shades(text, caption.words, arrays, photo, style):
                words.append({key: word[key] for key in ("space", "text", "shade")})
        return {"photo": picture(photo.image), "words": words}
