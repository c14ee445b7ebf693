#!/usr/bin/env bash
# install.sh BUILD: installs, moves the prefix, and uses it as someone without the checkout would.
set -euo pipefail
build=$1 root=$PWD
work=$(realpath "$(mktemp -d)")
trap 'rm -rf "$work"' EXIT
trap 'echo "failed at line $LINENO: $BASH_COMMAND" >&2' ERR
for tool in c++ cmake groff zsh; do
    command -v "$tool" >/dev/null || { echo "needs $tool" && exit 77; }
done

meson install -C "$build" --no-rebuild --quiet --destdir "$work/staged"
mv "$(dirname "$(dirname "$(find "$work/staged" -path '*/bin/lockstep')")")" "$work/prefix"
cp -r examples/embed "$work"
cd "$work/embed"
PKG_CONFIG_PATH=$(dirname "$(find "$work/prefix" -name lockstep.pc)")
libdir=$(dirname "$PKG_CONFIG_PATH")
export PKG_CONFIG_PATH PATH=$work/prefix/bin:$PATH CUDA_VISIBLE_DEVICES='' LOCKSTEP_CACHE=$work/cache
unset LD_LIBRARY_PATH # Meson points it at the build
strict=(-Wall -Wextra -Wpedantic -Werror)
read -ra shared <<<"$(pkg-config --cflags --libs lockstep) -Wl,-rpath,$libdir"
read -ra runtime <<<"$(pkg-config --cflags --libs lockstep-runtime) -Wl,-rpath,$libdir"
read -ra static <<<"$(pkg-config --cflags --libs lockstep-static)"

# Runs a command that has to compile, and checks that all it loads of Lockstep is from the prefix.
compiles() {
    rm -rf "$LOCKSTEP_CACHE"
    LD_DEBUG=libs "$@" >out 2>loaded || { grep -v '^ *[0-9]*:' loaded >&2 && false; }
    grep -q "calling init: $work/prefix/.*/liblockstep-llvm.so" loaded
    if grep -F -e "$build" -e "$root" loaded; then false; fi
}

fits_the_line() {
    compiles "$1"
    [[ $(<out) == "y = 2.00 x + 1.00" ]]
}

echo "the libraries show what the header declares, and nothing else"
sed -n 's/^LKS_API[^(]*[ *]\(lks_[a-z0-9_]*\)(.*/\1/p' "$work/prefix/include/lockstep.h" | sort >declared
nm -D --defined-only --format=just-symbols "$libdir/liblockstep.so" | sort | diff declared -
nm -D --defined-only --format=just-symbols "$libdir/liblockstep-runtime.so" | sort | diff declared -
nm -g --defined-only --format=just-symbols "$libdir/liblockstep.a" | grep -v -e '^$' -e ':$' | sort | diff declared -
[[ $(readelf -d "$libdir/liblockstep.so") == *"soname: [liblockstep.so.0]"* ]]
[[ "lockstep $(pkg-config --modversion lockstep)" == "$(lockstep --version)" ]]

echo "pkg-config, as C, as C++ and statically"
(($(wc -l <train.c) < 30))
cc -std=c99 "${strict[@]}" train.c "${shared[@]}" -o as-c
fits_the_line ./as-c
c++ -std=c++11 "${strict[@]}" -x c++ train.c "${shared[@]}" -o as-c++
fits_the_line ./as-c++
cc train.c "${static[@]}" -o as-static
fits_the_line ./as-static
[[ $(readelf -d as-static) != *liblockstep.so* ]]

echo "CMake"
cmake -S . -B by-cmake -G Ninja -DCMAKE_PREFIX_PATH="$work/prefix" >/dev/null
cmake --build by-cmake >/dev/null
fits_the_line by-cmake/train
fits_the_line by-cmake/train-static

echo "a Meson subproject, which is only configured, since it would compile the whole library again"
mkdir subprojects
ln -s "$root" subprojects/lockstep
meson setup by-meson --force-fallback-for=lockstep >/dev/null
[[ $(ninja -C by-meson -t query train) == *subprojects/lockstep/liblockstep.so* ]]
ninja -C by-meson train.p/train.c.o >/dev/null

echo "the man page and the completions have every flag"
man_page=$work/prefix/share/man/man1/lockstep.1
[[ -z $(groff -man -ww -z "$man_page" 2>&1) ]]
groff -man -Tascii -P-cbou -rHY=0 "$man_page" >manual
zsh -n "$work/prefix/share/zsh/site-functions/_lockstep"
# shellcheck source=/dev/null
source "$work/prefix/share/bash-completion/completions/lockstep"
offers() {
    COMP_WORDS=(lockstep "$@") COMP_CWORD=$#
    _lockstep
    printf '%s\n' "${COMPREPLY[@]}"
}
[[ $(offers exp) == export && $(offers export --tri) == --trips ]]
for command in $(offers ''); do offers "$command" --; done >offered
sed -n 's/^FLAG("\([^"]*\)".*")$/\1/p' "$root/tools/lockstep/flags.def" | sort -u >flags
[[ -s flags ]]
for listing in manual offered "$work/prefix/share/zsh/site-functions/_lockstep"; do
    grep -o -e '--[a-z0-9-]*' "$listing" | sort -u | comm -23 flags - | diff /dev/null -
done

echo "a bundle trains with no code generator, no cache and no source"
compiles lockstep export line.mir --replicas 2 -o bundle
cc -std=c99 "${strict[@]}" bundled.c -Ibundle -Lbundle -lline "${shared[@]}" -o bundled-c
c++ "${strict[@]}" -x c++ bundled.c -x none -Ibundle -Lbundle -lline "${static[@]}" -o bundled-c++
cc bundled.c -Ibundle -Lbundle -lline "${runtime[@]}" -o bundled-small
cc train.c "${runtime[@]}" -o train-small
[[ $(./train-small 2>&1 || true) == *"liblockstep-runtime only runs bundles"* ]]
rm -r "$libdir/lockstep" "$LOCKSTEP_CACHE" line.mir
for program in ./bundled-c ./bundled-c++ ./bundled-small; do
    [[ $(LD_LIBRARY_PATH=bundle LD_DEBUG=libs "$program" bundle/line.safetensors 2>loaded) == "loss = 0.0000" ]]
    grep -q libline.so loaded
    if grep -i -e llvm -e libzip loaded; then false; fi
done
[[ ! -e $LOCKSTEP_CACHE ]]

echo "exact mode leaves no initial value to the interpreter"
printf 'param w = normal([3])\nstep s() { y = sum(w); return y }\n' >drawn.mir
[[ $(lockstep export drawn.mir --exact -o drawn 2>&1 || true) == *"exact mode needs compiled code for initial values"* ]]
