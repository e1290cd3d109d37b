"""Hands a command of showtell or Snakemake to server.py, which has their libraries loaded."""

import json
import os
import socket
import sys

MOVED = "SHOWTELL_MOVED"  # to another interpreter, such as detectron2's

command = sys.orig_argv[1:]
is_ours = command[:2] in (["-m", "showtell"], ["-m", "snakemake"]) or command[2:3] == ["stage"]
if is_ours and MOVED not in os.environ:
    server = socket.socket(socket.AF_UNIX)
    server.connect(os.environ["SHOWTELL_WARM"])
    socket.send_fds(server, [b"!"], [0, 1, 2])
    request = [command, dict(os.environ), os.getcwd(), sys.path]
    server.sendall(json.dumps(request).encode() + b"\n")
    os._exit(server.recv(1)[0])
