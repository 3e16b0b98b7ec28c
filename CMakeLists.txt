cmake_minimum_required(VERSION 3.25)
project(sdproxy VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "HTTP forward proxy that clients reach over SDP on RDMA")

include(GNUInstallDirs)
include(cmake/Options.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(sdp)
add_subdirectory(proxy)
if(NOT SDPROXY_FUZZ)
  add_subdirectory(ipoib)
  add_subdirectory(metrics)
  include(cmake/Install.cmake)
endif()
if(SDPROXY_TESTS)
  add_subdirectory(tests)
endif()
