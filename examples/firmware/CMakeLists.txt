cmake_minimum_required(VERSION 3.20)
project(monitor C)

find_package(rnnc REQUIRED)

add_executable(monitor main.c sensor.c startup.c)
target_link_options(monitor PRIVATE -T ${CMAKE_CURRENT_SOURCE_DIR}/board.ld
  -nostartfiles --specs=nano.specs --specs=rdimon.specs -Wl,--gc-sections)
target_link_libraries(monitor PRIVATE m)

# The core and the float ABI come from the toolchain file.
rnnc_add_model(monitor MODEL vibration.onnx
  FLAGS --weights int8 --stream samples=0 --dim steps=1 --max-flash 24K --max-ram 2K)

add_custom_target(run USES_TERMINAL
  COMMAND qemu-system-arm -machine mps2-an386 -display none -serial none -monitor none
          -semihosting -kernel $<TARGET_FILE:monitor>)
