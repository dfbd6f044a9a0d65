# Clang serves the fuzzers.
set(oldest_GNU 16)
set(oldest_Clang 22)
if(CMAKE_C_COMPILER_VERSION VERSION_LESS oldest_${CMAKE_C_COMPILER_ID})
    message(FATAL_ERROR "curfew needs GCC ${oldest_GNU} or Clang ${oldest_Clang}, and ${CMAKE_C_COMPILER} is version "
                        "${CMAKE_C_COMPILER_VERSION}. Name a newer one in CC, and delete ${PROJECT_BINARY_DIR}.")
endif()

add_compile_options(-Wall -Wextra -Wshadow -Wmissing-prototypes -Wformat=2 -Wvla -Wzero-as-null-pointer-constant)

if(CURFEW_SANITIZE)
    add_compile_options(-fsanitize=${CURFEW_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${CURFEW_SANITIZE})
    # Recycled blocks would hide a use after free.
    add_compile_definitions(CURFEW_PLAIN_MALLOC)
endif()

# The request path crosses many small files, and link-time optimisation inlines across them.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE ON)
set(CMAKE_C_FLAGS_RELEASE "-O3 -g -DNDEBUG")

# GCC would clear a struct with a string instruction, which takes longer to start than the call.
if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    add_compile_options($<$<CONFIG:Release>:-mstringop-strategy=libcall>)
endif()

# scripts/build takes both steps, with a training run between them.
if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CURFEW_PROFILE STREQUAL "generate")
    add_compile_options(-fprofile-generate)
    add_link_options(-fprofile-generate)
elseif(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CURFEW_PROFILE STREQUAL "use")
    # Threads race on the counters, and code that was not run, or has been edited since, is optimised as usual.
    add_compile_options(-fprofile-use -fprofile-correction -fprofile-partial-training -Wno-missing-profile
                        -Wno-coverage-mismatch)
    # Once text_copy() is inlined on a short array, GCC warns of its branch for long texts.
    add_link_options(-Wno-stringop-overread)
endif()

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include(CheckPIESupported)
check_pie_supported()
add_compile_options(-fstack-protector-strong -fstack-clash-protection -fno-plt
                    "$<$<CONFIG:Release>:-U_FORTIFY_SOURCE;-D_FORTIFY_SOURCE=2>")
add_link_options(LINKER:-z,relro,-z,now,-z,noexecstack)
