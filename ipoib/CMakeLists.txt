add_library(ipoib STATIC diagnose.cpp host.cpp interfaces.cpp)
target_include_directories(ipoib PUBLIC ${PROJECT_SOURCE_DIR})
