add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wvla)
if(CURFEW_WERROR)
    add_compile_options(-Werror)
endif()

if(CURFEW_SANITIZE)
    add_compile_options(-fsanitize=${CURFEW_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${CURFEW_SANITIZE})
    # Recycled blocks would hide a use after free.
    add_compile_definitions(CURFEW_PLAIN_MALLOC)
endif()

# The request path crosses many small files, and link-time optimisation inlines across them.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE ON)
set(CMAKE_C_FLAGS_RELEASE "-O3 -g -DNDEBUG")

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include(CheckPIESupported)
check_pie_supported()
add_compile_options(-fstack-protector-strong -fstack-clash-protection -fno-plt
                    "$<$<CONFIG:Release>:-U_FORTIFY_SOURCE;-D_FORTIFY_SOURCE=2>")
add_link_options(LINKER:-z,relro,-z,now,-z,noexecstack)
