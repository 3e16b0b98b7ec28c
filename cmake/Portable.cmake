# The tarball and the RPM, which bring every library but glibc and rdma-core. `scripts/build portable` makes both.
set(private ${CMAKE_INSTALL_LIBDIR}/sdproxy)
find_program(PATCHELF patchelf REQUIRED)

install(CODE "set(private ${private})
  set(libdir ${CMAKE_INSTALL_LIBDIR})
  set(docdir ${CMAKE_INSTALL_DOCDIR})
  set(built \"${PROJECT_BINARY_DIR}\")
  set(PATCHELF \"${PATCHELF}\")
  set(CMAKE_OBJDUMP \"${CMAKE_OBJDUMP}\")")
install(SCRIPT cmake/BundleLibraries.cmake)

set(CPACK_GENERATOR TGZ)
set(CPACK_MONOLITHIC_INSTALL ON)
set(CPACK_PACKAGE_FILE_NAME sdproxy-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_DESCRIPTION "The proxy, its service unit and manual, and the client: libsdp.so, sdp-run and sdp-perf.")
# The bundled libraries are neither offered to other packages nor asked of them.
set(CPACK_RPM_PACKAGE_AUTOREQPROV no)
set(CPACK_RPM_PACKAGE_REQUIRES "glibc >= 2.28")
set(CPACK_RPM_PACKAGE_RECOMMENDS "rdma-core, librdmacm, libibverbs, ca-certificates")
set(CPACK_RPM_USER_FILELIST "%config(noreplace) /etc/sdproxy/sdproxy.toml" "%config(noreplace) /etc/libsdp.conf")
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION /usr/lib/systemd /usr/lib/systemd/system /usr/share/man
  /usr/share/man/man1 /usr/share/man/man5 /usr/share/man/man8 /usr/share/bash-completion /usr/share/bash-completion/completions)
# RHEL 8's rpm reads gzip, and the files must stay as they were tested.
set(CPACK_RPM_COMPRESSION_TYPE gzip)
set(CPACK_RPM_SPEC_MORE_DEFINE "%define _build_id_links none\n%define __os_install_post %{nil}")
include(CPack)
