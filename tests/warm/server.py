"""Runs each command in a fork of itself, which spares it seconds of imports.

Only other people's libraries are loaded beforehand. showtell's code runs as in a new process.
"""

import importlib
import json
import os
import runpy
import socket
import sys

LIBRARIES = "snakemake.cli torch torchvision timm spacy h5py bs4 matplotlib.figure".split()


def run(connection):
    _, streams, *_ = socket.recv_fds(connection, 1, 3)
    command, environment, folder, path = json.loads(connection.makefile().readline())
    if worker := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
        connection.sendall(bytes([code if code >= 0 else 128 - code]))
        os._exit(0)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    # The server's own streams would take these pipes for the files that they were.
    sys.stdout = open(1, "w", closefd=False)  # noqa: SIM115
    sys.stderr = open(2, "w", buffering=1, closefd=False)  # noqa: SIM115
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    sys.path[:] = path
    option, *sys.argv = command
    start = runpy.run_module if option == "-m" else runpy.run_path
    start(sys.argv[0], run_name="__main__")


for library in LIBRARIES:
    importlib.import_module(library)
listener = socket.socket(fileno=int(sys.argv[1]))
while True:
    connection, _ = listener.accept()
    if not os.fork():
        run(connection)
        break
    connection.close()
