puku_layer(storage LINK puku_model EXCLUDE "^(codec|encode)/kernels\\.c$")

# gcc 12 vectorizes these files' loops only at -O3. Sanitized builds keep their own level.
if(NOT PUKU_SANITIZE)
    file(GLOB codec CONFIGURE_DEPENDS codec/*.c encode/*.c disk/cursor.c rowset/cells.c
         rowset/weave.c memory/gathered.c memory/unpack.c)
    set_source_files_properties(${codec} PROPERTIES COMPILE_OPTIONS -O3)
endif()

# puku_kernels(name flags...) builds both kernels.c as the table kernels_<name>.
function(puku_kernels name)
    add_library(puku_kernels_${name} OBJECT codec/kernels.c encode/kernels.c)
    target_compile_definitions(puku_kernels_${name} PRIVATE KERNELS=kernels_${name}
                               KERNELS_NAME="${name}" ENCODING=encoding_${name})
    target_compile_options(puku_kernels_${name} PRIVATE ${ARGN})
    target_sources(puku_storage PRIVATE $<TARGET_OBJECTS:puku_kernels_${name}>)
endfunction()

puku_kernels(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
    puku_kernels(avx2 -mavx2 -mbmi -mbmi2 -mpopcnt)
endif()
