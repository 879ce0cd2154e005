# puku_layer(name LINK libraries... EXCLUDE regex) builds the static library puku_<name> from the C
# files in the current folder and below, less those whose path within it matches the regex.
function(puku_layer name)
    cmake_parse_arguments(ARG "" "EXCLUDE" "LINK" ${ARGN})
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
    if(ARG_EXCLUDE)
        list(FILTER sources EXCLUDE REGEX ${ARG_EXCLUDE})
    endif()
    add_library(puku_${name} STATIC ${sources})
    target_link_libraries(puku_${name} PUBLIC ${ARG_LINK})
endfunction()
