// The options that the sanitizers start with. ASAN_OPTIONS and UBSAN_OPTIONS
// override them.

// NOLINTBEGIN: the sanitizers choose these names.

/// LLVM's libraries are not instrumented, and would trip over memory that their
/// own headers poison in our code. A finding aborts, since status 1 is what a
/// test of a refusal expects.
extern "C" const char *__asan_default_options() {
  return "allow_user_poisoning=0:detect_container_overflow=0:"
         "allocator_may_return_null=1:abort_on_error=1";
}

extern "C" const char *__ubsan_default_options() {
  return "print_stacktrace=1:abort_on_error=1";
}

// NOLINTEND
