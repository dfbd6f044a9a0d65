cmake_minimum_required(VERSION 4.4)
project(curfew VERSION 0.1.0 DESCRIPTION "A reverse proxy that enforces deadline propagation" LANGUAGES C)

option(CURFEW_TESTS "Build the unit and simulation tests (needs cmocka)" OFF)
set(CURFEW_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
set(CURFEW_PROFILE "" CACHE STRING "The step of GCC's profile-guided optimisation: generate or use")

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 23)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include(cmake/Flags.cmake)
include(cmake/Dependencies.cmake)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER core_sources EXCLUDE REGEX "/src/cli/[^/]*$")
add_library(curfew_core STATIC ${core_sources})
target_include_directories(curfew_core PUBLIC include)
target_compile_definitions(curfew_core PUBLIC _GNU_SOURCE CURFEW_VERSION="${PROJECT_VERSION}")
target_link_libraries(curfew_core PUBLIC PkgConfig::libraries llhttp Threads::Threads m)

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(curfew ${cli_sources})
target_link_libraries(curfew PRIVATE curfew_core)

include(cmake/Install.cmake)

add_subdirectory(bench)
add_custom_target(programs DEPENDS curfew curfew-lab)

if(CURFEW_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
