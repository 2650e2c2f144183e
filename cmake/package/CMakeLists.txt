# The package that find_package(rnnc) loads. The build folder is laid out as an
# installation is, so either can be the prefix.

include(CMakePackageConfigHelpers)

set(destination share/cmake/rnnc)
set(folder ${PROJECT_BINARY_DIR}/${destination})
foreach(file rnncConfig.cmake CompileModel.cmake Probe.c)
  configure_file(${file} ${folder}/${file} COPYONLY)
endforeach()
write_basic_package_version_file(${folder}/rnncConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(DIRECTORY ${folder}/ DESTINATION ${destination})
