if(SDPROXY_FUZZ)
  foreach(name http https local_ring profile sdp_hello sdp_message tls)
    add_executable(fuzz_${name} fuzz/${name}.cpp)
    target_link_libraries(fuzz_${name} PRIVATE fuzzed sdp_protocol)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  endforeach()
  # Only the parsers, since the rest of their folders is slow to compile.
  set(parsers access/conditions access/domain_set access/network_set access/passwords access/policy rfc9111/conditional rfc9111/directives
    rfc9111/stored_head rfc9111/variant rfc9111/version config/conditions config/document config/rules config/site_tables config/text_file config/value doors/doors permission/expiry
    permission/permission permission/signed_range sites/key sites/links access/patterns sites/site tls/authority tls/ca_folder tls/certificate
    tls/openssl tls/session tls/system_roots)
  list(TRANSFORM parsers REPLACE ".+" "../proxy/\\0.cpp")
  add_library(fuzzed STATIC ${parsers})
  target_include_directories(fuzzed PRIVATE ${PROJECT_BINARY_DIR}/proxy)
  target_link_libraries(fuzzed PUBLIC proxy_http OpenSSL::SSL PkgConfig::APR PkgConfig::RE2 fmt::fmt tomlplusplus::tomlplusplus)
  return()
endif()

find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp unit/proxy/*.cpp)
add_executable(unit_tests ${unit_sources})
target_link_libraries(unit_tests PRIVATE proxy_cli sdp_engine sdp_rules GTest::gtest rapidcheck)
# The test frameworks' headers are slow to compile.
set_target_properties(unit_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)
target_compile_options(unit_tests PRIVATE $<$<CONFIG:Release>:-O1> $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)

add_executable(differential preload/differential.cpp)
target_link_libraries(differential PRIVATE sdp_base)

add_executable(rare_calls preload/rare_calls.cpp)
target_link_libraries(rare_calls PRIVATE sdp_base Threads::Threads rt)
add_library(older_c_library MODULE preload/older_c_library.cpp)

add_executable(rogue verbs/client.cpp verbs/rogue.cpp verbs/rogue_reader.cpp)
target_link_libraries(rogue PRIVATE sdp_protocol rdmacm ibverbs)

add_library(strict_adapter MODULE verbs/strict_adapter.cpp)
target_link_libraries(strict_adapter PRIVATE -Wl,--no-as-needed rdmacm ibverbs)

add_executable(cluster_simulation ../bench/cluster_simulation.cpp)
target_link_libraries(cluster_simulation PRIVATE proxy_cluster CLI11::CLI11 fmt::fmt)

add_library(jitter MODULE support/jitter.cpp)
add_library(bad_disk MODULE support/bad_disk.cpp)

add_executable(mixer preload/mixer.cpp)
target_link_libraries(mixer PRIVATE sdp_base Threads::Threads)

# The linter needs a compile command for the sources that only other builds compile.
add_library(linted_only OBJECT EXCLUDE_FROM_ALL ../sdp/verbs/lazy_verbs_report.cpp
  fuzz/http.cpp fuzz/https.cpp fuzz/local_ring.cpp fuzz/profile.cpp fuzz/sdp_hello.cpp fuzz/sdp_message.cpp fuzz/tls.cpp
  ../examples/echo/echo.cpp)
target_link_libraries(linted_only PRIVATE proxy_http)
set_target_properties(linted_only PROPERTIES UNITY_BUILD OFF)
