#!/bin/sh
# hide-internals.sh OBJCOPY ARCHIVE OBJECT CC...: links an archive into one object whose hidden symbols are local, as
# they are in a shared library.
set -eu
objcopy=$1 archive=$2 object=$3
shift 3
"$@" -r -nostdlib -o "$object" -Wl,--whole-archive "$archive"
"$objcopy" --localize-hidden "$object"
