# What ships.

include(GNUInstallDirs)
set(packaging ${PROJECT_SOURCE_DIR}/packaging)
configure_file(${packaging}/systemd/curfew.service.in curfew.service @ONLY)

install(TARGETS curfew)
install(DIRECTORY ${packaging}/man/ DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
foreach(program curfew curfew-lab)
    install(FILES ${packaging}/completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
            RENAME ${program})
endforeach()
install(FILES ${PROJECT_BINARY_DIR}/curfew.service ${packaging}/systemd/curfew.socket DESTINATION lib/systemd/system)
install(FILES ${packaging}/systemd/curfew.sysusers DESTINATION lib/sysusers.d RENAME curfew.conf)
install(DIRECTORY docs TYPE DOC)
install(DIRECTORY conf/ ${packaging}/kubernetes ${packaging}/prometheus ${packaging}/grafana
        DESTINATION ${CMAKE_INSTALL_DATADIR}/curfew)

# Nothing is written under /etc, where it would replace what an operator has edited.
install(FILES ${packaging}/curfew.yaml ${packaging}/logrotate DESTINATION ${CMAKE_INSTALL_DATADIR}/curfew/etc)
