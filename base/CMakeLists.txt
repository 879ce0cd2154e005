puku_layer(base LINK PkgConfig::UV PkgConfig::XXHASH Threads::Threads m EXCLUDE "^(sim|curl)/")
add_subdirectory(curl)

if(PUKU_TESTS AND EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/sim/CMakeLists.txt)
    add_subdirectory(sim)
endif()
