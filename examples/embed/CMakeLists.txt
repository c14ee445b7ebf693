cmake_minimum_required(VERSION 3.13)
project(embed C)

find_package(lockstep 0.1 REQUIRED)

add_executable(train train.c)
target_link_libraries(train lockstep::lockstep)

add_executable(train-static train.c)
target_link_libraries(train-static lockstep::static)
