# The targets are built with the tests, which replay a few inputs on each. With
# RNNC_SANITIZE, each is also a program for libFuzzer.

# A model with external weights. Its code is taken as LLVM IR, so that clang can
# instrument it.
set(sample_model ${PROJECT_SOURCE_DIR}/examples/denoise/denoise.onnx)
set(sample ${CMAKE_CURRENT_BINARY_DIR}/sample)
set(compile_sample $<TARGET_FILE:rnnc> compile ${sample_model} --name sample
                   --external-weights)
if(RNNC_SANITIZE)
  set(sample_flags ${RNNC_SANITIZER_FLAGS}
                   -mllvm -force-attribute=sanitize_address)
endif()
add_custom_command(
  OUTPUT sample.o sample.json sample.weights
  COMMAND ${compile_sample} -o . 2> sample.log
  COMMAND ${compile_sample} --emit llvm > sample.ll
  COMMAND ${RNNC_CLANG} -c -O1 -fPIC -march=native -w ${sample_flags} sample.ll
          -o sample.o
  DEPENDS rnnc ${sample_model}
  COMMENT "Compiling the fuzzers' sample model"
  VERBATIM)
configure_file(Sample.h.in Sample.h @ONLY)

# The importer's targets are apart, so that they need no code generator.
rnnc_library(RnncFuzzImporter
  FuzzExternalData.cpp
  FuzzModel.cpp
  ModelMutator.cpp
  Targets.cpp
  LINK RnncFrontend RnncOnnxSchema)
rnnc_library(RnncFuzzTool
  FuzzBlob.cpp
  FuzzCommands.cpp
  FuzzTensorFile.cpp
  sample.o
  LINK RnncFuzzImporter RnncTool)
add_library(RnncFuzzModelHooks OBJECT ModelHooks.cpp)
target_link_libraries(RnncFuzzModelHooks PRIVATE RnncOnnxSchema)

if(NOT RNNC_SANITIZE)
  return()
endif()

# rnnc_fuzzer(NAME FUNCTION LIBRARY)
function(rnnc_fuzzer name function library)
  configure_file(Entry.cpp.in ${function}.cpp @ONLY)
  rnnc_executable(fuzz-${name} ${function}.cpp LINK ${library})
  target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  set_target_properties(fuzz-${name} PROPERTIES EXCLUDE_FROM_ALL ON)
endfunction()

rnnc_fuzzer(model fuzzModel RnncFuzzImporter)
rnnc_fuzzer(audio fuzzAudioModel RnncFuzzImporter)
rnnc_fuzzer(tflite fuzzTflite RnncFuzzImporter)
rnnc_fuzzer(external-data fuzzExternalData RnncFuzzImporter)
rnnc_fuzzer(blob fuzzBlob RnncFuzzTool)
rnnc_fuzzer(manifest fuzzManifest RnncFuzzTool)
rnnc_fuzzer(tensor-file fuzzTensorFile RnncFuzzTool)
rnnc_fuzzer(flags fuzzFlags RnncFuzzTool)
target_sources(fuzz-model PRIVATE $<TARGET_OBJECTS:RnncFuzzModelHooks>)
