# puku_client_core  the asynchronous client, on any env
# puku_client       puku.h over it, as a static library for programs in this tree
# puku::puku        the same as libpuku.so, which is what gets installed
puku_layer(client_core LINK puku_rpc EXCLUDE "^api/")

file(GLOB api_sources CONFIGURE_DEPENDS api/*.c)
add_library(puku_client_api OBJECT ${api_sources})
target_link_libraries(puku_client_api PUBLIC puku_client_core)

add_library(puku_client STATIC $<TARGET_OBJECTS:puku_client_api>)
target_link_libraries(puku_client PUBLIC puku_client_core)
target_include_directories(puku_client PUBLIC include)

add_library(puku_shared SHARED $<TARGET_OBJECTS:puku_client_api>)
add_library(puku::puku ALIAS puku_shared)
target_link_libraries(puku_shared PRIVATE puku_client_core)
target_include_directories(puku_shared PUBLIC
                           $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set(symbol_map ${CMAKE_CURRENT_SOURCE_DIR}/libpuku.map)
target_link_options(puku_shared PRIVATE
                    LINKER:--version-script=${symbol_map} LINKER:--as-needed LINKER:-z,defs)
set_target_properties(puku_shared PROPERTIES OUTPUT_NAME puku EXPORT_NAME puku
                      VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${symbol_map})

add_subdirectory(python)

foreach(example stream_job transfer)
    add_executable(${example} ${PROJECT_SOURCE_DIR}/examples/${example}.c)
    target_link_libraries(${example} PRIVATE puku::puku)
endforeach()

# `cmake --install build --component libpuku` installs the library without the servers.
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/puku)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(pukuConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
file(RELATIVE_PATH includedir_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(puku.pc.in puku.pc @ONLY)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME libpuku)
install(TARGETS puku_shared EXPORT puku)
install(FILES include/puku.h include/puku_transactions.h TYPE INCLUDE)
install(EXPORT puku FILE pukuConfig.cmake NAMESPACE puku:: DESTINATION ${package_dir})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/pukuConfigVersion.cmake DESTINATION ${package_dir})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/puku.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
