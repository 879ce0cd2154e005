# Compiler settings and libraries shared by every target.
if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_FLAGS_RELEASE "-O2 -g")
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE PUKU_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -fno-omit-frame-pointer -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
if(NOT PUKU_CLIENT_ONLY) # A user's compiler may know warnings that ours does not.
    add_compile_options(-Werror)
endif()
# gcc 12's loop optimizer can base an address on zero. A later pass takes that for a NULL access,
# concludes that the function has no effects, and drops its stores.
add_compile_options(-fno-delete-null-pointer-checks)
include_directories(${PROJECT_SOURCE_DIR})

if(SKBUILD) # A wheel is stripped, and its user is waiting.
    set(CMAKE_C_FLAGS_RELEASE "-O2")
endif()

if(PUKU_SANITIZE)
    set(CMAKE_C_FLAGS_RELEASE "-O1 -g1") # Their reports need only lines.
    add_compile_options(-fsanitize=${PUKU_SANITIZE} -fno-sanitize-recover=all)
    add_link_options(-fsanitize=${PUKU_SANITIZE})
    if(PUKU_SANITIZE MATCHES address AND CMAKE_C_COMPILER_ID STREQUAL Clang)
        add_compile_definitions(__SANITIZE_ADDRESS__) # As gcc does.
    endif()
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(UV REQUIRED IMPORTED_TARGET libuv)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)
pkg_check_modules(OPENSSL REQUIRED IMPORTED_TARGET openssl>=3)
if(NOT PUKU_CLIENT_ONLY)
    pkg_check_modules(LZ4 REQUIRED IMPORTED_TARGET liblz4)
endif()
