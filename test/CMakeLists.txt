find_package(GTest REQUIRED)
find_program(RNNC_LIT NAMES lit lit-22 llvm-lit HINTS ${LLVM_TOOLS_BINARY_DIR}
             REQUIRED)
find_program(RNNC_PYTHON NAMES python3 HINTS ${PROJECT_SOURCE_DIR}/.venv/bin
             DOC "A Python with the packages of tools/requirements.txt" REQUIRED)

add_subdirectory(fuzz)

file(GLOB unit_tests CONFIGURE_DEPENDS */*Test.cpp)
rnnc_executable(rnnc-unittests ${unit_tests}
  LINK RnncFuzzTool GTest::gmock GTest::gtest_main)
add_test(NAME unit COMMAND rnnc-unittests --gtest_brief=1)

configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
add_test(NAME lit COMMAND ${RNNC_LIT} -sv ${CMAKE_CURRENT_BINARY_DIR})

add_test(NAME e2e COMMAND ${RNNC_PYTHON} -m pytest -q -n auto
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(e2e PROPERTIES ENVIRONMENT
  "RNNC=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/rnnc;CC=${CMAKE_C_COMPILER}")
