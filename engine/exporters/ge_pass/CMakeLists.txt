# Written by streamplan. Needs CANN 8.5 or later.
#   cmake -S . -B build && cmake --build build && cmake --install build
cmake_minimum_required(VERSION 3.15)
project(streamplan_pass CXX)

set(ASCEND_PATH "$ENV{ASCEND_HOME_PATH}" CACHE PATH "Where CANN is installed")
if(NOT ASCEND_PATH)
  set(ASCEND_PATH /usr/local/Ascend/cann)
endif()
if(NOT EXISTS "${ASCEND_PATH}/include/register/register_custom_pass.h")
  message(FATAL_ERROR "There is no CANN in ${ASCEND_PATH}; source its set_env.sh, or give -DASCEND_PATH=FOLDER")
endif()

add_library(streamplan_pass SHARED stream_pass.cpp)
target_compile_features(streamplan_pass PRIVATE cxx_std_17)
# CANN's libraries use the old layout of std::string.
target_compile_definitions(streamplan_pass PRIVATE _GLIBCXX_USE_CXX11_ABI=0)
target_include_directories(streamplan_pass SYSTEM PRIVATE
  "${ASCEND_PATH}/include" "${ASCEND_PATH}/include/graph" "${ASCEND_PATH}/include/ge")
target_link_directories(streamplan_pass PRIVATE "${ASCEND_PATH}/lib64/stub" "${ASCEND_PATH}/lib64")
target_link_libraries(streamplan_pass PRIVATE graph register)
set_target_properties(streamplan_pass PROPERTIES SKIP_BUILD_RPATH ON)

install(TARGETS streamplan_pass LIBRARY DESTINATION "${ASCEND_PATH}/opp/vendors/streamplan/custom_fusion_passes")
