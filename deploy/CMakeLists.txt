# What is installed beside the programs and the library. debian/rules packs the same.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME puku)

add_custom_command(OUTPUT puku.1 COMMAND puku manual > puku.1 DEPENDS puku)
add_custom_command(OUTPUT puku.bash COMMAND puku completion > puku.bash DEPENDS puku)
add_custom_target(installable ALL DEPENDS puku.1 puku.bash)
add_dependencies(installable puku control_shell puku_shared)

install(FILES ${CMAKE_CURRENT_BINARY_DIR}/puku.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/puku.bash RENAME puku
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES systemd/puku-master.service systemd/puku-tserver.service
        DESTINATION lib/systemd/system)
install(FILES systemd/puku.conf DESTINATION lib/sysusers.d)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ TYPE DOC)
# Not in /etc, where a second install would overwrite what the operator has written.
install(DIRECTORY config DESTINATION ${CMAKE_INSTALL_DATADIR}/puku)
install(DIRECTORY prometheus DESTINATION ${CMAKE_INSTALL_DATADIR}/puku)

add_custom_target(deb USES_TERMINAL COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/debian/build
                  ${PROJECT_BINARY_DIR} ${PROJECT_VERSION})
add_dependencies(deb installable)
