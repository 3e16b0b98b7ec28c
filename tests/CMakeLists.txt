if(SDPROXY_FUZZ)
  foreach(name http local_ring sdp_hello sdp_message)
    add_executable(fuzz_${name} fuzz/${name}.cpp)
    target_link_libraries(fuzz_${name} PRIVATE proxy_http sdp_protocol)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  endforeach()
  target_sources(fuzz_http PRIVATE ../proxy/cache/conditional.cpp ../proxy/cache/directives.cpp ../proxy/cache/entry.cpp
    ../proxy/cache/variant.cpp ../proxy/cache/version.cpp)
  target_link_libraries(fuzz_http PRIVATE OpenSSL::Crypto)
  return()
endif()

find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp unit/proxy/*.cpp)
add_executable(unit_tests ${unit_sources})
target_link_libraries(unit_tests PRIVATE proxy_cli sdp_engine sdp_rules GTest::gtest rapidcheck)

add_executable(differential preload/differential.cpp)
target_link_libraries(differential PRIVATE sdp_base)

add_executable(rare_calls preload/rare_calls.cpp)
target_link_libraries(rare_calls PRIVATE sdp_base Threads::Threads)
add_library(older_c_library MODULE preload/older_c_library.cpp)

add_executable(rogue verbs/client.cpp verbs/rogue.cpp verbs/rogue_reader.cpp)
target_link_libraries(rogue PRIVATE sdp_protocol rdmacm ibverbs)

add_library(strict_adapter MODULE verbs/strict_adapter.cpp)
target_link_libraries(strict_adapter PRIVATE -Wl,--no-as-needed rdmacm ibverbs)

add_library(jitter MODULE support/jitter.cpp)
add_library(bad_disk MODULE support/bad_disk.cpp)

add_executable(mixer preload/mixer.cpp)
target_link_libraries(mixer PRIVATE sdp_base Threads::Threads)

# The linter needs a compile command for the sources that only other builds compile.
add_library(linted_only OBJECT EXCLUDE_FROM_ALL
  fuzz/http.cpp fuzz/local_ring.cpp fuzz/sdp_hello.cpp fuzz/sdp_message.cpp ../examples/echo/echo.cpp)
target_link_libraries(linted_only PRIVATE proxy_http)
set_target_properties(linted_only PROPERTIES UNITY_BUILD OFF)
