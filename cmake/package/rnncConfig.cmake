# Defines the imported executable rnnc::rnnc, and this function:
#
#   rnnc_add_model(<target> MODEL <file> [NAME <name>] [TARGET <machine>]
#                  [FLAGS <flag>...])
#
# It compiles a model's file to <name>.h and lib<name>.a, again whenever the model,
# its external data or rnnc changes. If <target> exists, the model is added to it.
# Otherwise <target> becomes a library to link with.
#
#   MODEL   The model's file, in any format that rnnc reads, relative to the
#           current source folder.
#   NAME    The prefix of the C names. By default it is the name of a new target,
#           or the model file's stem for one that exists.
#   TARGET  What rnnc's --target takes. By default it is the machine that the C
#           compiler compiles for, with the flags of the toolchain file, the
#           folder and <target>, and those of ESP-IDF or Zephyr.
#   FLAGS   Further flags of `rnnc compile`.
#
# The files are in the folder that the library's property RNNC_OUTPUT_DIRECTORY
# names. For a <target> that exists, that library is <target>_<name>. A rule or
# install(FILES) may use any of them: <name>.weights with --external-weights,
# lib<name>.so with --shared, and <name>.wasm, <name>.mjs and <name>.d.mts for
# wasm32. A rule should depend on both the file and the target <library>_compile.
#
# Without TARGET, the C compiler's flags give the machine, as in these examples:
#
#   -mcpu=cortex-m4 -mfloat-abi=hard           cortex-m4
#   -mcpu=cortex-m33+nodsp -mfloat-abi=softfp  cortex-m33,-dsp,float-abi=softfp
#   -march=rv32imc -mabi=ilp32                 riscv32-none-elf,+m,+c,-f,-d
#   -march=x86-64-v3, or -march=native         x86-64-v3, or native
#   none, on x86-64                            x86-64
#
# In an ESP-IDF component, or in a Zephyr application with `app` as the target:
#
#   find_package(rnnc REQUIRED NO_CMAKE_FIND_ROOT_PATH)
#   rnnc_add_model(${COMPONENT_LIB} MODEL wake.onnx FLAGS --weights int8)
#
# Put those lines after idf_component_register, or after find_package(Zephyr) and
# project. An Xtensa compiler's flags do not name the core, so it comes from
# IDF_TARGET or CONFIG_SOC, and must be an ESP32's. The tests use small projects
# that stand in for the two systems, and have not run either system itself.

if(CMAKE_VERSION VERSION_LESS 3.20)
  set(rnnc_FOUND FALSE)
  set(rnnc_NOT_FOUND_MESSAGE "rnnc needs CMake 3.20 or later")
  return()
endif()

# rnnc runs on the machine that builds, so it is not looked for in a sysroot.
find_program(RNNC_EXECUTABLE rnnc HINTS "${CMAKE_CURRENT_LIST_DIR}/../../../bin"
             NO_CMAKE_PATH NO_CMAKE_ENVIRONMENT_PATH NO_CMAKE_FIND_ROOT_PATH
             DOC "The rnnc compiler")
if(NOT RNNC_EXECUTABLE)
  set(rnnc_FOUND FALSE)
  set(rnnc_NOT_FOUND_MESSAGE "The program rnnc is missing; set RNNC_EXECUTABLE")
  return()
endif()
if(NOT TARGET rnnc::rnnc)
  add_executable(rnnc::rnnc IMPORTED)
  set_target_properties(rnnc::rnnc PROPERTIES IMPORTED_LOCATION "${RNNC_EXECUTABLE}")
endif()

cmake_policy(PUSH)
cmake_policy(VERSION 3.20)

