# Names at once all that this machine lacks to build the client. Whoever gets here through
# `pip install` has not run scripts/install, and may never have seen CMake's own messages.
if(NOT CMAKE_HOST_SYSTEM_NAME STREQUAL Linux)
    message(FATAL_ERROR "Puku's client runs only on Linux, and this is ${CMAKE_HOST_SYSTEM_NAME}.")
endif()

set(missing "")
find_program(ANY_C_COMPILER NAMES cc gcc clang)
if(NOT ANY_C_COMPILER AND NOT DEFINED ENV{CC})
    list(APPEND missing gcc libc6-dev)
endif()
find_program(PROTOC_C protoc-c)
if(NOT PROTOC_C)
    list(APPEND missing protobuf-c-compiler)
endif()
find_program(PKG_CONFIG_EXECUTABLE NAMES pkg-config pkgconf)
if(NOT PKG_CONFIG_EXECUTABLE)
    list(APPEND missing pkgconf)
endif()

set(modules libuv libprotobuf-c libxxhash openssl)
set(packages libuv1-dev libprotobuf-c-dev libxxhash-dev libssl-dev)
foreach(module package IN ZIP_LISTS modules packages)
    execute_process(COMMAND ${PKG_CONFIG_EXECUTABLE} --exists ${module} RESULT_VARIABLE absent)
    if(absent)
        list(APPEND missing ${package})
    endif()
endforeach()

if(missing)
    list(JOIN missing " " missing)
    message(FATAL_ERROR "Puku's client cannot be built yet. On Debian or Ubuntu, first run:\n"
                        "    sudo apt-get install ${missing}\n")
endif()
