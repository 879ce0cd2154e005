puku_layer(server LINK puku_raft puku_lake puku_rpc puku_storage)

file(GLOB site CONFIGURE_DEPENDS pages/site/*.html pages/site/*.css pages/site/*.js pages/site/*.svg)
set(embed ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
add_custom_command(OUTPUT site_files.c DEPENDS ${site} ${embed} VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DOUT=site_files.c "-DFILES=${site}" -P ${embed})
target_sources(puku_server PRIVATE site_files.c)
