"""Captions photos with the model in this folder. It needs onnxruntime, NumPy and Pillow.

python caption.py PHOTO...
"""

import argparse
import json
import os
import re
import sys
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, UnidentifiedImageError

HERE = Path(__file__).absolute().parent
sys.path.append(str(HERE))
if __name__ == "__main__":
    sys.dont_write_bytecode = True  # which would leave this machine's paths in the folder
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # else it reports to Microsoft

import onnxruntime  # noqa: E402

from showtell.vision.pictures import FORMATS, MAX_PIXELS, as_shown, square  # noqa: E402

UNK, PAD, BOS, EOS = range(4)

Photo = str | Path | IO[bytes]


class Captioner:
    def __init__(self, threads: int = 0) -> None:
        """With 0 threads, it takes one for each core."""
        settings = json.loads((HERE / "captioner.json").read_bytes())
        self.photo = settings["photo"]
        self.search = settings["search"]
        self.text = settings["text"]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Else each graph's idle threads would spin while the next graph works.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self.backbone, self.encoder, self.step = (
            onnxruntime.InferenceSession(HERE / f"{name}.onnx", options, ["CPUExecutionProvider"])
            for name in ("backbone", "encoder", "step")
        )

    def caption(self, photo: Photo) -> tuple[str, float]:
        """The caption, and its log-probability."""
        (rows,) = self.backbone.run(None, {"pixels": self.pixels(photo)})
        ids, log_prob = self.beam_search(rows)
        return write(ids, self.text), log_prob

    def pixels(self, photo: Photo) -> np.ndarray:
        def opened() -> Image.Image:
            return Image.open(photo, formats=FORMATS)

        with opened() as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"past the limit of {MAX_PIXELS:,} pixels; scale it down")
            picture = as_shown(image, self.photo["window"], opened)
        return square(picture.image, self.photo["size"], self.photo["short_side"])[0]

    def beam_search(self, rows: np.ndarray) -> tuple[list[int], float]:
        """A finished beam keeps its score and its place, and goes on with padding."""
        steps = self.search["steps"]
        penalty = self.search["length_penalty"]
        rows = rows.astype(np.float16).astype(np.float32)  # as they were stored for training
        keys, values, memory = self.encoder.run(None, {"rows": rows})
        beams = np.array([[BOS]], np.int64)  # [K, words so far]
        scores = np.zeros(1, np.float32)
        ended = np.zeros(1, bool)
        for _ in range(steps):
            inputs = {"words": beams[:, -1], "keys": keys, "values": values, "memory": memory}
            log_probs, memory = self.step.run(None, inputs)
            for row, said in zip(log_probs, beams[:, 1:].tolist(), strict=True):
                row[self.forbidden(said)] = -np.inf
            log_probs[ended] = -np.inf
            log_probs[ended, PAD] = 0

            totals = (scores[:, None] + log_probs).ravel()
            count = min(self.search["beam"], np.isfinite(totals).sum())
            best = np.argpartition(-totals, count - 1)[:count]
            parents, words = np.divmod(best, log_probs.shape[1])
            beams = np.column_stack([beams[parents], words])
            scores = totals[best]
            memory = memory[parents]
            ended = np.isin(words, (EOS, PAD))

            merits = scores / (beams[:, 1:] != PAD).sum(1) ** penalty
            within_reach = scores[~ended].max(initial=-np.inf) / steps**penalty
            if merits[ended].max(initial=-np.inf) >= within_reach:
                break
        winner = merits.argmax()
        ids = [word for word in beams[winner, 1:].tolist() if word not in (EOS, PAD)]
        return ids, float(scores[winner])

    def forbidden(self, said: list[int]) -> list[int]:
        """The words that may not come next."""
        words = [PAD, BOS] if self.search["allow_unknown"] else [PAD, BOS, UNK]
        if not said:
            words.append(EOS)
        if length := self.search["no_repeat"]:
            grams = [said[i : i + length] for i in range(len(said) - length + 1)]
            words += [gram[-1] for gram in grams if gram[:-1] == grams[-1][1:]]
        return words


def write(ids: list[int], rules: dict) -> str:
    """Words with their spaces and capitals."""
    text = ""
    before = None
    begins_sentence = True
    for word in ids:
        if word == before and rules["collapse_repeats"]:
            continue
        if text and before not in rules["no_space_after"] and word not in rules["no_space_before"]:
            text += " "
        spelling = rules["words"][word]
        text += rules["capitalised"].get(spelling, spelling) if begins_sentence else spelling
        if word not in rules["brackets"]:
            begins_sentence = word in rules["stops"]
        before = word
    for pattern, replacement in rules["replace"].items():
        text = re.sub(pattern, replacement, text)
    return text


def main() -> int:
    parser = argparse.ArgumentParser(description="Print each photo's name, a tab and its caption.")
    parser.add_argument("photos", nargs="+", metavar="PHOTO")
    parser.add_argument("--json", action="store_true", help="print JSON Lines, with log_prob")
    parser.add_argument("--threads", type=int, default=0, metavar="N", help="default: all cores")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    try:
        captioner = Captioner(arguments.threads)
    except Exception as error:  # onnxruntime's have no common base
        sys.exit(f"error: {HERE} cannot be loaded. Copy the whole folder again. {error}")
    failed = False
    for photo in arguments.photos:
        try:
            text, log_prob = captioner.caption(photo)
        except Exception as error:  # decoders fail in every way on a damaged file
            cause = getattr(error, "strerror", None) or error
            if isinstance(error, UnidentifiedImageError):
                cause = f"not in a format that this script reads: {', '.join(FORMATS)}"
            print(f"error: {photo}: {cause}", file=sys.stderr)
            failed = True
            continue
        row = {"image": photo, "caption": text, "log_prob": log_prob}
        print(json.dumps(row) if arguments.json else f"{photo}\t{text}", flush=True)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
