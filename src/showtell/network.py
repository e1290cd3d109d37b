"""What a network of your own is given and must offer. docs/experiments.md has an example.

Shapes: B images, K captions or beams for each, T steps, L rows of width D, V words, and N real
words in a batch. In every mask, True marks what is real.
"""

from showtell.nets.protocol import Captions, Images, Network, Step, TeacherForced, follow

__all__ = ["Captions", "Images", "Network", "Step", "TeacherForced", "follow"]
