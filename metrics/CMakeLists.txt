add_library(metrics STATIC process.cpp scrape.cpp)
target_include_directories(metrics PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(metrics PRIVATE PkgConfig::PROMETHEUS)
