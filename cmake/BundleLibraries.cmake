# Run at install time, for Portable.cmake: copies the libraries that our binaries need, with their licences, and
# points the binaries at the copies by relative paths.
cmake_policy(VERSION 3.25)
set(root "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}")
set(programs sdproxy sdp-perf sdp-run)

# conda-forge's SQLiteCpp may name SQLite by its whole path, which holds only on this host.
execute_process(COMMAND ${PATCHELF} --replace-needed ${built}/tools/lib/libsqlite3.so libsqlite3.so.0
  ${built}/tools/lib/libSQLiteCpp.so.0 COMMAND_ERROR_IS_FATAL ANY)

list(TRANSFORM programs PREPEND ${built}/bin/ OUTPUT_VARIABLE binaries)
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${binaries} RESOLVED_DEPENDENCIES_VAR libraries
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|resolv|util)\\.so")
file(GLOB packages ${built}/tools/conda-meta/*.json)
file(MAKE_DIRECTORY ${root}/${private})
set(names "\"lib/libarchive.a\"")
foreach(library IN LISTS libraries)
  cmake_path(GET library FILENAME name)
  file(COPY_FILE ${library} ${root}/${private}/${name})
  execute_process(COMMAND ${PATCHELF} --set-rpath $ORIGIN ${root}/${private}/${name} COMMAND_ERROR_IS_FATAL ANY)
  list(APPEND names "\"lib/${name}\"")
endforeach()

foreach(package IN LISTS packages)
  file(READ ${package} record)
  foreach(name IN LISTS names)
    string(FIND "${record}" ${name} found)
    if(found GREATER -1)
      string(JSON unpacked GET "${record}" extracted_package_dir)
      cmake_path(GET unpacked FILENAME release)
      file(GLOB licences ${unpacked}/info/licenses/* ${unpacked}/info/about.json)
      file(COPY ${licences} DESTINATION ${root}/${docdir}/licences/${release})
      break()
    endif()
  endforeach()
endforeach()

foreach(program IN LISTS programs)
  execute_process(COMMAND ${PATCHELF} --set-rpath $ORIGIN/../${private} ${root}/bin/${program} COMMAND_ERROR_IS_FATAL ANY)
endforeach()
execute_process(COMMAND ${PATCHELF} --set-rpath $ORIGIN/sdproxy ${root}/${libdir}/libsdp.so COMMAND_ERROR_IS_FATAL ANY)
