find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libraries REQUIRED IMPORTED_TARGET libuv>=1.44 openssl>=3.0 libnghttp2>=1.52 yaml-0.1 jansson
                  sqlite3 hiredis)

# Debian 12 has this in its 1.52, so the version alone does not tell.
include(CheckSymbolExists)
set(CMAKE_REQUIRED_LIBRARIES PkgConfig::libraries)
check_symbol_exists(nghttp2_option_set_max_continuations nghttp2/nghttp2.h NGHTTP2_LIMITS_CONTINUATIONS)
if(NOT NGHTTP2_LIMITS_CONTINUATIONS)
    unset(NGHTTP2_LIMITS_CONTINUATIONS CACHE)
    message(FATAL_ERROR "This nghttp2 has no limit on CONTINUATION frames. Use 1.61 or newer, or a patched package.")
endif()

# scripts/setup unpacks llhttp under build/ where the system has none that is new enough.
list(APPEND CMAKE_PREFIX_PATH ${PROJECT_SOURCE_DIR}/build/llhttp/usr)
pkg_check_modules(llhttp_package QUIET libllhttp)
find_path(LLHTTP_INCLUDE_DIR llhttp.h HINTS ${llhttp_package_INCLUDE_DIRS})
find_library(LLHTTP_LIBRARY NAMES libllhttp.a llhttp HINTS ${llhttp_package_LIBRARY_DIRS})
if(NOT LLHTTP_INCLUDE_DIR OR NOT LLHTTP_LIBRARY)
    message(FATAL_ERROR "llhttp was not found. Run scripts/setup, or add its prefix to CMAKE_PREFIX_PATH.")
endif()

file(STRINGS ${LLHTTP_INCLUDE_DIR}/llhttp.h llhttp_version REGEX "^#define LLHTTP_VERSION_(MAJOR|MINOR|PATCH) ")
list(TRANSFORM llhttp_version REPLACE "^.* " "")
list(JOIN llhttp_version "." llhttp_version)
if(llhttp_version VERSION_LESS 9.4.3)
    set(found_in ${LLHTTP_INCLUDE_DIR})
    unset(LLHTTP_INCLUDE_DIR CACHE)
    unset(LLHTTP_LIBRARY CACHE)
    message(FATAL_ERROR "llhttp in ${found_in} is version ${llhttp_version}, and curfew needs 9.4.3. "
                        "Run scripts/setup, or add a newer one's prefix to CMAKE_PREFIX_PATH.")
endif()

add_library(llhttp UNKNOWN IMPORTED)
set_target_properties(llhttp PROPERTIES IMPORTED_LOCATION ${LLHTTP_LIBRARY}
                                        INTERFACE_INCLUDE_DIRECTORIES ${LLHTTP_INCLUDE_DIR})
