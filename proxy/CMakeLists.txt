add_library(proxy_http STATIC
  http/chunked.cpp http/date.cpp http/failure.cpp http/head.cpp http/request.cpp http/response.cpp
  http/syntax.cpp http/text.cpp http/url.cpp cache/conditional.cpp cache/directives.cpp cache/entry.cpp)
target_link_libraries(proxy_http PUBLIC sdp_base PRIVATE llhttp)
if(SDPROXY_FUZZ)
  return()
endif()

add_library(proxy_access STATIC access/domain_set.cpp access/network_set.cpp access/policy.cpp)
target_link_libraries(proxy_access PUBLIC proxy_http)

file(READ admin/status.html STATUS_PAGE)
file(CONFIGURE OUTPUT status_page.inc CONTENT "R\"page(@STATUS_PAGE@)page\"" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS admin/status.html)

add_executable(sdproxy
  access/logins.cpp access/passwords.cpp
  admin/admin.cpp admin/routes.cpp
  cache/body.cpp cache/store.cpp
  cli/check.cpp cli/client.cpp cli/connections.cpp cli/doctor.cpp cli/main.cpp
  config/keys.cpp config/listen.cpp config/load.cpp config/rules.cpp config/value.cpp
  exchange/authorize.cpp exchange/cache_phase.cpp exchange/connect.cpp exchange/exchange.cpp exchange/fetch.cpp
  exchange/filler.cpp exchange/read_request.cpp exchange/relay.cpp exchange/reply.cpp exchange/serve_stored.cpp
  io/beacon.cpp io/channel.cpp io/loop.cpp io/pipe.cpp io/task.cpp io/tcp_channel.cpp
  log/access_log.cpp log/log.cpp log/record.cpp
  relay/body_reader.cpp relay/fast_lane.cpp relay/pump.cpp
  server/admission.cpp server/connection.cpp server/listeners.cpp server/report.cpp server/server.cpp
  server/tcp_listener.cpp server/worker.cpp
  upstream/parents.cpp upstream/pool.cpp upstream/race.cpp upstream/resolver.cpp)
target_include_directories(sdproxy PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(sdproxy PRIVATE SDPROXY_VERSION="${PROJECT_VERSION}")
target_link_libraries(sdproxy PRIVATE
  proxy_access sdp_asio metrics ipoib CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json spdlog::spdlog
  tomlplusplus::tomlplusplus PkgConfig::APR PkgConfig::CARES)
