"""A job's own view of the cache, while it runs."""

from pathlib import Path

from showtell.cache.calls import Read
from showtell.cache.digests import output_digest
from showtell.cache.forcing import pending_force
from showtell.cache.paths import record_of
from showtell.cache.records import CLAIMS, Record
from showtell.errors import ShowtellError
from showtell.io.files import digest


class Work:
    """Completes the job's record. If the job is `forced`, it must use nothing saved before then."""

    def __init__(self, record: Record, reads: list[Read], outputs: list[Path]) -> None:
        self.record = record
        self.outputs = outputs
        self.forced = pending_force(record.key, outputs[0])
        before = Record.of(outputs[0])
        previous = before.forced_at if before.key == record.key else 0
        record.forced_at = max(self.forced, previous)
        for read in reads:
            self._inherit(read)

    def _inherit(self, read: Read) -> None:
        """What an input was made from, this job's outputs are made from too."""
        earlier = Record.of(read.path)
        # A published model may stand in for the training run that it was made from.
        if read.key not in (earlier.key, *earlier.inputs):
            raise ShowtellError(f"{read.path} has changed since this job was planned. Run again.")
        self.record.forced_at = max(self.record.forced_at, earlier.forced_at)
        for label in read.sources:
            value = earlier.sources.get(label)
            if self.record.sources.setdefault(label, value) != value:
                self.record.sources[label] = "changed during the run"

    def use(self, folder: Path) -> Path:
        """Tell `clean` that this work lies in a saved folder."""
        name = digest([self.record.key, self.record.sources, str(self.outputs[0])])
        claim = folder / CLAIMS / f"{name}.json"
        self.record.claim = str(claim)
        self.record.write(claim)
        return folder

    def finish(self) -> None:
        self.record.content = [output_digest(path) for path in self.outputs]
        self.record.write(record_of(self.outputs[0]))
