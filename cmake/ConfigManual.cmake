# Makes sdproxy.toml(5) from the manual's table of keys, which a test holds to the keys that the proxy reads.
set(key_sources docs/man/keys.sed docs/configuration.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${key_sources})
execute_process(COMMAND sed -E -f ${key_sources} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  OUTPUT_VARIABLE keys OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
configure_file(docs/man/sdproxy.toml.5.in sdproxy.toml.5 @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/sdproxy.toml.5 DESTINATION ${CMAKE_INSTALL_MANDIR}/man5 COMPONENT proxy)
