cmake_minimum_required(VERSION 3.25)
project(sdp_echo CXX)

find_package(sdp REQUIRED)
add_executable(echo echo.cpp)
target_link_libraries(echo PRIVATE sdp::asio)