# Adds an object that records what the compiler compiles for, and gives the
# definitions that CompileModel.cmake needs to read it. The object is made at build
# time, since only then are all of a target's options known.
function(_rnnc_add_probe probe options_of folder definitions)
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if(C IN_LIST languages)
    set(language C)
    set(source "${folder}/Probe.c")
  elseif(CXX IN_LIST languages)
    set(language CXX)
    set(source "${folder}/Probe.cpp")
  else()
    message(FATAL_ERROR "rnnc_add_model needs TARGET in a project without C or C++")
  endif()
  configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/Probe.c" "${source}" COPYONLY)
  add_library(${probe} OBJECT EXCLUDE_FROM_ALL "${source}")
  set_target_properties(${probe} PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF
                        UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
  if(options_of)
    target_compile_options(${probe} PRIVATE
                           "$<TARGET_PROPERTY:${options_of},COMPILE_OPTIONS>")
  endif()
  # Zephyr keeps the flags for the core in this target, and not in the toolchain file.
  if(TARGET zephyr_interface)
    target_link_libraries(${probe} PRIVATE zephyr_interface)
  endif()
  set(chip "${CONFIG_SOC}")
  if(ESP_PLATFORM AND COMMAND idf_build_get_property)
    idf_build_get_property(chip IDF_TARGET)
  endif()
  if(CMAKE_${language}_COMPILER_ID MATCHES "GNU|Clang" AND NOT MSVC)
    set_source_files_properties("${source}" PROPERTIES COMPILE_OPTIONS "-fno-lto;-w")
  endif()
  # Options may differ between languages and configurations.
  set(flags "${folder}/flags-$<CONFIG>")
  file(GENERATE OUTPUT "${flags}"
       CONTENT "${CMAKE_${language}_FLAGS} $<JOIN:$<TARGET_PROPERTY:COMPILE_OPTIONS>, >"
       CONDITION "$<COMPILE_LANGUAGE:${language}>" TARGET ${probe})
  set(${definitions} "-DPROBE=$<TARGET_OBJECTS:${probe}>" "-DFLAGS_FILE=${flags}"
      "-DCHIP=${chip}" PARENT_SCOPE)
endfunction()

# The files that only some flags and machines give.
function(_rnnc_list_further_outputs result name machine flags)
  set(files "")
  set(on "(=(1|true|True|TRUE))?(;|$)")
  if(flags MATCHES "(^|;)--?external-weights${on}")
    list(APPEND files "${name}.weights")
  endif()
  if(flags MATCHES "(^|;)--?shared${on}")
    list(APPEND files "lib${name}.so")
  endif()
  # The probe's answer comes only at build time, which is too late for this.
  set(triple "${CMAKE_C_COMPILER_TARGET}${CMAKE_CXX_COMPILER_TARGET}")
  if(machine MATCHES "^wasm32" OR (NOT machine AND
     (triple MATCHES "^wasm32" OR CMAKE_SYSTEM_NAME MATCHES "^(Emscripten|WASI)$")))
    list(APPEND files "${name}.wasm" "${name}.mjs" "${name}.d.mts")
  endif()
  set(${result} "${files}" PARENT_SCOPE)
endfunction()

# The rule by which rnnc makes a name of a file's stem.
function(_rnnc_make_name result stem)
  string(REGEX REPLACE "_?[^A-Za-z0-9_]+" "_" name "${stem}")
  string(REGEX REPLACE "^_+|_+$" "" name "${name}")
  if(name STREQUAL "")
    set(name model)
  elseif(name MATCHES "^[0-9]|^(rnnc_runtime|stddef|stdint|features)$")
    string(PREPEND name model_)
  endif()
  set(${result} "${name}" PARENT_SCOPE)
endfunction()

function(rnnc_add_model target)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "MODEL;NAME;TARGET" "FLAGS")
  if(ARG_UNPARSED_ARGUMENTS OR NOT ARG_MODEL)
    message(FATAL_ERROR "Usage: rnnc_add_model(<target> MODEL <file> [NAME <name>] "
                        "[TARGET <machine>] [FLAGS <flag>...])")
  endif()
  foreach(flag IN LISTS ARG_FLAGS)
    if(flag MATCHES "^--?(o|name|target|depfile|emit)(=|$)")
      message(FATAL_ERROR "rnnc_add_model: FLAGS cannot hold ${flag}. "
                          "The name and the machine are NAME and TARGET.")
    endif()
  endforeach()
  cmake_path(ABSOLUTE_PATH ARG_MODEL NORMALIZE)

  set(owner "")
  set(name "${target}")
  if(TARGET ${target})
    set(owner ${target})
    cmake_path(GET ARG_MODEL STEM LAST_ONLY name)
  endif()
  _rnnc_make_name(name "${name}")
  if(DEFINED ARG_NAME)
    set(name "${ARG_NAME}")
  endif()
  set(library ${target})
  if(owner)
    set(library ${owner}_${name})
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/rnnc/${library}")
  set(archive "${folder}/lib${name}.a")
  set(script "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/CompileModel.cmake")
  set(machine "-DMACHINE=${ARG_TARGET}")
  set(probe "")
  if(NOT ARG_TARGET)
    _rnnc_add_probe(${library}_probe "${owner}" "${folder}" machine)
    set(probe ${library}_probe "$<TARGET_OBJECTS:${library}_probe>")
  endif()
  _rnnc_list_further_outputs(further "${name}" "${ARG_TARGET}" "${ARG_FLAGS}")
  list(TRANSFORM further PREPEND "${folder}/")
  add_custom_command(
    OUTPUT "${archive}" "${folder}/${name}.h" "${folder}/${name}.json"
           "${folder}/rnnc_runtime.h" ${further}
    COMMAND "${CMAKE_COMMAND}" ${machine} -P "${script}" --
            "${RNNC_EXECUTABLE}" compile "${ARG_MODEL}" -o "${folder}" --name "${name}"
            --depfile "${folder}/${name}.d" ${ARG_FLAGS}
    DEPENDS "${ARG_MODEL}" "${RNNC_EXECUTABLE}" "${script}" ${probe}
    DEPFILE "${folder}/${name}.d"
    COMMENT "Compiling the model ${name}"
    VERBATIM)
  add_custom_target(${library}_compile DEPENDS "${archive}")

  add_library(${library} INTERFACE)
  add_dependencies(${library} ${library}_compile)
  set_target_properties(${library} PROPERTIES RNNC_OUTPUT_DIRECTORY "${folder}")
  target_include_directories(${library} INTERFACE "$<BUILD_INTERFACE:${folder}>")
  target_link_libraries(${library} INTERFACE "${archive}")
  if(ARG_FLAGS MATCHES "--threads")
    find_package(Threads REQUIRED)
    target_link_libraries(${library} INTERFACE Threads::Threads)
  endif()
  if(ARG_TARGET MATCHES "^sm_")
    target_link_libraries(${library} INTERFACE ${CMAKE_DL_LIBS})
  endif()
  if(owner)
    # target_link_libraries would have to match the form that the owner uses.
    set_property(TARGET ${owner} APPEND PROPERTY LINK_LIBRARIES ${library})
    set_property(TARGET ${owner} APPEND PROPERTY INTERFACE_LINK_LIBRARIES ${library})
  endif()
endfunction()

cmake_policy(POP)
