"""The first frame of a DICOM file, as a viewer shows it. Needs the extra `dicom`."""

import zlib
from typing import IO

import numpy as np
import pydicom
from pydicom import pixels
from pydicom.dataset import Dataset
from pydicom.filereader import read_dataset, read_preamble
from pydicom.uid import DeflatedExplicitVRLittleEndian, ImplicitVRLittleEndian

from showtell.vision.levels import Window, extremes, to_levels

FAR = 1e12  # beyond any window
MAX_INFLATED_BYTES = 256 << 20


def _check_inflated_size(file: IO[bytes]) -> None:
    """pydicom unpacks a deflated file whole, to a thousand times its size, to read one tag."""
    read_preamble(file, force=True)  # type: ignore[arg-type]
    meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)  # type: ignore[arg-type]
    if meta.get("TransferSyntaxUID") == DeflatedExplicitVRLittleEndian:
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        size = 0
        while not inflater.eof and (piece := file.read(1 << 14)):
            size += len(inflater.decompress(piece))
            if size > MAX_INFLATED_BYTES:
                raise ValueError(f"unpacked, it is past the limit of {MAX_INFLATED_BYTES >> 20} MB")
    file.seek(0)


class Scan:
    """Its pixels are decoded only by `levels`."""

    def __init__(self, file: IO[bytes]) -> None:
        _check_inflated_size(file)
        self.data = pydicom.dcmread(file, force=True)  # old files have no preamble
        has_pixels = any(f"{kind}PixelData" in self.data for kind in ("", "Float", "DoubleFloat"))
        if not (has_pixels and "Columns" in self.data):
            raise ValueError("it holds no DICOM image")
        self.data.file_meta.setdefault("TransferSyntaxUID", ImplicitVRLittleEndian)
        self.size = (self.data.Columns, self.data.Rows)
        self.bits: int = self.data.get("BitsStored") or self.data.BitsAllocated
        self.has_more_frames = str(self.data.get("NumberOfFrames") or 1) != "1"

    def levels(self, window: Window | None) -> np.ndarray:
        """[height, width] or [height, width, 3]. `window` is in the modality's units."""
        stored = self._first_frame()
        if self.data.PhotometricInterpretation == "PALETTE COLOR":
            colours = pixels.apply_color_lut(stored, _with_little_endian_palette(self.data))
            return to_levels(colours.astype(np.float32), (0, np.iinfo(colours.dtype).max))
        if stored.ndim == 3:
            return to_levels(stored.astype(np.float32), (0, 2**self.bits - 1))
        return self._grey(stored, window if self.bits > 8 else None)

    def _first_frame(self) -> np.ndarray:
        syntax = self.data.file_meta.TransferSyntaxUID
        try:
            return pixels.pixel_array(self.data, index=0)
        except RuntimeError:  # no decoder is installed for it, or each one has failed
            raise ValueError(
                f"its pixels, in {syntax.name}, are damaged or need another decoder: "
                "pip install 'pylibjpeg[all]'"
            ) from None

    def _grey(self, stored: np.ndarray, window: Window | None) -> np.ndarray:
        """The modality's scale, then the file's own window, then the polarity (PS3.3 C.11)."""
        data = _with_first_frames_settings(self.data)
        values = pixels.apply_modality_lut(stored, data)
        if not window:
            values, window = _of_interest(values, data)
        values = values.astype(np.float64)
        if not window and self.bits == 8 and 0 <= values.min() <= values.max() <= 255:
            window = (0, 255)
        if not window:
            padding = data.get("PixelPaddingValue")  # what lies outside the scanned circle
            window = extremes(values[stored != padding])
        return to_levels(values, window, data.PhotometricInterpretation == "MONOCHROME1")


def _with_little_endian_palette(data: Dataset) -> Dataset:
    """pydicom reads a plain palette's words as little-endian, whatever the file's order."""
    if not data.file_meta.TransferSyntaxUID.is_little_endian:
        for colour in ("Red", "Green", "Blue"):
            if (name := f"{colour}PaletteColorLookupTableData") in data:
                data[name].value = np.frombuffer(data[name].value, ">u2").astype("<u2").tobytes()
    return data


def _of_interest(values: np.ndarray, data: Dataset) -> tuple[np.ndarray, Window | None]:
    """The values after the file's own table or window, and their range. None if it has neither."""
    if data.get("VOILUTSequence"):
        bits = data.VOILUTSequence[0].LUTDescriptor[2]
        return pixels.apply_voi(values.round().astype(np.int64), data), (0, 2**bits - 1)
    widths = np.ravel(data.get("WindowWidth") or 0)
    if data.get("WindowCenter") is None or widths[0] <= 0:
        return values, None
    with np.errstate(over="ignore"):  # of a sigmoid's tails
        black, white = pixels.apply_windowing(np.array([-FAR, FAR]), data)
        return pixels.apply_windowing(values, data), (black, white)


def _with_first_frames_settings(data: Dataset) -> Dataset:
    """An enhanced file states its scale and window for all frames or for each, and not on top."""
    for groups in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        for group in data.get(groups, [])[:1]:
            for name in ("PixelValueTransformationSequence", "FrameVOILUTSequence"):
                for settings in group.get(name, [])[:1]:
                    data.update(settings)
    return data
