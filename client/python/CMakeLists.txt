# The package finds libpuku.so and its headers in its own folder.
file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/client/include/*.h)

# With these links, PYTHONPATH=build/python uses the working tree.
set(package ${PROJECT_BINARY_DIR}/python/puku)
file(GLOB modules CONFIGURE_DEPENDS puku/*.py puku/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(source ${modules} ${headers} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libpuku.so)
    get_filename_component(name ${source} NAME)
    file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()

if(NOT SKBUILD)
    return()
endif()

# A wheel also takes copies of the libraries that libpuku uses, with their notices, and so needs
# only the C library and OpenSSL, which is left to the system so that it gets security updates. They
# cannot be linked in: Debian's libuv_a.a is not position-independent.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME python)
target_link_options(puku_shared PRIVATE LINKER:--strip-all)
set_target_properties(puku_shared PROPERTIES INSTALL_RPATH "$ORIGIN" BUILD_WITH_INSTALL_RPATH ON)
install(FILES $<TARGET_FILE:puku_shared> DESTINATION puku RENAME libpuku.so)
install(FILES ${headers} DESTINATION puku)

foreach(module UV XXHASH PROTOBUF_C)
    list(GET ${module}_LINK_LIBRARIES 0 library)
    file(REAL_PATH ${library} library)
    execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${library} OUTPUT_VARIABLE dump)
    if(dump MATCHES "SONAME +(([^.]+)[^\n]+)")
        install(FILES ${library} DESTINATION puku RENAME ${CMAKE_MATCH_1})
        file(GLOB notice /usr/share/doc/${CMAKE_MATCH_2}*-dev/copyright)
        install(FILES ${notice} DESTINATION ${SKBUILD_METADATA_DIR}/licenses/${CMAKE_MATCH_2})
    endif()
endforeach()
