# Defines RnncSanitizers, which every executable links. It is empty unless
# RNNC_SANITIZE is on.

option(RNNC_SANITIZE "Build under ASan and UBSan, and make the fuzzers" OFF)

add_library(RnncSanitizers INTERFACE)
if(NOT RNNC_SANITIZE)
  return()
endif()

# The check of function types reads the bytes before a function, which generated
# code need not have. Tracing comparisons would slow every test down, and the
# fuzzers have dictionaries instead.
set(RNNC_SANITIZER_FLAGS
  -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize=function,vptr
  -fno-sanitize-recover=all -fno-sanitize-coverage=trace-cmp,indirect-calls
  -fno-omit-frame-pointer)
# The only C here is the Python module, whose host has no sanitizer.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${RNNC_SANITIZER_FLAGS}>")

add_library(RnncSanitizerDefaults OBJECT cmake/SanitizerDefaults.cpp)
target_link_libraries(RnncSanitizers INTERFACE
                      $<TARGET_OBJECTS:RnncSanitizerDefaults>)
target_link_options(RnncSanitizers INTERFACE -fsanitize=address,undefined)
