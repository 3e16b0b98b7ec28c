# What a client-only build installs. Install.cmake adds the rest.
set(completions ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)

# A second install must not undo an operator's edits. The prefix may be chosen only at install time.
function(install_config file folder component)
  cmake_path(GET file FILENAME name)
  install(CODE "
    set(etc \"\${CMAKE_INSTALL_PREFIX}/etc\")
    if(CMAKE_INSTALL_PREFIX STREQUAL /usr)
      set(etc /etc)
    endif()
    if(NOT EXISTS \"\$ENV{DESTDIR}\${etc}/${folder}/${name}\")
      file(INSTALL \"${PROJECT_SOURCE_DIR}/${file}\" DESTINATION \"\${etc}/${folder}\")
    endif()" COMPONENT ${component})
endfunction()

install(TARGETS sdp sdp-run COMPONENT client)
install_config(etc/libsdp.conf . client)
install(FILES docs/man/sdp-run.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT client)
install(FILES docs/man/libsdp.conf.5 DESTINATION ${CMAKE_INSTALL_MANDIR}/man5 COMPONENT client)
install(FILES etc/completion/sdproxy DESTINATION ${completions} RENAME sdp-run COMPONENT client)
