#!/bin/sh
# Compiles the gate for this machine's architecture. Usage: build.sh PYTHON OUTPUT
# PYTHON must have the package ziglang, which brings a C compiler and the C library musl.
exec "$1" -m ziglang cc -target "$(uname -m)-linux-musl" -static -Os -s -Wall -Wextra -Werror \
  -o "$2" "$(dirname "$0")/gate.c"
