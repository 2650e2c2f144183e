# Functions for the hidden commands of the documentation's examples.

# model NAME...: writes NAME.onnx, one of the stand-ins of test/docs/stand_ins.py.
model() { python "${BASH_SOURCE[0]%/*}/stand_ins.py" "$@"; }

# run_c HEADER [C...]: runs the example as the body of main(), after the given declarations, and
# linked with the archive that lies beside the header. It fails if it leaves `status` nonzero.
run_c() {
  local name=${1##*/}
  {
    printf '#include <%s>\n' stdio.h stdlib.h string.h "$name"
    echo "int main(void) { ${*:2}"
    cat "$EXAMPLE"
    if grep -q '^int status\b' "$EXAMPLE"; then echo 'return status;'; fi
    echo '}'
  } >"$EXAMPLE.main.c"
  cc -Wall -Wno-unused -Werror "$EXAMPLE.main.c" -I"${1%/*}" "${1%/*}/lib${name%.h}.a" -pthread \
    -o "$EXAMPLE.run" && "$EXAMPLE.run"
}

# quotes FILE: fails unless each line of the example, but for its indentation and any `...`, is one
# of that file in the checkout.
quotes() {
  ! sed 's/^ *//' "$EXAMPLE" | grep -vx '\.\.\.' | grep -vxFf <(sed 's/^ *//' "$ROOT/$1")
}
