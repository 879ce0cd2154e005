cmake_minimum_required(VERSION 3.20)

option(PUKU_CLIENT_ONLY "Build only libpuku, with none of the servers' libraries" OFF)
if(PUKU_CLIENT_ONLY)
    include(cmake/client_needs.cmake)
    set(PUKU_TESTS OFF CACHE BOOL "" FORCE)
endif()

project(puku VERSION 0.1.0 LANGUAGES C)

set(PUKU_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")
option(PUKU_TESTS "Build the tests" ON)

include(GNUInstallDirs)
include(cmake/toolchain.cmake)
include(cmake/layers.cmake)

# Lowest layer first; docs/architecture.md says what each is for.
set(layers base model rpc storage raft lake client server tserver master tools demo deploy)
if(PUKU_CLIENT_ONLY)
    set(layers base model rpc client)
endif()
foreach(layer ${layers})
    if(EXISTS ${PROJECT_SOURCE_DIR}/${layer}/CMakeLists.txt)
        add_subdirectory(${layer})
    endif()
endforeach()

if(PUKU_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
