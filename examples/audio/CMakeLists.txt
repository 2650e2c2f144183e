cmake_minimum_required(VERSION 3.20)
project(headset C)

find_package(rnnc REQUIRED)

# The start-up code and the linker script are those of the firmware example.
set(board ${CMAKE_CURRENT_SOURCE_DIR}/../firmware)
add_executable(headset headset.c ${board}/startup.c)
target_link_options(headset PRIVATE
  LINKER:--defsym=flash_size=256K,--defsym=ram_size=64K -T ${board}/board.ld
  -nostartfiles --specs=nano.specs --specs=rdimon.specs -Wl,--gc-sections)
target_link_libraries(headset PRIVATE m)

rnnc_add_model(headset MODEL denoiser.onnx
  FLAGS --stream x=1 --fixed-delay --dim steps=128)

add_custom_target(run USES_TERMINAL
  COMMAND qemu-system-arm -machine mps3-an547 -display none -serial none -monitor none
          -semihosting -kernel $<TARGET_FILE:headset>)
