#!/bin/sh
# build-id.sh LLVM_VERSION FILE...: prints a header that tells this build's code generator from any other's.
set -eu
version=$1
shift
printf '#define LKS_BUILD_ID "%s-%s"\n' "$version" "$(cat "$@" | sha256sum | cut -c 1-32)"
