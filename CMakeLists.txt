cmake_minimum_required(VERSION 3.20)
project(puku VERSION 0.1.0 LANGUAGES C)

set(PUKU_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")
option(PUKU_TESTS "Build the tests" ON)

include(GNUInstallDirs)
include(cmake/toolchain.cmake)
include(cmake/layers.cmake)

# Lowest layer first; docs/architecture.md says what each is for.
foreach(layer base model rpc storage raft lake client server tserver master tools demo)
    if(EXISTS ${PROJECT_SOURCE_DIR}/${layer}/CMakeLists.txt)
        add_subdirectory(${layer})
    endif()
endforeach()

if(PUKU_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
