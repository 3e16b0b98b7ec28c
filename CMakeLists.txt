cmake_minimum_required(VERSION 3.25)
project(sdproxy VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "HTTP forward proxy that clients reach over SDP on RDMA")

include(GNUInstallDirs)
include(cmake/Options.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(sdp)
add_subdirectory(ipoib)
add_subdirectory(metrics)
add_subdirectory(proxy)
