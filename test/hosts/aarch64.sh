#!/usr/bin/env bash
# Tries a build of rnnc for AArch64 in QEMU, from the top of a checkout.
# QEMU does not show the core's name, so `native` tunes for `generic` here.
#
# Usage: aarch64.sh ARM_RNNC SYSROOT HOST_RNNC
set -euo pipefail

readonly arm_rnnc=$1 sysroot=$2 host_rnnc=$3
readonly stream=(examples/denoise/denoise.onnx --state h=next_h --state c=next_c)
# Enough work for two threads, and enough rows for the matrix instruction.
readonly batch=(
  examples/denoise/denoise.onnx --shape noisy=16x16x1 --shape h=1x16x32 --shape c=1x16x32
  --threads 2 --weights int8
)
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT
export QEMU_LD_PREFIX=$sysroot QEMU_CPU=neoverse-n1

say() { printf '\n== %s\n' "$*" >&2; }
fail() {
  printf '%s\n' "$*" >&2
  exit 1
}
rnnc() { qemu-aarch64 "$arm_rnnc" "$@"; }

# check_native CORE INSTRUCTIONS: code for `native` is right there, and has just those dot products.
check_native() {
  local -x QEMU_CPU=$1
  say "int8 on two threads, for native on $1"
  rnnc verify "${batch[@]}" --trials 1
  rnnc compile "${batch[@]}" -o "$out/$1"
  grep -q 'DENOISE_THREADS 2' "$out/$1/denoise.h" || fail "The code does not use two threads"
  local used
  used=$(llvm-objdump-22 -d "$out/$1/libdenoise.a" |
    sed -nE 's/.*\t(sdot|smmla)\t.*/\1/p' | sort -u | xargs)
  [[ $used == "$2" ]] || fail "The code uses '$used', and should use '$2'"
}

# check_same_bytes FLAG...
check_same_bytes() {
  say "The same files from both compilers, with $*"
  rm -rf "$out/arm" "$out/host"
  rnnc compile "${stream[@]}" "$@" -o "$out/arm"
  "$host_rnnc" compile "${stream[@]}" "$@" -o "$out/host"
  diff -rs "$out/arm" "$out/host"
}

check_same_bytes --target cortex-m4 --weights int8
check_same_bytes --target x86-64-v3 --weights f16 --external-weights --shared
check_same_bytes --target wasm32
check_same_bytes --target sm_87,host=aarch64

check_native cortex-a53 ""
check_native neoverse-n1 "sdot"
check_native max "sdot smmla"

say "run, verify and bench"
printf '%s\n' 0.1 0.9 0.4 1.2 >"$out/noisy.csv"
rnnc run "${stream[@]}" --input "$out/noisy.csv" -o "$out"
rnnc verify "${stream[@]}"
rnnc bench "${stream[@]}" --seconds 0.1

say "The example, with a shared library"
rnnc compile "${stream[@]}" --shared -o "$out"
clang-22 --target=aarch64-linux-gnu --sysroot="$sysroot" -fuse-ld=lld -O2 examples/denoise/main.c \
  -I"$out" "$out/libdenoise.so" -Wl,-rpath,"$out" -lm -o "$out/denoise"
qemu-aarch64 "$out/denoise" | grep 'The noise is down [7-9]' || fail "The example does not denoise"

say "All checks passed"
